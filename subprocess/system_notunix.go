//go:build !unix

package subprocess

import "syscall"

// NewPool fails here, so the rest is only for the compiler.
const isUnix = false

func ownSession() *syscall.SysProcAttr { return nil }

func killGroup(int) {}

func reapGroup(int) {}

func closeOnExec(int) {}
