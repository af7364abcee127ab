package tunny

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
)

// workRequest is a worker's offer to run one job. Whoever takes it holds the worker, and must
// send it a step on jobChan. A call then gets one result on retChan.
type workRequest struct {
	jobChan chan step // has room for a step and a doLook, so the sender never parks
	retChan chan result
	worker  *workerWrapper
}

// A step is what a worker's goroutine does next.
type step struct {
	action action
	job    *job
}

type action uint8

const (
	awaitJob action = iota // receive a step from jobChan
	doJob
	doLook  // see wake.go
	doReady // run Ready, and then find work
	leave
)

// These stand in a worker's current field for what it does when it has no job.
var (
	offered  = new(job) // anyone may claim the worker
	readying = new(job) // it is in Ready, or about to be
)

// workerWrapper runs one worker on one goroutine, from its constructor to its
// Close. A replacement gets a new wrapper.
type workerWrapper struct {
	engine    *engine
	request   workRequest
	current   atomic.Pointer[job] // its job until it has let go of that; offered; readying; or nil
	listed    atomic.Bool         // its workRequest is on reqChan, or it is in the engine's spare list
	recalled  atomic.Bool         // it must come to the lock, and take no call's job without
	succeeded atomic.Uint64       // here, so that uncontended calls share no counter

	// These belong to whoever holds the worker.
	typed        any // a *typedWorker[In, Out]
	otherRetChan chan result
	jobCtx       *jobctx.Context // while a typed job runs
	owner        jobctx.Owner
	mustYield    bool

	lifecycle

	// The engine's lock guards these.
	inSpare   list.Node[*workerWrapper]
	woken     bool      // a doLook is on its way to it
	abandoned bool      // its job is settled, and runs on
	turn      *mapItems // nil unless its job is a Map's
	family    *family   // nil unless its job has waited for children
	lender    *family   // nil unless it runs in a lent place
}

// job returns the worker's job, or nil.
func (w *workerWrapper) job() *job {
	if j := w.current.Load(); j != offered && j != readying {
		return j
	}
	return nil
}

// serve runs jobs until the worker must leave.
func (w *workerWrapper) serve(next step) {
	for {
		switch next.action {
		case awaitJob:
			next = <-w.request.jobChan
		case doJob:
			w.yieldUnderOverload()
			next = w.runJob(next.job)
		case doLook:
			next = w.lookForWork()
		case doReady:
			next = w.getReady()
		case leave:
			return
		}
	}
}

// yieldUnderOverload lets the callers that have been answered run. Workers that go straight
// from one long job to the next would keep them from a CPU until they were too late.
func (w *workerWrapper) yieldUnderOverload() {
	if w.mustYield {
		w.mustYield = false
		runtime.Gosched()
	}
}

// runJob is the one place where a job runs. It sees that j is settled, however it ends.
func (w *workerWrapper) runJob(j *job) (next step) {
	e := w.engine
	if r := e.unwanted(j, pending); r.err != nil {
		e.cancel(j, r)
	} else if e.timesJobs {
		e.startClock(j)
	}
	// A cancel that comes before this finds the job pending, and it never starts.
	if !j.state.CompareAndSwap(pending, running) {
		w.awaitCancel(j)
		return w.afterJob(j, false)
	}
	if e.halted.Load() { // Shutdown looks only for jobs that are running, and may have just missed it
		e.cancel(j, cancelled(ErrPoolNotRunning))
	}
	w.jobsRun++

	returned := false
	defer func() {
		if !returned {
			w.broken = true
			next = w.finish(j, crash(recover()))
		}
	}()
	if !j.inline {
		pprof.SetGoroutineLabels(j.ctx)
	}
	r := result{source: fromJob}
	r.err = j.task.run(w.contextFor(j), w)
	if r.err != nil { // whose methods are user code too
		r.outcome, w.broken = Failed, errors.Is(r.err, ErrWorkerBroken)
	}
	returned = true
	return w.finish(j, r)
}

func (w *workerWrapper) contextFor(j *job) context.Context {
	if w.engine.factory.classic { // which never looks at it
		return j.ctx
	}
	w.jobCtx = w.owner.New(j.ctx, j.life())
	return w.jobCtx
}

// finish settles a job that has ended with r, unless a cancel was first.
func (w *workerWrapper) finish(j *job, r result) step {
	e := w.engine
	if w.jobCtx != nil {
		if w.jobCtx.Returned() {
			j.hadChildren = true
		}
		w.jobCtx = nil
	}
	// A job that saw its context end may have returned early, ahead of whoever is about
	// to cancel it. That must not pass for its answer.
	if late := e.unwanted(j, running); late.err != nil {
		w.cancelReturned(j, late)
	}

	// This swap decides the race with a cancel.
	if j.state.Swap(settled) == settled {
		w.awaitCancel(j)
		w.dropResult(j, r)
		return w.afterJob(j, true)
	}
	if r.err != nil && j.missedDeadline() {
		j.callerLeft = true
		w.noteCutShort(j)
	}
	r = e.settle(j, r, w)

	// A caller that may come straight back must find the worker free, or it would be refused,
	// or have another built. Any other result must be in before its batch is seen to end.
	task := j.task
	if j.streak != nil && j.streak.advance(w, r) {
		return step{doJob, j}
	}
	if !j.awaited {
		task.deliver(r)
		return w.afterJob(j, true)
	}
	next := w.letGo(j, true)
	task.deliver(r) // which gives a call back to its caller
	task.release()
	return next
}

// dropResult disposes of a result that came too late.
func (w *workerWrapper) dropResult(j *job, r result) {
	switch r.outcome {
	case Succeeded:
		j.task.discard()
	case Panicked:
		w.engine.hooks.report(r.err)
	default:
		w.noteCutShort(j)
	}
}

// missedDeadline finds a job that gave up by a deadline copied from its context,
// such as a connection's, just before the context itself noticed.
func (j *job) missedDeadline() bool {
	deadline, ok := j.ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

// afterJob is letGo for a job whose result has been delivered.
func (w *workerWrapper) afterJob(j *job, ran bool) step {
	next := w.letGo(j, ran)
	j.task.release()
	return next
}

// letGo frees the worker of a settled job, and finds its next step. After it, w may be
// another caller's. While nothing waits, it touches only the worker's own memory.
func (w *workerWrapper) letGo(j *job, ran bool) step {
	if j.timeout != nil {
		j.timeout.finish()
	}
	if j.life() != nil {
		w.owner.Forget()
	}
	if j.ctx != context.Background() && !j.inline {
		pprof.SetGoroutineLabels(context.Background())
	}
	if j.tookOffer && !j.inline {
		w.switchRetChan()
	}
	j.ran = ran
	mustCheckIn := j.entry.Started() || j.hadChildren || w.engine.hasWaits.Load() // the engine must hear of its end
	if ran && w.readier != nil && w.reusable() {
		return w.prepareToGetReady(mustCheckIn)
	}
	return w.findWork(mustCheckIn)
}

// switchRetChan lets the next offer go out before this call's result: its taker
// gets the other of two channels, and so cannot read that result. Two are enough,
// since they are unbuffered.
func (w *workerWrapper) switchRetChan() {
	if w.otherRetChan == nil {
		w.otherRetChan = make(chan result)
	}
	w.request.retChan, w.otherRetChan = w.otherRetChan, w.request.retChan
}

// findWork offers the worker, or gives it a job that waits.
func (w *workerWrapper) findWork(mustCheckIn bool) step {
	e := w.engine
	if !mustCheckIn && w.reusable() && w.isUndisturbed() {
		if !w.offer() {
			e.listAsSpare(w)
		}
		// Whoever disturbs it then looks for its offer, and this does the reverse, so one of
		// the two sees the other.
		if w.isUndisturbed() || !w.claim(nil) {
			return step{action: awaitJob}
		}
	}
	e.lock()
	next := w.nextStepLocked()
	e.dispatchAndUnlock()
	return next
}

func (w *workerWrapper) isUndisturbed() bool {
	return w.engine.slowPath.Load() == 0 && !w.recalled.Load()
}

// offer puts the worker's workRequest on reqChan, unless it stands there still. It reports
// false if there is no room, and the caller must then list the worker as spare.
func (w *workerWrapper) offer() bool {
	w.engine.idle.add(1)
	w.current.Store(offered)
	// Whoever takes it off a list clears listed and then claims it, so one of the two succeeds.
	if w.listed.Load() || w.listed.Swap(true) {
		return true
	}
	select {
	case w.engine.reqChan <- &w.request:
		return true
	default:
		return false
	}
}

// claim takes the worker's offer if it stands, for j, which may be nil.
func (w *workerWrapper) claim(j *job) bool {
	if !w.current.CompareAndSwap(offered, j) {
		return false
	}
	w.engine.idle.add(-1)
	return true
}

// receiveOffer claims the first worker on reqChan that nobody else has, or returns nil.
// Those that it skips will offer again.
func (e *engine) receiveOffer(j *job) *workerWrapper {
	for {
		select {
		case req := <-e.reqChan:
			req.worker.listed.Store(false)
			if req.worker.claim(j) {
				return req.worker
			}
		default:
			return nil
		}
	}
}
