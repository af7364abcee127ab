package subprocess

import (
	"os"
	"syscall"
)

const isLinux = true

// executable names the running binary, even if its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

// killGroupOnClose has the kernel kill a process group when the other end of a
// pipe closes, as it does however the parent dies. That needs no help from the
// child, which may be stopped or wedged. Pdeathsig would spare the descendants,
// and fires when the thread that started the child ends.
func killGroupOnClose(readEnd *os.File, leader int) error {
	for _, setting := range [][2]int{
		{syscall.F_SETOWN, -leader},
		{syscall.F_SETSIG, int(syscall.SIGKILL)},
		{syscall.F_SETFL, syscall.O_ASYNC},
	} {
		_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, readEnd.Fd(), uintptr(setting[0]), uintptr(setting[1]))
		if errno != 0 {
			return os.NewSyscallError("fcntl", errno)
		}
	}
	return nil
}

// setCapacity resizes a pipe if it may. Only speed depends on it.
func setCapacity(pipe *os.File, bytes int) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_, _, _ = syscall.Syscall(syscall.SYS_FCNTL, fd, syscall.F_SETPIPE_SZ, uintptr(bytes))
	})
}

// limitData lowers RLIMIT_DATA, and never raises it.
func limitData(bytes int64) error {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit)
	if err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	limit.Cur = min(limit.Cur, uint64(bytes))
	return os.NewSyscallError("setrlimit", syscall.Setrlimit(syscall.RLIMIT_DATA, &limit))
}
