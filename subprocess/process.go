package subprocess

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

// programVariable tells a child that it is one, and of which Program.
const programVariable = "TUNNY_SUBPROCESS"

// A child has these pipes, as its descriptors from 3 on.
const (
	requestPipe = iota
	replyPipe
	cancelPipe   // the numbers of cancelled requests
	lifelinePipe // nothing; see killGroupOnClose
	extraPipes

	stderrPipe = extraPipes
)

// linger is how long a dead child's pipes are read. They end at once, unless a
// descendant that left the process group has them too.
const linger = 500 * time.Millisecond

// arguments are taken before main can change them, since it will again in the child.
var arguments = slices.Clone(os.Args)

// A process is a child and its process group, as the parent's system sees them.
type process struct {
	pid    int
	pipes  pipeEnds
	stderr stderrLog

	exited    context.Context  // ends, under mu, once it is reaped; then pid may be another's
	dead      chan struct{}    // closed once its stderr is read too
	state     *os.ProcessState // set before that
	lastClose *time.Timer      // likewise

	mu        sync.Mutex
	killedFor error // nil unless the parent killed it
}

type pipeEnds [extraPipes + 1]*os.File

func (ends *pipeEnds) close() {
	for _, end := range ends {
		_ = end.Close() // it may be nil, or closed already
	}
}

func openPipes(ours, theirs *pipeEnds) (err error) {
	for i := range ours {
		if i == replyPipe || i == stderrPipe {
			ours[i], theirs[i], err = os.Pipe()
		} else {
			theirs[i], ours[i], err = os.Pipe()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func startProcess(program string) (*process, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	p := &process{stderr: stderrLog{to: os.Stderr}, dead: make(chan struct{})}
	var theirs pipeEnds
	defer theirs.close()
	err = openPipes(&p.pipes, &theirs)
	if err != nil {
		p.pipes.close()
		return nil, err
	}

	cmd := &exec.Cmd{
		Path:        path,
		Args:        arguments,
		Env:         append(os.Environ(), programVariable+"="+program),
		Stdout:      os.Stdout,
		Stderr:      theirs[stderrPipe],
		ExtraFiles:  theirs[:extraPipes],
		SysProcAttr: ownSession(),
	}
	err = cmd.Start()
	if err != nil {
		p.pipes.close()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	var exit context.CancelFunc
	p.exited, exit = context.WithCancel(context.Background())
	go p.await(cmd, exit)

	err = killGroupOnClose(theirs[lifelinePipe], p.pid)
	if err != nil {
		p.kill(err)
		p.release()
		return nil, err
	}
	return p, nil
}

// await sees the child to its end, and takes its descendants along.
func (p *process) await(cmd *exec.Cmd, exit context.CancelFunc) {
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&p.stderr, p.pipes[stderrPipe]) // it fails only if the pipe is closed under it
	}()

	_ = cmd.Wait() // ProcessState tells the same
	p.state = cmd.ProcessState
	p.mu.Lock()
	exit()
	killGroup(p.pid) // the number stays the group's for as long as that has members
	p.mu.Unlock()

	p.lastClose = time.AfterFunc(linger, p.pipes.close)
	closedWithin(copied, linger)
	close(p.dead)
	reapGroup(p.pid)
}

// kill ends the process group. The first reason is kept.
func (p *process) kill(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exited.Err() != nil || p.killedFor != nil {
		return
	}
	p.killedFor = reason
	killGroup(p.pid)
}

func (p *process) forgetKill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killedFor = nil
}

// killed reports whether the parent has killed the child.
func (p *process) killed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.killedFor != nil
}

// death waits for the child to die, and says how it did.
func (p *process) death() error {
	<-p.dead
	crash := &CrashError{State: p.state, Stderr: p.stderr.String()}
	if p.killedFor == nil {
		return crash
	}
	return fmt.Errorf("%w, because %w", crash, p.killedFor)
}

// release waits for the child to die, and closes the pipes.
func (p *process) release() {
	<-p.dead
	p.lastClose.Stop()
	p.pipes.close()
}

func closedWithin(done <-chan struct{}, d time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}
