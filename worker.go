package tunny

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/tunny/tunny/internal/alarm"
	"github.com/tunny/tunny/internal/intercept"
	"github.com/tunny/tunny/internal/jobctx"
)

// workRequest is a worker's offer to run one job. Whoever takes it must put a job
// in its slot and send that on jobChan, and then gets one result on retChan.
type workRequest[In, Out any] struct {
	slot    *job[In, Out]      // saves a copy of the payload, and an allocation
	jobChan chan *job[In, Out] // has room for a job and a bell, so the sender never parks
	retChan replyChan[In, Out]
	worker  *workerWrapper[In, Out]
}

// workerWrapper runs one worker on one goroutine, from its constructor to its
// Close. A replacement gets a new wrapper.
type workerWrapper[In, Out any] struct {
	pool    *PoolOf[In, Out]
	worker  WorkerOf[In, Out]
	process closureWorker[In, Out] // the worker's Process
	request workRequest[In, Out]

	state workerState

	// These belong to whoever holds the worker: the caller that took its offer,
	// and then the goroutine that runs the job. See inspectLocked for the exception.
	job          job[In, Out]
	sprinting    *job[In, Out] // the one that it is on instead, if that is still in the queue
	otherRetChan replyChan[In, Out]
	started      time.Duration   // only if jobs are timed
	deadline     time.Duration   // the earlier of the call's and the job timeout
	timeout      *jobctx.Bounded // the job's context, under WithJobTimeout
	alarm        *alarm.Alarm    // made for the first job with a deadline

	life
	assignment[In, Out]
}

// step is what a worker's goroutine does next.
type step uint8

const (
	runJob   step = iota // run w.job
	getReady             // run Ready, and then find work
	awaitJob             // receive from jobChan
	leave
)

// serve runs jobs until the worker must leave.
func (w *workerWrapper[In, Out]) serve(next step) {
	for next != leave {
		switch next {
		case runJob:
			if w.ticket.Yield {
				w.ticket.Yield = false
				runtime.Gosched()
			}
			next = w.runJob(new(result[Out]))
		case getReady:
			next = w.getReady()
		default:
			if j := <-w.request.jobChan; j != nil {
				next = j.step
			} else {
				next = w.answerBell()
			}
		}
	}
}

// runJob runs w.job and sees that it is settled, whatever its kind and however
// it ends. It leaves the result in r.
func (w *workerWrapper[In, Out]) runJob(r *result[Out]) (next step) {
	ctx, err := w.begin()
	if err != nil {
		r.fail(failure{Cancelled, err})
		w.ticket.Unstarted()
		return w.pool.settle(&w.job, r, w)
	}
	r.ran, r.started = true, w.started
	w.jobsRun++

	returned := false
	defer func() {
		if !returned {
			w.broken = true
			r.fail(crash(recover()))
			next = w.finish(r)
		}
	}()
	if !w.job.inline {
		pprof.SetGoroutineLabels(w.job.labels())
	}
	if late, ok := w.job.ctx.(*intercept.Context[In, Out]); ok && w.job.call {
		r.out, r.err = late.Job.Run(ctx, w.worker, w.pool.discardHook())
	} else {
		r.out, r.err = w.process(ctx, w.job.in)
	}
	if w.sprints {
		w.sprint(r)
	}
	if r.err != nil { // whose methods are user code too
		r.outcome, w.broken = Failed, errors.Is(r.err, ErrWorkerBroken)
	}
	// A job that saw its context end may have returned early, ahead of whoever is
	// about to abandon it. That must not pass for its answer.
	if err := w.expired(); err != nil {
		w.abandonEnded(err)
	} else if r.err != nil {
		r.cutShort = w.missedDeadline()
	}
	if returned = true; w.job.plain && r.err == nil && w.fit() {
		return w.answer(r)
	}
	return w.finish(r)
}

// begin marks the job as running and returns its context, or returns the reason
// why it must not start.
func (w *workerWrapper[In, Out]) begin() (ctx context.Context, err error) {
	j := &w.job
	ctx, w.deadline = j.ctx, j.deadline
	if j.context >= callersContext || j.deadline != never || w.pool.timesJobs {
		if ctx, err = w.applyTerms(); err != nil {
			w.state.set(settling)
			return nil, err
		}
	}

	// A cancel from here on finds the job and abandons it. One that came a moment
	// ago found nothing, so look again. A job that is abandoned already must run,
	// since Interrupt is only ever called for a job that reaches Process.
	w.state.set(running)
	if err := w.cancelled(); err != nil && w.stopRunning(Cancelled) {
		return nil, err
	}
	if w.deadline != never {
		w.abandonAt(w.deadline)
	}
	return ctx, nil
}

// applyTerms is the part of begin for a job that is timed, or whose caller can leave.
func (w *workerWrapper[In, Out]) applyTerms() (context.Context, error) {
	p, j := w.pool, &w.job
	if err := w.cancelled(); err != nil {
		return nil, err
	}
	if w.ticket.Held() && j.deadline != never && j.deadline <= p.now() { // it waited, and its turn beat its timer
		return nil, ErrJobTimedOut
	}
	if p.timesJobs {
		w.startClock()
	}
	if w.timeout != nil {
		return w.timeout, nil
	}
	return p.contextFor(&j.terms), nil
}

// cancelled returns the reason why nobody wants the job any more, if so.
func (w *workerWrapper[In, Out]) cancelled() error {
	if w.pool.halted.Load() {
		return ErrPoolNotRunning
	}
	return w.currentJob().err()
}

// answer is the quick way to finish, for a plain call that has succeeded. With no
// hook to run and no ticket to hand back, it frees the worker and sends the result.
func (w *workerWrapper[In, Out]) answer(r *result[Out]) (next step) {
	activity := settling
	if w.readier != nil {
		activity = readying // now, which saves an atomic operation
	}
	if !w.state.move(running, activity+oneSuccess) {
		return w.finish(r)
	}
	retChan := w.request.retChan
	w.pool.calls.add(-1)
	if w.forgetJob(); w.readier != nil {
		next = w.prepareToGetReady()
	} else {
		next = w.findWork()
	}
	retChan <- r.reply
	return next
}

// finish settles a job that has run, unless it was abandoned first.
func (w *workerWrapper[In, Out]) finish(r *result[Out]) step {
	if !w.stopRunning(r.outcome) {
		return w.finishAbandoned(r)
	}
	if w.sprints {
		w.catchUp()
	}
	if r.cutShort {
		w.noteCutShort()
		w.ticket.CallerLeft()
	}
	return w.pool.settle(&w.job, r, w)
}

// moveOn lets go of a job that is settled, and finds the worker's next step.
// After it, w may be another caller's.
func (w *workerWrapper[In, Out]) moveOn(ran bool) step {
	if w.timeout != nil {
		w.timeout.Finish()
		w.timeout = nil
	}
	mustGetReady := w.readier != nil && ran && w.fit()
	if !mustGetReady && w.continueStreak() {
		return runJob
	}
	w.forgetJob()
	if mustGetReady {
		return w.prepareToGetReady()
	}
	return w.findWork()
}

// forgetJob leaves nothing of the job with the worker, or in the way of the next caller.
func (w *workerWrapper[In, Out]) forgetJob() {
	if w.job.call && !w.ticket.Held() { // it took the offer
		w.pool.hints.leave(w)
		if !w.job.inline {
			w.switchRetChan()
		}
	}
	if w.job.context != noContext && !w.job.inline {
		pprof.SetGoroutineLabels(context.Background())
	}
	w.job = job[In, Out]{}
}

// switchRetChan lets the next offer go out before this call's result: its taker
// gets the other of two channels, and so cannot read that result. Two are enough,
// since they are unbuffered.
func (w *workerWrapper[In, Out]) switchRetChan() {
	if w.otherRetChan == nil {
		w.otherRetChan = make(replyChan[In, Out])
	}
	w.request.retChan, w.otherRetChan = w.otherRetChan, w.request.retChan
}

// findWork offers the worker, or gives it a job that waits. While nothing waits,
// it touches only the worker's own memory.
func (w *workerWrapper[In, Out]) findWork() step {
	p := w.pool
	if p.alerts.Load() == 0 && w.fit() && !w.ticket.Held() {
		offered, overflowed := w.offer()
		if overflowed {
			p.listAsSpare(w)
		}
		// Whoever raises an alert then looks for offers, and this does the reverse, so
		// one of the two sees the other.
		if offered && (p.alerts.Load() == 0 || !w.claim(withPool)) {
			return awaitJob
		}
	}
	p.mu.Lock()
	next := w.dispatchLocked()
	p.unlock()
	return next
}

// offer puts the worker's workRequest on reqChan, unless it stands there still.
// It fails if the worker is summoned. If reqChan overflows, the caller must list
// the worker as spare.
func (w *workerWrapper[In, Out]) offer() (ok, overflowed bool) {
	w.pool.idle.add(1)
	ok, wasListed := w.state.offer()
	switch {
	case !ok:
		w.pool.idle.add(-1)
	case !wasListed:
		select {
		case w.pool.reqChan <- &w.request:
		default:
			overflowed = true
		}
	}
	return ok, overflowed
}
