package subprocess

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tunny/tunny/subprocess/internal/codec"
)

// grace is how long a child has to answer once its request's context has ended.
const grace = 100 * time.Millisecond

// A child is the parent's side of the exchange with one process. One goroutine uses it at a time.
type child struct {
	*process
	conn        *conn
	number      uint64 // of the last request
	reached     bool   // some of the last request went into the pipe
	hadJob      bool
	graceTimers chan *time.Timer // from interrupt to call
	memory      *memoryWatch     // nil without a limit
}

type reply struct {
	kind kind
	body *codec.Decoder
}

func newChild(p *process) *child {
	return &child{process: p, conn: newConn(p.pipes[replyPipe], p.pipes[requestPipe]), graceTimers: make(chan *time.Timer, 1)}
}

// call sends a request with c.conn.body, and waits for the reply. If it fails, the child is dead.
func (c *child) call(ctx context.Context, k kind) (reply, error) {
	c.number++
	request := header{kind: k, number: c.number}
	if k == kindJob {
		c.hadJob = true
		request.deadline = wallDeadline(ctx)
	}

	stop := context.AfterFunc(ctx, func() { c.interrupt(ctx, request) })
	r, err := c.exchange(request)
	interrupted := !stop()
	if interrupted {
		timer := <-c.graceTimers
		inTime := timer.Stop()
		if !inTime {
			<-c.dead
		}
	}
	if err != nil {
		c.giveUp(err)
		return reply{}, c.explain(c.death())
	}
	if c.memory != nil {
		c.memory.check() // now, so that the next job does not pay for this one
	}
	if c.killed() { // though it answered, it must not be given another job
		return reply{}, c.death()
	}
	return r, nil
}

func (c *child) exchange(request header) (reply, error) {
	if request.kind == kindJob && c.exited.Err() == nil {
		c.stderr.reset() // what earlier jobs wrote is not this caller's business
	}
	before := c.conn.out.written
	err := c.conn.send(request)
	c.reached = c.conn.out.written > before
	if err != nil {
		return reply{}, err
	}
	h, body, err := c.conn.receive(request.number)
	return reply{h.kind, body}, err
}

// interrupt passes the end of ctx on, and kills the child unless it answers in time.
func (c *child) interrupt(ctx context.Context, request header) {
	timer := time.AfterFunc(grace, func() {
		c.kill(fmt.Errorf("it had not answered %v after its context ended: %w", grace, ctx.Err()))
	})
	// The child has its own timer for a deadline. A cancel would race with it, and give the wrong error.
	if request.deadline == 0 || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		_ = binary.Write(c.pipes[cancelPipe], binary.LittleEndian, request.number) // it fails only if the child is dead
	}
	c.graceTimers <- timer
}

// giveUp makes sure of the death of a child whose exchange failed.
func (c *child) giveUp(err error) {
	switch {
	case errors.Is(err, errRubbish), errors.Is(err, errStoppedReading), errors.Is(err, errStoppedWriting):
		c.kill(err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		c.awaitExit(errors.New("it closed its pipe in the middle of a reply"))
	default:
		c.awaitExit(errors.New("it closed its pipe"))
	}
}

// explain names the memory limit beside a crash. Code that RLIMIT_DATA refuses memory
// seldom says so: C exits or aborts, and Go's own runtime may segfault.
func (c *child) explain(death error) error {
	if c.memory == nil || c.killed() {
		return death
	}
	return fmt.Errorf("%w (it may have run out of memory: its limit is %d bytes)", death, c.memory.limit)
}

// awaitExit lets a child that is on its way out go by itself, so that its own status is kept.
func (c *child) awaitExit(otherwise error) {
	exited := closedWithin(c.exited.Done(), grace)
	if exited {
		return
	}
	c.kill(otherwise)
	<-c.dead
	if c.state != nil && !diedOfKill(c.state) { // it had gone by itself, and the parent was slow to hear
		c.forgetKill()
	}
}

// end kills the child if it still lives, and frees all that the parent holds for it.
func (c *child) end() {
	c.kill(errors.New("it was no longer wanted"))
	c.release()
	if c.memory != nil {
		c.memory.stop()
	}
}

// wallDeadline returns ctx's deadline by the clock that processes share.
func wallDeadline(ctx context.Context) int64 {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	const century = 100 * 365 * 24 * time.Hour // UnixNano ends in 2262
	now := time.Now()
	byTimer := now.Add(min(deadline.Sub(now), century)).Round(0)
	// They differ if the clock was set or the machine slept. It is the timer that ends ctx.
	if byTimer.Sub(deadline).Abs() > time.Millisecond {
		return byTimer.UnixNano()
	}
	return deadline.UnixNano()
}
