package tunny

import (
	"context"
	"errors"
	"io"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny/internal/goroutine"
	"github.com/tunny/tunny/internal/roster"
)

// This file is a worker's goroutine around its jobs: its constructor, Ready and Close.

type (
	readier      interface{ Ready(context.Context) error }
	silentCloser interface{ Close() }
)

// workerFactory says how a pool gets its workers: by building each, or by sharing a function.
type workerFactory struct {
	build   func(context.Context, *workerWrapper) (builtWorker, error)
	shared  any                 // a *typedWorker[In, Out]
	classic bool                // jobs ignore their context
	turn    *semaphore.Weighted // if constructors must not overlap; unlike a mutex, lets time pass in a synctest bubble
}

func (f *workerFactory) isFunc() bool { return f.build == nil }

type builtWorker struct {
	typed any // a *typedWorker[In, Out]
	hooks any // may have a Ready and a Close
}

// lifecycle is what a wrapper keeps about its worker from start to retirement.
type lifecycle struct {
	// These belong to whoever holds the worker.
	jobsRun, maxJobs int // zero for no limit
	broken, inReady  bool
	readier          readier // nil unless the worker has a Ready
	hooks            any
	failure          error // of its constructor or a Ready

	goroutine goroutine.ID
	ctx       context.Context // for the constructor and Ready
	cancel    context.CancelFunc

	// The engine's lock guards these.
	aged, standingBy, holdsTurn bool
	member                      *roster.Member
	attempt                     *attempt // nil once it has been ready, and for a function
	stall                       *stall
	ageTimer                    *time.Timer
}

// An attempt is a worker's constructor and first Ready.
type attempt struct {
	began      time.Duration
	stalled    bool
	firstBuild chan<- error      // nil unless New or NewOf waits for the constructor
	renewal    chan<- error      // nil unless Renew waits for the attempt
	unbuilt    *[]*workerWrapper // those that the same goroutine is to build next
}

// reusable reports whether the worker may take another job, as far as it knows itself.
func (l *lifecycle) reusable() bool { return !l.broken && (l.maxJobs == 0 || l.jobsRun < l.maxJobs) }

// run is the worker's goroutine.
func (w *workerWrapper) run() {
	pprof.SetGoroutineLabels(context.Background()) // it has those of whichever caller started it
	w.goroutine = goroutine.AtStart()
	w.engine.hooks.poolGoroutines.RunAs(w.goroutine, w.live)
}

func (w *workerWrapper) live() {
	defer w.retire()
	defer w.recoverFromReady()
	next := step{action: awaitJob}
	if e := w.engine; !e.factory.isFunc() {
		e.hooks.builders.RunAs(w.goroutine, func() { next = w.start() })
	}
	w.serve(next)
}

// start builds the worker, unless that was tried already, and gets it ready.
func (w *workerWrapper) start() step {
	e := w.engine
	if w.typed == nil && w.failure == nil {
		w.build()
	}
	if w.typed == nil || w.readier != nil && !w.runFirstReady() {
		return step{action: leave}
	}

	e.lock()
	defer e.dispatchAndUnlock()
	defer e.releaseHeldJobsLocked(1)
	a := w.attempt
	defer tell(&a.firstBuild, nil) // once it has offered itself, so that a new pool has room at once
	if w.member.Phase() == roster.Starting && w.member.Dismissed() {
		w.failure = errRetiredAtBirth
		return step{action: leave}
	}
	if !a.stalled { // which says nothing of how long the next will take
		e.rebuilds.buildTime = e.nowLocked() - a.began
	}
	e.roster.Ready(w.member)
	e.applyRosterChangesLocked() // so that its predecessor takes no job once Renew has heard
	tell(&a.renewal, nil)
	w.attempt = nil
	if w.member.Phase() == roster.Standby {
		w.standingBy = true
		return step{action: awaitJob}
	}
	return w.nextStepLocked()
}

// tell sends err on a channel that has room for it, unless that was done already.
func tell(c *chan<- error, err error) {
	if *c != nil {
		*c <- err
		*c = nil
	}
}

// build runs the constructor, if a worker is still wanted, and sets w.typed or w.failure.
func (w *workerWrapper) build() {
	e := w.engine
	if backoff := w.member.Backoff; backoff > 0 {
		closedWithin(w.ctx.Done(), backoff)
	}
	if turn := e.factory.turn; turn != nil && turn.Acquire(w.ctx, 1) != nil {
		return
	}
	var built builtWorker
	defer func() { w.endBuild(built) }() // even if the constructor calls runtime.Goexit
	wanted, isFirst := w.beginBuild()
	if !wanted {
		return
	}
	guard(func() (err error) {
		built, err = e.factory.build(w.ctx, w)
		return err
	}, func(err error) {
		w.failure = err
		if isPanic(err) || !isFirst { // New and NewOf give a first one's error to their caller
			w.reportUnlessDismissed("worker constructor", err)
		}
	})
}

func (w *workerWrapper) beginBuild() (wanted, isFirst bool) {
	e := w.engine
	e.lock()
	defer e.dispatchAndUnlock()
	w.holdsTurn = e.factory.turn != nil
	if w.member.Backoff > 0 && e.roster.Unwanted(e.backlog.Demand()) {
		w.leaveLocked(e.roster.Leave)
	}
	if w.member.Phase() != roster.Starting {
		return false, false
	}
	w.attempt.began = e.nowLocked()
	isFirst = w.attempt.firstBuild != nil
	// New runs its constructors on its caller's goroutine, so it cannot give one up.
	if !isFirst || e.cfg.stallTimeout > 0 && !e.factory.classic {
		w.watchLocked(&stall{hook: "worker constructor"})
	}
	return true, isFirst
}

func (w *workerWrapper) endBuild(built builtWorker) {
	w.engine.lock()
	defer w.engine.dispatchAndUnlock()
	w.releaseTurnLocked()
	w.unwatchLocked()
	if built.typed != nil {
		w.adoptLocked(built)
	}
}

func (w *workerWrapper) releaseTurnLocked() {
	if w.holdsTurn {
		w.holdsTurn = false
		w.engine.factory.turn.Release(1)
	}
}

func (w *workerWrapper) adoptLocked(built builtWorker) {
	e := w.engine
	w.typed, w.hooks = built.typed, built.hooks
	w.readier, _ = built.hooks.(readier)
	if w.readier != nil {
		e.watchdog.hasReady = true
	}
	if w.member.Phase() == roster.Guest {
		return
	}
	if e.cfg.maxJobs > 0 {
		w.maxJobs = roster.Jitter(e.cfg.maxJobs)
	}
	if e.cfg.maxAge > 0 {
		w.ageTimer = time.AfterFunc(roster.Jitter(e.cfg.maxAge), w.age)
	}
}

// age ends the worker's term: now if it is idle, or else after its job.
func (w *workerWrapper) age() {
	w.engine.lock()
	defer w.engine.dispatchAndUnlock()
	w.aged = true
	w.recallLocked()
}

// recallLocked has the worker ask for its next step under the lock: now if it is idle, or
// else when it would have offered itself. It reports whether the worker is in Ready.
func (w *workerWrapper) recallLocked() (inReady bool) {
	w.recalled.Store(true)
	if w.claim(nil) { // if a call was quicker, that is its last job
		w.send(w.nextStepLocked())
	}
	return w.current.Load() == readying
}

// prepareToGetReady visits the lock if anyone would otherwise wait for Ready:
// a batch, a lane, a shrink or Close.
func (w *workerWrapper) prepareToGetReady(mustCheckIn bool) step {
	e := w.engine
	if !mustCheckIn && e.cfg.stallTimeout == 0 {
		// Those who would wait look for this after their own change, so one of the two sees the other.
		w.current.Store(readying)
		if !w.recalled.Load() && e.slowPath.Load()&(shrinking|poolClosed) == 0 {
			return step{action: doReady}
		}
	}
	e.lock()
	defer e.dispatchAndUnlock()
	w.checkInLocked()
	w.current.Store(readying)
	replaced := w.aged || w.member.Dismissed()
	if w.leaveIfDueLocked() {
		if replaced {
			return step{action: leave}
		}
		w.cancel() // Ready follows even the last job, but must not hold up a shrink
	}
	if e.cfg.stallTimeout > 0 {
		w.watchLocked(&stall{hook: "worker's Ready"})
	}
	return step{action: doReady}
}

// getReady runs Ready after a job.
func (w *workerWrapper) getReady() step {
	if !w.runReady() {
		return step{action: leave}
	}
	if w.engine.cfg.stallTimeout > 0 {
		w.unwatch()
	}
	w.engine.watchdog.noteReady()
	return w.findWork(false)
}

func (w *workerWrapper) runFirstReady() bool {
	e := w.engine
	e.lock()
	tell(&w.attempt.firstBuild, nil)
	w.current.Store(readying)
	if e.cfg.stallTimeout > 0 {
		w.watchLocked(&stall{hook: "worker's Ready"})
	} else if e.roster.IsProbe(w.member) {
		w.watchLocked(&stall{})
	}
	e.mu.Unlock()
	defer w.unwatch()
	return w.runReady()
}

// runReady reports whether Ready succeeded. A crash is left to recoverFromReady: the
// worker must leave then anyway, so it needs no defer for each job.
func (w *workerWrapper) runReady() bool {
	w.inReady = true
	err := w.readier.Ready(w.ctx)
	w.inReady = false
	if err != nil {
		w.notReady(err)
	}
	return err == nil
}

func (w *workerWrapper) recoverFromReady() {
	if w.inReady {
		w.notReady(crash(recover()).err)
	}
}

func (w *workerWrapper) notReady(err error) {
	w.failure = err
	w.reportUnlessDismissed("worker not ready", err)
}

// reportUnlessDismissed reports an error from a hook that was given w.ctx,
// unless it only says that the pool ended that context.
func (w *workerWrapper) reportUnlessDismissed(hook string, err error) {
	if isPanic(err) || w.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		w.engine.hooks.reportFrom(hook, err)
	}
}

// leaveIfDueLocked reports whether a worker that is between jobs must leave, and if so begins that.
func (w *workerWrapper) leaveIfDueLocked() bool {
	e := w.engine
	switch {
	// Even the shortest WithMaxAge must not keep every worker from its first job.
	case w.member.Dismissed() || !w.reusable() || w.aged && (w.jobsRun > 0 || !e.backlog.Runnable()):
		w.leaveLocked(e.roster.Replace)
	case e.roster.Surplus() > 0:
		w.leaveLocked(e.roster.Leave)
	default:
		return false
	}
	return true
}

// leaveLocked takes a worker that the caller holds out of service, in one of the roster's ways.
func (w *workerWrapper) leaveLocked(how func(*roster.Member)) {
	how(w.member)
	w.recalled.Store(true)
	w.giveBackLocked()
}

// retire closes the worker, if one was built, and then frees its seat. Every
// wrapper ends here, even through runtime.Goexit.
func (w *workerWrapper) retire() {
	e := w.engine
	e.lock()
	w.broken = true
	w.checkInLocked()
	for w.family != nil { // the place is free only once its guest has gone too
		e.dispatchAndUnlock()
		<-w.request.jobChan
		e.lock()
	}
	if w.attempt != nil {
		w.failAttemptLocked(w.failure)
	}
	w.leaveLocked(e.roster.Replace)
	w.unwatchLocked()
	closeWorker := closerOf(w.hooks)
	if closeWorker != nil {
		w.watchLocked(&stall{hook: "closing a worker"})
	}
	if w.ageTimer != nil {
		w.ageTimer.Stop()
	}
	e.dispatchAndUnlock()

	defer e.removeWorker(w)
	w.cancel()
	if closeWorker != nil {
		guard(closeWorker, func(err error) { e.hooks.reportFrom("closing a worker", err) })
	}
}

func closerOf(hooks any) func() error {
	switch worker := hooks.(type) {
	case io.Closer:
		return worker.Close
	case silentCloser:
		return func() error {
			worker.Close()
			return nil
		}
	}
	return nil
}

// failAttemptLocked fails the work that has no other worker to hope for.
func (w *workerWrapper) failAttemptLocked(err error) {
	e, a := w.engine, w.attempt
	if a.firstBuild != nil {
		tell(&a.firstBuild, err)
		e.closeLocked() // or the roster would try again
	}
	if w.member.Phase() != roster.Starting {
		tell(&a.renewal, errDismissed)
		return
	}
	if w.member.Dismissed() { // whatever that made it return
		err = errRetiredAtBirth
	}
	tell(&a.renewal, err)
	hopeless := e.roster.Fail(w.member)
	// One worker that retires at once need not cost a call, though a run of them must.
	if !hopeless || err == errRetiredAtBirth && w.member.Backoff == 0 { //nolint:errorlint // ours, unwrapped
		return
	}
	if a.stalled && !e.closed { // calls wait for the fresh worker, but Close must end
		return
	}
	if e.closed || e.backlog.Calls() > 0 {
		for _, entry := range e.backlog.Entries() {
			if e.closed || entry.Value.isCall() {
				e.cancelLocked(entry.Value, result{outcome: Failed, err: err})
			}
		}
	}
}
