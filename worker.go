package tunny

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/alarm"
	"github.com/tunny/tunny/internal/list"
)

// workRequest is a worker's offer to run one job. Whoever takes it must put a job
// in its slot and send that on jobChan, and then gets one result on retChan.
type workRequest[In, Out any] struct {
	slot    *job[In, Out]      // saves a copy of the payload, and an allocation
	jobChan chan *job[In, Out] // has room for one, so the sender never parks
	retChan replyChan[Out]
	worker  *workerWrapper[In, Out]
	place   *list.Node[waiter[In, Out]] // if not nil, the request is a place in line
}

// workerWrapper runs one worker on one goroutine, from its constructor to its
// Close. A replacement gets a new wrapper.
type workerWrapper[In, Out any] struct {
	pool         *PoolOf[In, Out]
	worker       WorkerOf[In, Out]
	request      workRequest[In, Out]
	inbox        chan *job[In, Out] // the jobChan of request, or of the call in line that it serves
	otherRetChan replyChan[Out]     // see switchRetChan

	// A job is running while begun is ahead of ended. Whoever makes them equal,
	// under the pool's lock, settles it: the worker, or one who abandons the job.
	begun atomic.Uint64
	ended uint64

	// These belong to the goroutine that runs the job. While it is running, a
	// holder of the pool's lock may read them.
	job      job[In, Out]
	jobCtx   *jobContext
	started  time.Duration // only if jobs are timed
	deadline time.Duration
	alarm    *alarm.Alarm // made for the first job with a deadline

	life
	assignment[In, Out]
}

// step is what a worker's goroutine does next.
type step uint8

const (
	runJob     step = iota // run w.job
	getReady               // see that the worker is fit, and run its Ready
	askForWork             // go to dispatch
	awaitJob               // receive from w.inbox
	leave
)

// serve runs jobs until the worker must leave.
func (w *workerWrapper[In, Out]) serve() {
	for next := askForWork; next != leave; {
		switch next {
		case getReady:
			next = w.getReady()
		case askForWork:
			next = w.pool.dispatch(w)
		case awaitJob:
			if j := <-w.inbox; j != &w.job {
				w.job = *j
			}
			next = w.job.step
		default:
			next = w.runJob(new(result[Out]))
		}
	}
}

// runJob runs w.job and sees that it is settled, whatever its kind and however
// it ends. It leaves the result in r.
func (w *workerWrapper[In, Out]) runJob(r *result[Out]) (next step) {
	ctx, err := w.begin()
	if err != nil {
		r.failure = failure{Cancelled, err}
		return w.finish(r)
	}

	returned := false
	defer func() {
		if !returned {
			w.broken = true
			*r = result[Out]{failure: crash(recover())}
			next = w.finish(r)
		}
	}()
	for more := true; more; { // once for a blocking call; see streak.go for the others
		r.out, r.err = w.worker.Process(ctx, w.job.in)
		if w.pool.recipe.errorIn != nil && w.job.discardsResult() {
			r.err = w.pool.recipe.errorIn(r.out)
		}
		if w.span != nil {
			w.mapping.Value.outs[w.item] = r.out
			more = r.err == nil && w.streaks && w.continueMap()
		} else {
			more = r.err == nil && w.streaks && !w.job.kind.blocks() && w.continueQueue(r)
		}
		ctx = w.job.ctx // all that a job in a streak needs
	}
	if r.err != nil { // whose methods are user code too
		r.outcome, w.broken = Failed, errors.Is(r.err, ErrWorkerBroken)
	}
	returned = true

	// A job that saw its context end may have returned early, ahead of whoever
	// is about to abandon it. That must not pass for its answer.
	if err := w.cancelled(); err != nil {
		*r = result[Out]{failure: failure{Cancelled, err}}
	} else if w.jobCtx != nil && w.jobCtx.overdue() {
		*r = result[Out]{failure: failure{Cancelled, ErrJobTimedOut}}
	}
	return w.finish(r)
}

// begin marks the job as running and returns its context, or returns the reason
// why it must not start.
func (w *workerWrapper[In, Out]) begin() (context.Context, error) {
	p := w.pool
	w.started = notStarted
	if err := w.cancelled(); err != nil {
		return nil, err
	}
	if w.job.waited && w.job.deadline != never && w.job.deadline <= p.now() { // its turn beat its timer
		return nil, ErrJobTimedOut
	}
	w.started, w.deadline = 0, w.job.deadline
	if p.timesJobs {
		w.started = p.now()
		if p.cfg.jobTimeout > 0 && !w.job.exempt {
			w.deadline = min(w.deadline, later(w.started, p.cfg.jobTimeout))
		}
	}
	ctx := w.jobContext()

	// A cancel from here on finds the job and abandons it. One that came a moment
	// ago found nothing, so look again.
	w.begun.Add(1)
	if err := w.cancelled(); err != nil && w.backOut() {
		return nil, err
	}
	if w.deadline != never {
		w.abandonAt(w.deadline)
	}
	return ctx, nil
}

// cancelled returns the reason why nobody wants the job any more, if so.
func (w *workerWrapper[In, Out]) cancelled() error {
	if w.pool.halted.Load() {
		return ErrPoolNotRunning
	}
	return w.job.err()
}

// finish settles the job, unless it was abandoned first.
func (w *workerWrapper[In, Out]) finish(r *result[Out]) step {
	p := w.pool
	var now time.Duration
	if p.timesJobs {
		now = p.now()
	}
	p.mu.Lock()
	if w.started != notStarted {
		w.jobsRun++
		if p.cfg.shedding && p.shedder.learn(w.started, now, r.outcome == Cancelled || w.abandonment != nil) {
			defer runtime.Gosched()
		}
	}
	if a := w.abandonment; a != nil {
		p.mu.Unlock()
		return w.finishAbandoned(a, r)
	}
	w.ended = w.begun.Load()
	p.countLocked(w.job.kind, r.outcome, 1)

	if p.hasHooksFor(&w.job, r.failure) || w.hasReady || !w.fit() {
		next := w.standByLocked(r.failure)
		p.unlock()
		w.report = p.deliver(&w.job, r, w.started, now)
		w.forgetJob().end()
		return next
	}

	// No user code comes before the next job, so one visit to the lock ends this
	// job and finds that one. After it, w may be another caller's.
	to, inline := w.job.to, w.job.kind == inlineCall
	if w.job.kind == blockingCall && !w.job.waited {
		w.switchRetChan()
	}
	ctx, next := w.forgetJob(), awaitJob
	if inline {
		p.takeBackLocked(w)
	} else {
		next = p.dispatchLocked(w)
	}
	mail := p.unlockAndCollect()
	ctx.end()
	if to != nil {
		to.deliver(r.out, r.err)
	}
	mail.send() // last, since the scheduler runs the latest goroutine woken first
	return next
}

// switchRetChan lets the next offer go out before this call's result: its taker
// gets the other of two channels, and so cannot read that result. Two are enough,
// since they are unbuffered.
func (w *workerWrapper[In, Out]) switchRetChan() {
	if w.otherRetChan == nil {
		w.otherRetChan = make(replyChan[Out])
	}
	w.request.retChan, w.otherRetChan = w.otherRetChan, w.request.retChan
}

// signal sends a parked worker, whose offer the caller holds, to its next step.
func (w *workerWrapper[In, Out]) signal(next step) {
	w.job.step = next
	w.request.jobChan <- &w.job
}

// forgetJob lets go of the job's payload, and returns the context to be ended.
func (w *workerWrapper[In, Out]) forgetJob() *jobContext {
	ctx := w.jobCtx
	w.job, w.jobCtx = job[In, Out]{}, nil
	return ctx
}
