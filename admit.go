package tunny

import (
	"context"
	"runtime"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// This file accepts or refuses the work that has to wait.

// refusalOf returns the reason to refuse j that can be found without the lock, if any.
func (e *engine) refusalOf(ctx context.Context, j *job) result {
	if err := ctx.Err(); err != nil {
		return cancelled(err)
	}
	if j.entry.Cost > e.cfg.budget {
		return rejected(ErrTooLarge)
	}
	return result{}
}

// patienceOf reports whether the caller behind ctx may be passed over under overload, and
// its deadline. Work that comes from the pool's own job is part of a request that has begun.
func (e *engine) patienceOf(ctx context.Context) (mayLeave bool, deadline time.Duration) {
	if e.cfg.strictOrder || ctx.Done() == nil || e.isChild(ctx) {
		return false, never
	}
	if at, ok := ctx.Deadline(); ok {
		return true, at.Sub(e.epoch)
	}
	return true, never
}

func (e *engine) pushLocked(j *job) {
	j.pushed = true
	e.backlog.Push(&j.entry)
	if j.batch != nil && j.batch.awaitedBy != nil {
		e.nested.markHungry(j.batch.awaitedBy)
	}
}

// admitCall puts a call in the backlog, or refuses it. Either way its answer comes on its retChan.
func (e *engine) admitCall(c *caller) {
	j := &c.job
	refusal := e.refusalOf(j.ctx, j)
	if c.timeout == 0 {
		refusal = cancelled(ErrJobTimedOut)
	}
	if c.expired != nil {
		j.deadline = later(e.now(), c.timeout)
		if !e.cfg.strictOrder {
			j.entry.MayLeave(nil, j.deadline)
		}
	} else if mayLeave, deadline := e.patienceOf(j.ctx); mayLeave && !c.terms.KeepsPlace {
		j.entry.MayLeave(c.done, deadline)
	}

	e.lock()
	defer e.dispatchAndUnlock()
	if refusal.err == nil && e.closed {
		refusal = rejected(ErrPoolNotRunning)
	}
	if refusal.err != nil {
		e.cancelLocked(j, refusal)
		return
	}
	mayWait := j.exempt || c.terms.NeverRefused || e.hasRoomForCallLocked(j)
	e.calls.add(1)
	j.counted = true
	e.pushLocked(j)
	if c.wait != nil {
		c.wait.job = j
		e.beginWaitLocked(c.wait)
		mayWait = mayWait || e.lendsFor(c.wait)
	}
	if mayWait {
		return
	}
	e.dispatchLocked() // a call that can start at once needs no room
	if j.entry.Waiting() {
		e.cancelLocked(j, rejected(ErrOverloaded))
	}
}

func (e *engine) hasRoomForCallLocked(j *job) bool {
	bound := e.cfg.maxWaiting
	// Counting calls, not waiters, spares a caller whose worker is on its way back.
	if bound == unlimited || int(e.calls.value.Load())-e.roster.Size() < bound {
		return true
	}
	return j.entry.Lane != nil && e.backlog.HasRoomForCall(j.entry.Lane)
}

// whenFull says what a producer does about a full queue.
type whenFull bool

const (
	waitForRoom whenFull = true
	giveUp      whenFull = false
)

// A producer waits to hear whether its job is accepted.
type producer struct {
	answer chan error // gets nil, or the refusal once that is settled
	job    *job       // nil once that is decided; guarded by the engine's lock
	node   list.Node[*producer]
}

func newProducer(j *job) *producer {
	p := &producer{answer: make(chan error, 1), job: j}
	p.node.Value, j.producer = p, p
	return p
}

func (p *producer) forgetJobLocked() {
	p.job = nil
	p.node.Remove()
}

func (e *engine) acceptLocked(j *job) {
	e.unwatchJobLocked(j)
	j.producer.forgetJobLocked()
	j.producer.answer <- nil
	j.producer = nil
}

// enqueue accepts j into the queue, or settles it and returns why. ctx bounds the wait for
// room. Once j is accepted it may be reused at any moment.
func (e *engine) enqueue(ctx context.Context, j *job, full whenFull) error {
	refusal, done := e.refusalOf(ctx, j), ctx.Done()
	e.lock()
	if refusal.err == nil && done != nil && isClosed(done) { // j's watch may have looked too early
		e.mu.Unlock()
		refusal = cancelled(ctx.Err())
		e.lock()
	}
	switch b := j.batch; {
	case b != nil && b.over:
		refusal = cancelled(errGroupOver)
	case refusal.err != nil:
	case b != nil && b.stopped.Load():
		refusal = cancelled(context.Canceled)
	case e.closed:
		refusal = rejected(ErrPoolNotRunning)
	}
	if refusal.err != nil {
		p := newProducer(j)
		e.cancelLocked(j, refusal)
		e.dispatchAndUnlock()
		return <-p.answer
	}

	e.recountStreaksLocked()
	hasRoom := e.backlog.HasRoomInQueue(j.entry.Lane)
	e.pushLocked(j)
	if hasRoom || full == waitForRoom && e.isChild(j.ctx) {
		e.dispatchAndUnlock()
		return nil
	}
	p := e.blockLocked(j, full)
	undecided := p.job != nil
	e.dispatchAndUnlock()
	if undecided {
		return e.awaitRoom(ctx, p)
	}
	return <-p.answer
}

// blockLocked follows the push of a job that found the queue full.
func (e *engine) blockLocked(j *job, full whenFull) *producer {
	p := newProducer(j)
	e.producers.PushBack(&p.node)
	e.backlog.Block(&j.entry)
	e.dispatchLocked() // a job that can start at once needs no room
	switch coming := e.roster.Coming(); {
	case p.job == nil:
	case coming > 0 && e.backlog.Calls()+e.backlog.Queued()-coming < e.cfg.queueSize: // nor does one whose worker is being built
		e.backlog.Accept(&j.entry)
	case full == giveUp:
		e.cancelLocked(j, rejected(ErrOverloaded))
	case e.descends(j.ctx):
		e.watchUntilStartLocked(j)
	}
	return p
}

// awaitReports holds up a producer of Go jobs while the error handler is too far behind.
func (e *engine) awaitReports(ctx context.Context) {
	full := e.hooks.full.Load()
	if full == nil || e.isChild(ctx) || e.hooks.poolGoroutines.HasCurrent() {
		return
	}
	select {
	case <-*full:
	case <-ctx.Done():
	case <-e.closing:
	}
}

// awaitRoom returns p's answer.
func (e *engine) awaitRoom(ctx context.Context, p *producer) error {
	if e.cfg.queueSize == 0 { // every job comes here, and to ask who this is costs more than one
		runtime.Gosched()
	}
	if len(p.answer) == 0 && e.hooks.poolGoroutines.HasCurrent() { // the pool's own job or hook would wait for itself
		e.decide(p, nil)
	}
	select {
	case err := <-p.answer:
		return err
	case <-ctx.Done():
		e.decide(p, ctx.Err())
		return <-p.answer
	}
}

// decide accepts p's job if err is nil, and otherwise refuses it, unless that is decided already.
func (e *engine) decide(p *producer, err error) {
	e.lock()
	defer e.dispatchAndUnlock()
	switch {
	case p.job == nil:
	case err == nil:
		e.backlog.Accept(&p.job.entry)
	default:
		e.cancelLocked(p.job, callerLeft(err))
	}
}
