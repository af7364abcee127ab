package subprocess

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
)

// parent is nil unless this process is a child. It is found as the program
// starts, so that a child which is slow to reach Main still dies with its parent.
var parent = findParent()

// A parentLink is a child's side of the pipes.
type parentLink struct {
	program string
	pipes   [extraPipes]*os.File

	mu        sync.Mutex
	cancelled uint64             // the last request to be cancelled, which may not have been read yet
	current   uint64             // the last request to begin
	cancel    context.CancelFunc // its
}

// findParent also hides the variable and the pipes from programs that the child runs.
func findParent() *parentLink {
	program := os.Getenv(programVariable)
	if program == "" {
		return nil
	}
	_ = os.Unsetenv(programVariable) // it cannot fail on Unix
	link := &parentLink{program: program}
	for i := range link.pipes {
		link.pipes[i] = os.NewFile(uintptr(3+i), "pipe to the parent")
		info, err := link.pipes[i].Stat()
		if err != nil || info.Mode().Type() != os.ModeNamedPipe {
			fatal(fmt.Errorf("%s is set, but no pool started this process", programVariable))
		}
		closeOnExec(3 + i)
	}
	go link.listen()
	return link
}

// listen takes cancels for as long as the parent lives.
func (l *parentLink) listen() {
	for {
		var number uint64
		err := binary.Read(l.pipes[cancelPipe], binary.LittleEndian, &number)
		if err != nil {
			dieWithGroup()
		}
		l.mu.Lock()
		l.cancelled = number
		l.cancelIfAskedLocked()
		l.mu.Unlock()
	}
}

// begin has cancel called if the parent cancels a request.
func (l *parentLink) begin(number uint64, cancel context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.cancel = number, cancel
	l.cancelIfAskedLocked()
}

func (l *parentLink) cancelIfAskedLocked() {
	if l.cancel != nil && l.current == l.cancelled {
		l.cancel()
	}
}

func dieWithGroup() {
	killGroup(os.Getpid())
	os.Exit(1)
}

// fatal ends a child that cannot serve, in the form that a CrashError quotes.
func fatal(err error) {
	fmt.Fprintln(os.Stderr, "fatal error: subprocess:", err)
	os.Exit(2)
}
