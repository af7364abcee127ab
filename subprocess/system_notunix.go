//go:build !unix

package subprocess

import (
	"os"
	"syscall"
)

// NewPool fails here, so the rest is only for the compiler.
const isUnix = false

func ownSession() *syscall.SysProcAttr { return nil }

func killGroup(int) {}

func diedOfKill(*os.ProcessState) bool { return false }

func reapGroup(int) {}

func closeOnExec(int) {}
