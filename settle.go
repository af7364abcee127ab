package tunny

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/backlog"
)

// An owner is whoever a job's result is for: a call, a future, Go, a Group, a
// Map or a Stream.
type owner[In, Out any] interface {
	// fail is told first if the job failed, and stops whatever that stops. It
	// returns the error to deliver, and whether anyone will see that.
	fail(in In, f failure) (seen bool, err error)
	deliver(item int, r reply[Out])
}

type reply[Out any] struct {
	out Out
	err error
}

// failure is how a job ended, if not well. The zero value is success.
type failure struct {
	outcome Outcome
	err     error
}

// crash returns the failure of a job that panicked with value or, if that is
// nil, called runtime.Goexit.
func crash(value any) failure {
	if value == nil {
		return failure{Failed, ErrWorkerClosed}
	}
	return failure{Panicked, newPanicError(value)}
}

// isJobFault tells a job's own failure from one that befell it with others.
func (f failure) isJobFault() bool {
	return f.outcome == Failed || f.outcome == Panicked || f.err == ErrJobTimedOut //nolint:errorlint // the pool's own, unwrapped
}

type result[Out any] struct {
	reply[Out]
	outcome  Outcome
	ran      bool
	cutShort bool          // though it was not abandoned
	started  time.Duration // if it ran, and jobs are timed
}

// unrun returns the result of a job that never started.
func unrun[Out any](f failure) *result[Out] {
	return &result[Out]{reply: reply[Out]{err: f.err}, outcome: f.outcome}
}

func (r *result[Out]) fail(f failure) { r.reply, r.outcome = reply[Out]{err: f.err}, f.outcome }

// A tally counts jobs by outcome.
type tally [len(outcomeNames)]atomic.Uint64

// settle is the one way that a job ends: it counts it, runs the hooks, and tells
// its owner, in that order. Only a success with no hook to run may skip it, in
// answer or a sprint. If the job's own worker settles it, that is w, and settle
// returns w's next step.
func (p *PoolOf[In, Out]) settle(j *job[In, Out], r *result[Out], w *workerWrapper[In, Out]) (next step) {
	if w == nil {
		p.counts[r.outcome].Add(1)
	} else if r.outcome != Succeeded { // a success was counted as the worker stopped running
		w.state.failures[r.outcome].Add(1)
	}
	if j.call {
		p.calls.add(-1)
	}
	to, item, err := j.owner, j.item, r.err
	if err != nil {
		err = p.announceFailure(j, failure{r.outcome, err})
	}
	if p.cfg.observed() {
		p.observe(j, r, err)
	}

	// An owner that may come straight back must find the worker free, or it would
	// be refused, or have another built. Any other must have its result before the
	// worker lets go of its batch.
	early := w != nil && j.awaited
	if early {
		next = w.moveOn(r.ran)
	}
	if retChan, ok := to.(replyChan[In, Out]); ok {
		retChan <- r.reply // a call gets its error unchanged, and deliver would copy a large result three more times
	} else if to != nil {
		to.deliver(item, reply[Out]{r.out, err})
	}
	if w != nil && !early {
		next = w.moveOn(r.ran)
	}
	return next
}

// announceFailure tells the owner, and the error handler if it must know. It
// returns the error to deliver.
func (p *PoolOf[In, Out]) announceFailure(j *job[In, Out], f failure) error {
	seen, err := true, f.err
	if j.owner != nil {
		seen, err = j.owner.fail(j.in, f)
	}
	switch {
	case !seen:
		p.hooks.report(err)
		p.hooks.awaitRoom()
	case f.outcome == Panicked:
		p.hooks.report(f.err)
	}
	return err
}

func (p *PoolOf[In, Out]) observe(j *job[In, Out], r *result[Out], toDeliver error) {
	now := p.now()
	info := JobInfo{Outcome: r.outcome, Wait: now - j.arrived, Err: r.err}
	if r.ran {
		info.Wait, info.Run = r.started-j.arrived, now-r.started
	}
	if j.lane != nil {
		info.Lane = *j.lane
	}
	if j.lentLane {
		*j.lane = Lane{}
		p.lanes.Put(j.lane)
	}
	exited := true
	defer func() {
		if exited && j.owner != nil { // an observer called runtime.Goexit
			j.owner.deliver(j.item, reply[Out]{r.out, toDeliver})
		}
	}()
	for _, observer := range p.cfg.observers {
		p.hooks.run("observer", func() { observer(j.ctx, info) })
	}
	exited = false
}

// discard hands over a successful result that nobody will receive.
func (p *PoolOf[In, Out]) discard(out Out) {
	if p.discardTo != nil {
		p.hooks.run("WithDiscard", func() { p.discardTo(out) })
	}
}

// discardHook returns discard, or nil if that does nothing.
func (p *PoolOf[In, Out]) discardHook() func(Out) {
	if p.discardTo == nil {
		return nil
	}
	return p.discard
}

// refuse settles a job that will not run, for its caller, and returns the error.
func (p *PoolOf[In, Out]) refuse(j *terms[In, Out], f failure) error {
	refused := job[In, Out]{terms: *j}
	refused.owner = nil
	p.hooks.insiders.Run(func() { p.settle(&refused, unrun[Out](f), nil) })
	return f.err
}

// dropLocked has jobs that were taken out of the backlog settled with f or, if
// that is zero, with their context's error. Their batches wait for that.
func (p *PoolOf[In, Out]) dropLocked(dropped []backlog.Dropped[job[In, Out]], f failure) {
	if len(dropped) == 0 {
		return
	}
	// Go jobs, which have no scope and no future, come last, so that nobody waits
	// behind the error handler.
	var awaited, unseen []backlog.Dropped[job[In, Out]]
	for _, d := range dropped {
		if d.Job.scope.holdLocked(); d.Job.scope != nil || d.Job.awaited {
			awaited = append(awaited, d)
		} else {
			unseen = append(unseen, d)
		}
	}
	p.settleInBackground(append(awaited, unseen...), f)
}

func (p *PoolOf[In, Out]) settleInBackground(dropped []backlog.Dropped[job[In, Out]], f failure) {
	p.hooks.spawn(func() {
		defer func() {
			if len(dropped) > 0 { // an observer called runtime.Goexit
				p.settleInBackground(dropped[1:], f)
			}
		}()
		for ; len(dropped) > 0; dropped = dropped[1:] {
			func() {
				defer p.release(dropped[0].Job.scope)
				p.settleDropped(&dropped[0], f)
			}()
			dropped[0] = backlog.Dropped[job[In, Out]]{}
		}
	})
}

// settleDropped settles a queued job, or all that was left of a part of a Map.
func (p *PoolOf[In, Out]) settleDropped(d *backlog.Dropped[job[In, Out]], f failure) {
	if f.err == nil {
		f = failure{Cancelled, cancelReason(d.Job.ctx)}
	}
	others := max(0, d.Items-1)
	if d.Items > 0 {
		d.Job.owner.(*mapPart[In, Out]).load(&d.Job, d.Item)
	}
	if !p.cfg.observed() { // then a million items are as quick to drop as one
		p.counts[f.outcome].Add(uint64(others))
		others = 0
	}
	for range 1 + others {
		p.settle(&d.Job, unrun[Out](f), nil)
		d.Job.owner = nil
	}
}

// cancelReason returns the error of a context that has ended, or is about to.
func cancelReason(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return context.Canceled
}
