package tunny

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
)

// A task is the typed half of a job, which holds its input and its result.
type task interface {
	run(ctx context.Context, w *workerWrapper) error
	input() any
	// discard hands over the result of a run that succeeded too late.
	discard()
	// deliver is called once, after the hooks, for a job that was accepted or is a call.
	deliver(result)
	// release follows, once run is not running and never will be.
	release()
}

// A job goes from pending to running to settled, or straight from pending to settled.
// Whoever swaps its state to settled must settle it: its worker in finish, or cancelLocked.
const (
	pending uint32 = iota
	running
	settled
)

// job is one input on its way through the pool.
type job struct {
	state atomic.Uint32

	// These are set before it is offered.
	awaited   bool // its caller may come straight back, so its worker is freed before the result is delivered
	inline    bool
	exempt    bool // from WithMaxWaiting and WithJobTimeout
	unwatched bool // it came by Go, so its failure is reported
	tookOffer bool // it is a call that skipped the lock
	counted   bool // in the engine's calls

	// These belong to its worker.
	ran, hadChildren, callerLeft, cutShort bool
	pinned                                 bool // something may still point to it, so it is not reused

	// The engine's lock guards these.
	pushed   bool // it has been in the backlog
	returned bool // but too late

	task   task
	ctx    context.Context // its caller's; see jobctx.Inherit
	worker *workerWrapper  // set when it is given one, before it runs
	entry  backlog.Entry[*job]

	batch    *batch        // nil unless it is in one
	streak   streaker      // nil unless it comes from a streak, or is one
	items    *mapItems     // nil unless it is a Map's
	arrived  time.Duration // only if it is observed
	started  time.Duration // only if jobs are timed; written before the state becomes running
	deadline time.Duration // of a ProcessTimed that has had to wait, or is inline; else 0
	timeout  *jobTimeout   // written with started

	// The engine's lock guards these.
	producer     *producer     // nil unless it waits to be accepted
	cancellation *cancellation // nil unless it was cancelled once it had a worker
	watched      *wait         // see watchUntilStartLocked
}

func (j *job) init(t task, ctx context.Context, class backlog.Class) { //nolint:revive // ctx is a field here
	j.task, j.ctx = t, ctx
	j.entry.Value, j.entry.Class = j, class
}

func (j *job) isCall() bool { return j.entry.Class == backlog.Calls }

// isLimited reports whether j counts against a Limit or a budget, which only the backlog can keep.
func (j *job) isLimited() bool { return j.entry.Cost > 0 || j.hasLimit() }

func (j *job) hasLimit() bool { return j.entry.Lane != nil && j.entry.Lane.Limit > 0 }

// life returns what ends j's context, or nil if that is its caller's context and the pool.
func (j *job) life() *jobctx.Life {
	switch {
	case j.timeout != nil:
		return j.timeout.life
	case j.batch != nil:
		return j.batch.life
	}
	return nil
}

// mayReuse reports whether nothing points to a job that its worker has let go of. Shutdown
// sets halted before it looks for jobs.
func (e *engine) mayReuse(j *job) bool {
	return j.cancellation == nil && j.timeout == nil && !j.hadChildren && !j.pinned && !e.halted.Load()
}

// A result says how a job ended. The zero value is success.
type result struct {
	err     error
	outcome Outcome
	source  source
}

// A source says where a result comes from.
type source uint8

const (
	fromPool   source = iota
	fromJob           // it is what the job returned, so the task's output may be read
	fromCaller        // its context ended, or its timeout passed
	yourTurn          // it is no result, but tells an inline call that it has a worker
)

func cancelled(err error) result  { return result{err, Cancelled, fromPool} }
func callerLeft(err error) result { return result{err, Cancelled, fromCaller} }
func rejected(err error) result   { return result{err, Rejected, fromPool} }

// crash returns the result of a job that panicked with value or, if that is
// nil, called runtime.Goexit.
func crash(value any) result {
	if value == nil {
		return result{outcome: Failed, err: ErrWorkerClosed}
	}
	return result{outcome: Panicked, err: newPanicError(value)}
}

// isJobFault tells a job's own failure from one that befell it with others.
func (r result) isJobFault() bool {
	return r.outcome == Failed || r.outcome == Panicked || r.err == ErrJobTimedOut || r.err == ErrTooLarge //nolint:errorlint // the pool's own, unwrapped
}

// unwanted returns the reason why nobody wants a job in the given state any more, if so.
func (e *engine) unwanted(j *job, state uint32) result {
	batchStopped := j.batch != nil && !j.batch.wants(state) // asked first, since its reason may be below
	if e.halted.Load() {
		return cancelled(ErrPoolNotRunning)
	}
	if err := j.ctx.Err(); err != nil {
		return callerLeft(err)
	}
	switch {
	case j.deadline != 0 && e.now() >= j.deadline:
		return callerLeft(ErrJobTimedOut)
	case j.timeout != nil && e.now()-j.started >= e.cfg.jobTimeout:
		return cancelled(ErrJobTimedOut)
	case batchStopped:
		return cancelled(context.Canceled)
	}
	return result{}
}

// settle is the one way that a job ends. It counts the job, announces a failure and runs the
// observers, and returns the result to deliver. w is the job's worker, if that settles it.
func (e *engine) settle(j *job, r result, w *workerWrapper) result {
	if w != nil && r.outcome == Succeeded {
		w.succeeded.Add(1)
	} else {
		e.counts[r.outcome].Add(1)
	}
	if j.counted {
		e.calls.add(-1)
	}
	toDeliver := r
	if r.err != nil {
		toDeliver.err = e.announceFailure(j, r)
	}
	if len(e.cfg.observers) > 0 {
		e.observe(j, r, toDeliver, w != nil)
	}
	return toDeliver
}

// announceFailure tells j's batch, and the error handler if it must know. It returns the
// error to deliver.
func (e *engine) announceFailure(j *job, r result) error {
	err := r.err
	if j.unwatched && j.producer == nil {
		e.hooks.reportLostJob(&JobError{Input: j.task.input(), Err: err})
		return err
	}
	if j.batch != nil {
		if r.isJobFault() {
			err = &JobError{Input: j.task.input(), Err: err}
		}
		j.batch.fail(r, err)
	}
	if r.outcome == Panicked {
		e.hooks.report(r.err)
	}
	return err
}

func (e *engine) observe(j *job, r, toDeliver result, byWorker bool) {
	now := e.now()
	info := JobInfo{Outcome: r.outcome, Wait: now - j.arrived, Err: r.err}
	if byWorker || j.cancellation != nil && j.cancellation.abandoned {
		info.Wait, info.Run = j.started-j.arrived, now-j.started
	}
	if j.entry.Lane != nil {
		info.Lane = Lane(*j.entry.Lane)
	}
	exited := true
	defer func() {
		if exited && byWorker { // an observer called runtime.Goexit, which ends the worker
			j.pinned = true
			j.task.deliver(toDeliver)
		}
	}()
	for _, observer := range e.cfg.observers {
		e.hooks.run("observer", func() { observer(j.ctx, info) })
	}
	exited = false
}

// A jobTimeout is WithJobTimeout, applied to one job.
type jobTimeout struct {
	life   *jobctx.Life
	timer  *time.Timer
	target *atomic.Pointer[job] // nil once it is over, since the runtime keeps a stopped timer for a while
}

// startClock notes when j starts, and applies the job timeout.
func (e *engine) startClock(j *job) {
	j.started = e.now()
	if e.cfg.jobTimeout == 0 || j.exempt {
		return
	}
	parent := j.ctx
	if j.batch != nil {
		parent = j.batch.life.Context()
	}
	target := new(atomic.Pointer[job])
	target.Store(j)
	j.timeout = &jobTimeout{life: jobctx.NewLifeWithTimeout(parent, e.cfg.jobTimeout, ErrJobTimedOut), target: target}
	j.timeout.timer = time.AfterFunc(e.cfg.jobTimeout, func() { e.timeOut(target.Load()) })
}

func (e *engine) timeOut(j *job) {
	if j == nil {
		return
	}
	<-j.timeout.life.Context().Done() // so that it has ended by the time that the caller hears
	if r := e.unwanted(j, running); r.err != nil {
		e.cancel(j, r)
	}
}

func (t *jobTimeout) finish() {
	t.timer.Stop()
	t.target.Store(nil)
	t.life.Finish()
}
