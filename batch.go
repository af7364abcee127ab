package tunny

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
)

// A batch is the jobs of one Group, Map or Stream: they share a context, are
// cancelled together, and are waited for.
type batch struct {
	engine        *engine
	ctx           context.Context // its caller's; see jobctx.Inherit
	life          *jobctx.Life    // ends the contexts of its jobs
	failsTogether bool            // a job's failure stops the others
	stopped       atomic.Bool     // no more of its jobs may start; written under the engine's lock
	unwatch       func() bool     // nil unless it watches its caller

	// The engine's lock guards the rest.
	entries   backlog.Batch[*job]
	settling  int   // jobs that were cancelled, and have yet to be delivered
	err       error // the first failure
	over      bool  // it has been waited for, and takes no more jobs
	pinned    bool  // a job of it may outlast it in the backlog, so it is not reused
	waiters   int
	idle      chan struct{} // has room for one signal, which each waiter passes on
	grace     *time.Timer   // see stopLocked
	awaitedBy *family       // nil unless a job of the pool has waited for it
}

// init takes a result of jobctx.Inherit.
func (b *batch) init(ctx context.Context, e *engine, failsTogether bool) {
	b.engine, b.ctx, b.life, b.failsTogether = e, ctx, jobctx.NewLife(ctx), failsTogether
	if mayLeave, deadline := e.patienceOf(ctx); mayLeave {
		b.entries.MayLeave(deadline)
	}
}

// add makes j one of the batch's jobs, before it is offered.
func (b *batch) add(j *job) { j.batch, j.entry.Batch = b, &b.entries }

// wants reports whether a job in the given state should go on.
func (b *batch) wants(state uint32) bool {
	if state == pending && b.stopped.Load() {
		return false
	}
	return !b.life.Ended()
}

// watchCaller cancels the batch's jobs when its caller's context ends.
func (b *batch) watchCaller() {
	if b.ctx.Done() != nil {
		b.unwatch = jobctx.AfterFunc(b.ctx, b.interrupt)
	}
}

// interrupt cancels the batch's jobs, because its caller has gone with err.
func (b *batch) interrupt(err error) {
	<-b.life.Context().Done() // which may be a moment behind, and must get the caller's cause
	b.engine.lock()
	defer b.engine.dispatchAndUnlock()
	b.cancelWaitingLocked(callerLeft(err))
	b.cancelRunningLocked(callerLeft(err))
}

// fail hears that one of the batch's jobs has failed with r, for which its caller gets err.
func (b *batch) fail(r result, err error) {
	if r.source == fromCaller {
		b.interrupt(r.err)
	}
	e := b.engine
	e.lock()
	defer e.dispatchAndUnlock()
	switch {
	case !b.failsTogether && !e.halted.Load():
	case r.outcome == Rejected && !r.isJobFault(): // Close lets the jobs already accepted finish
		b.noteLocked(err)
	default:
		b.stopLocked(err)
	}
}

func (b *batch) noteLocked(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *batch) failure() error {
	b.engine.lock()
	defer b.engine.mu.Unlock()
	return b.err
}

func (b *batch) stop(err error) {
	b.engine.lock()
	defer b.engine.dispatchAndUnlock()
	b.stopLocked(err)
}

// stopLocked notes err, and gives up the batch's jobs. To cancel a running job would cost a
// worker with state, so that job first gets as long to finish as the worker would take to build.
func (b *batch) stopLocked(err error) {
	e := b.engine
	b.noteLocked(err)
	if !b.stopped.Load() {
		b.cancelWaitingLocked(cancelled(context.Canceled))
		if grace := e.rebuildTimeLocked(); grace > 0 && !b.entries.Empty() {
			b.grace = time.AfterFunc(grace, b.endGrace)
		}
	}
	if b.grace == nil || e.halted.Load() {
		b.cancelRunningLocked(cancelled(context.Canceled))
	}
}

func (b *batch) endGrace() {
	b.engine.lock()
	defer b.engine.dispatchAndUnlock()
	b.cancelRunningLocked(cancelled(context.Canceled))
}

func (b *batch) cancelWaitingLocked(r result) {
	b.stopped.Store(true)
	for entry := b.entries.FirstWaiting(); entry != nil; entry = b.entries.FirstWaiting() {
		b.engine.cancelLocked(entry.Value, r)
	}
}

// cancelRunningLocked acts once, though each job that it cancels comes back here through fail.
func (b *batch) cancelRunningLocked(r result) {
	if b.life.Ended() {
		return
	}
	for _, entry := range b.entries.Running() {
		b.engine.cancelLocked(entry.Value, r)
	}
	b.life.End(b.err)
}

func (b *batch) isIdleLocked() bool { return b.settling == 0 && b.entries.Empty() }

// checkIdleLocked follows whatever may have ended the batch's last job.
func (b *batch) checkIdleLocked() {
	if b.waiters == 0 && b.grace == nil || !b.isIdleLocked() {
		return
	}
	if b.grace != nil {
		b.grace.Stop()
		b.grace = nil
		b.life.End(b.err)
	}
	select {
	case b.idle <- struct{}{}:
	default:
	}
}

// newWait returns the record of a wait for the batch, or nil if it does not come from the pool's jobs.
func (b *batch) newWait() *wait {
	w := b.engine.newWait(jobctx.Origin(b.ctx))
	if w != nil {
		w.batch = b
	}
	return w
}

// wait blocks until none of the batch's jobs is waiting or running, and returns the first failure.
func (b *batch) wait() error {
	w := b.newWait()
	b.engine.lock()
	return b.waitAndUnlock(w, nil)
}

// waitAndUnlock is wait with the lock held. If done is closed meanwhile, it interrupts the batch.
func (b *batch) waitAndUnlock(w *wait, done <-chan struct{}) error {
	e := b.engine
	e.beginWaitLocked(w)
	b.waiters++
	for !b.isIdleLocked() {
		if b.idle == nil {
			b.idle = make(chan struct{}, 1)
		}
		e.dispatchAndUnlock()
		if done == nil {
			<-b.idle
		} else {
			done = b.awaitIdleOr(done)
		}
		e.lock()
	}
	b.waiters--
	b.checkIdleLocked()
	e.endWaitLocked(w)
	b.over = true
	err := b.err
	e.mu.Unlock()

	if b.unwatch != nil {
		b.unwatch()
	}
	b.life.Finish()
	return err
}

// awaitIdleOr returns done, or nil once that has interrupted the batch.
func (b *batch) awaitIdleOr(done <-chan struct{}) <-chan struct{} {
	select {
	case <-b.idle:
		return done
	case <-done:
		b.interrupt(b.ctx.Err())
		return nil
	}
}
