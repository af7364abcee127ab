//go:build unix

package subprocess

import (
	"errors"
	"os"
	"syscall"
)

const isUnix = true

// ownSession gives a child a process group, and no terminal to signal or stop it.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killGroup(leader int) {
	_ = syscall.Kill(-leader, syscall.SIGKILL) // it fails if the group is empty
}

func diedOfKill(state *os.ProcessState) bool {
	return state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

// reapGroup reaps a dead child's descendants. They fall to the parent if that is
// process 1, as in a container. Otherwise it returns at once.
func reapGroup(leader int) {
	for {
		_, err := syscall.Wait4(-leader, nil, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

func closeOnExec(fd int) { syscall.CloseOnExec(fd) }
