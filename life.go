package tunny

import (
	"context"
	"errors"
	"io"
	"runtime/pprof"
	"time"

	"github.com/tunny/tunny/internal/goroutine"
	"github.com/tunny/tunny/internal/roster"
)

type (
	readier      interface{ Ready(context.Context) error }
	silentCloser interface{ Close() }
)

// life is what a wrapper keeps about its worker from birth to retirement.
type life struct {
	jobsRun, maxJobs int // zero for no limit
	broken, inReady  bool
	readier          readier // the worker, if it has a Ready

	aged, standingBy bool // guarded by the pool's lock
	member           *roster.Member

	ctx      context.Context // for the constructor and Ready
	cancel   context.CancelFunc
	ageTimer *time.Timer

	// These are for its attempt to start: a constructor and a first Ready.
	began      time.Duration
	firstBuild chan<- error // if not nil, New or NewOf waits here
	failure    error
}

// fit reports whether the worker may take another job, as far as it knows itself.
func (l *life) fit() bool { return !l.broken && (l.maxJobs == 0 || l.jobsRun < l.maxJobs) }

// run is the worker's goroutine.
func (w *workerWrapper[In, Out]) run() {
	goroutine.GrowStack()
	pprof.SetGoroutineLabels(context.Background()) // it has those of whichever caller started it
	p := w.pool
	p.hooks.insiders.Run(func() {
		defer w.retire()
		defer w.recoverFromReady()
		next := awaitJob
		if p.recipe.ctor != nil {
			p.hooks.builders.Run(func() { next = w.start() })
		}
		w.serve(next)
	})
}

// start builds the worker, unless that was tried already, and gets it ready.
func (w *workerWrapper[In, Out]) start() step {
	p := w.pool
	if w.worker == nil && w.failure == nil {
		w.build()
	}
	if w.worker == nil {
		return leave
	}
	if w.readier != nil {
		w.reportFirstBuild()
		if !w.runReady() {
			return leave
		}
	}
	defer w.reportFirstBuild() // once it has offered itself, so that a new pool has room at once
	p.mu.Lock()
	defer p.unlock()
	defer p.endChargesLocked(1)
	if m := w.member; m.Phase() == roster.Starting && m.Dismissed() {
		w.failure = errRetiredAtBirth
		return leave
	}
	p.buildTime.Store(int64(p.now() - w.began))
	if p.roster.Ready(w.member); w.member.Phase() == roster.Standby {
		w.standingBy = true
		return awaitJob
	}
	return w.dispatchLocked()
}

func (w *workerWrapper[In, Out]) reportFirstBuild() {
	if firstBuild := w.firstBuild; firstBuild != nil {
		w.firstBuild = nil
		firstBuild <- nil
	}
}

// build runs the constructor, if a worker is still wanted, and sets w.worker or w.failure.
func (w *workerWrapper[In, Out]) build() {
	p := w.pool
	if backoff := w.member.Backoff; backoff > 0 {
		closedWithin(w.ctx.Done(), backoff)
	}
	if turn := p.recipe.turn; turn != nil {
		if turn.Acquire(w.ctx, 1) != nil {
			return
		}
		defer turn.Release(1)
	}
	if !w.stillWanted() {
		return
	}
	if w.firstBuild == nil {
		defer w.endStall(w.watchForStall(stalledIn("worker constructor")))
	}
	w.began = p.now()
	guard(func() error {
		worker, err := p.recipe.ctor(w.ctx)
		if err == nil {
			p.mu.Lock()
			w.adoptLocked(worker)
			p.mu.Unlock()
		}
		return err
	}, func(err error) {
		w.failure = err
		if isPanic(err) || w.firstBuild == nil {
			w.reportUnlessDismissed("worker constructor", err)
		}
	})
}

func (w *workerWrapper[In, Out]) stillWanted() bool {
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	if w.member.Backoff > 0 && p.roster.Unwanted(p.backlog.Demand()) {
		w.leaveLocked(p.roster.Leave)
	}
	return w.member.Phase() == roster.Starting
}

func (w *workerWrapper[In, Out]) adoptLocked(worker WorkerOf[In, Out]) {
	c := &w.pool.cfg
	if w.worker = worker; w.member.Slot != noSlot {
		w.pool.built++
	}
	if f, ok := worker.(funcWorker[In, Out]); ok {
		w.process = f.asFunc()
	} else {
		w.process = worker.Process
	}
	w.readier, _ = worker.(readier)
	if c.maxJobs > 0 {
		w.maxJobs = roster.Jitter(c.maxJobs)
	}
	if c.maxAge > 0 {
		w.ageTimer = time.AfterFunc(roster.Jitter(c.maxAge), w.age)
	}
}

// age ends the worker's term: now if it is idle, or else after its job.
func (w *workerWrapper[In, Out]) age() {
	w.pool.mu.Lock()
	defer w.pool.unlock()
	w.aged = true
	w.summonLocked()
}

// getReady runs Ready after a job.
func (w *workerWrapper[In, Out]) getReady() step {
	if !w.runReady() {
		return leave
	}
	if w.ticket.Held() {
		w.state.set(settling) // before it takes a job, since a shrink or a batch does not wait for Ready
		if w.continueStreak() {
			return runJob
		}
	}
	return w.findWork()
}

// runReady reports whether Ready succeeded. A crash is left to recoverFromReady: the
// worker must leave then anyway, so it needs no defer for each job.
func (w *workerWrapper[In, Out]) runReady() bool {
	w.inReady = true
	err := w.readier.Ready(w.ctx)
	if w.inReady = false; err != nil {
		w.notReady(err)
	}
	return err == nil
}

func (w *workerWrapper[In, Out]) recoverFromReady() {
	if w.inReady {
		w.notReady(crash(recover()).err)
	}
}

func (w *workerWrapper[In, Out]) notReady(err error) {
	w.failure = err // the roster takes no notice of it once the worker has served
	w.reportUnlessDismissed("worker not ready", err)
}

// reportUnlessDismissed reports an error from a hook that was given w.ctx,
// unless it only says that the pool ended that context.
func (w *workerWrapper[In, Out]) reportUnlessDismissed(hook string, err error) {
	if isPanic(err) || w.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		w.pool.hooks.reportFrom(hook, err)
	}
}

// mustLeaveLocked decides whether a worker that is between jobs takes another.
func (w *workerWrapper[In, Out]) mustLeaveLocked() bool {
	p := w.pool
	switch {
	// Even the shortest WithMaxAge must not keep every worker from its first job.
	case w.member.Dismissed() || !w.fit() || w.aged && (w.jobsRun > 0 || !p.backlog.Runnable()):
		w.leaveLocked(p.roster.Replace)
	case p.roster.Surplus() > 0:
		w.leaveLocked(p.roster.Leave)
	default:
		return false
	}
	return true
}

// leaveLocked takes a worker that the caller holds out of service, in one of the roster's ways.
func (w *workerWrapper[In, Out]) leaveLocked(how func(*roster.Member)) {
	how(w.member)
	w.state.set(withPool)
	w.summonLocked()
}

// retire closes the worker, if one was built, and then frees its seat. Every
// wrapper ends here, even through runtime.Goexit.
func (w *workerWrapper[In, Out]) retire() {
	p := w.pool
	if w.firstBuild != nil {
		w.firstBuild <- w.failure
		p.beginClose() // or the roster would try again
	}
	p.mu.Lock()
	if w.failure != nil {
		w.failAttemptLocked()
	}
	w.leaveLocked(p.roster.Replace)
	w.checkInLocked()
	p.unlock()

	defer w.vacate()
	w.cancel()
	w.timeout.Finish()
	w.job, w.timeout = job[In, Out]{}, nil
	if w.alarm != nil {
		w.alarm.Stop()
	}
	if w.ageTimer != nil {
		w.ageTimer.Stop()
	}
	p.hooks.awaitRoom()
	switch worker := w.worker.(type) {
	case io.Closer:
		w.closeWorker(worker.Close)
	case silentCloser:
		w.closeWorker(func() error {
			worker.Close()
			return nil
		})
	}
}

// failAttemptLocked fails the work that has no other worker to hope for.
func (w *workerWrapper[In, Out]) failAttemptLocked() {
	p, f := w.pool, failure{Failed, w.failure}
	if w.member.Dismissed() && w.member.Phase() == roster.Starting { // whatever that made it return
		f.err = errRetiredAtBirth
	}
	// One worker that retires at once need not cost a call, though a run of them must.
	if !p.roster.Fail(w.member, f.err) || f.err == errRetiredAtBirth && w.member.Backoff == 0 { //nolint:errorlint // ours, unwrapped
		return
	}
	p.refuseCallsLocked(f)
	if p.closed {
		p.dropLocked(p.backlog.DropAll(), f)
	}
}

func (w *workerWrapper[In, Out]) closeWorker(closeIt func() error) {
	const hook = "closing a worker"
	defer w.endStall(w.watchForStall(stalledIn(hook)))
	guard(closeIt, func(err error) { w.pool.hooks.reportFrom(hook, err) })
}
