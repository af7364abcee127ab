package tunny

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
	"github.com/tunny/tunny/internal/roster"
)

// engine is a pool without its types. Whenever mu is free:
//
//   - No job that may start waits while a worker is offered, but for an instant.
//   - slowPath is 0 exactly when the pool is open, is not shrinking and has no job to start.
//
// dispatchAndUnlock restores both, so a section need not work out whom its change concerns.
type engine struct {
	// These do not change.
	cfg       *config
	factory   workerFactory
	timesJobs bool // some option needs to know when a job starts
	epoch     time.Time
	contexts  *jobctx.Table
	reqChan   chan *workRequest // offers of idle workers, some of them claimed since
	calls     *gauge            // blocking calls in the pool; nil without WithMaxWaiting
	idle      *gauge            // offers; nil without WithIdleTimeout
	closing   chan struct{}     // closed when Close begins
	renewTurn *semaphore.Weighted
	stopped   chan struct{} // closed when it is complete

	// These are written under mu, and read without it.
	halted   atomic.Bool // Shutdown ran out of time
	hasWaits atomic.Bool // nested.waits is not empty, so the end of every job is noted
	size     atomic.Pointer[sizeNote]
	_        [64]byte // every call reads the fields above, and waiting work writes those below
	slowPath atomic.Uint32
	_        [64]byte

	// mu guards the rest, but for the last three. No user code runs under it.
	mu            sync.Mutex
	lockedAt      time.Duration // the time, once this holder of mu has read it; otherwise unread
	closed        bool
	runner        *workerWrapper // see wake.go
	warmest       *workerWrapper // the latest to check in; it may be busy, or gone
	starts        uint64         // jobs that have left the backlog for a worker
	backlog       backlog.Backlog[*job]
	roster        roster.Roster
	workers       []*workerWrapper          // each at its member's Slot, until it is closed or written off
	spare         list.List[*workerWrapper] // offers that reqChan had no room for
	producers     list.List[*producer]      // that wait for room
	cancellations list.List[*cancellation]  // that have yet to be settled
	streaks       list.List[*streakCount]   // from which workers may be taking jobs
	abandoned     int
	sizing        sizing
	rebuilds      rebuilds
	nested        nested
	watchdog      watchdog
	shutdown      shutdown

	counts  [len(outcomeNames)]atomic.Uint64 // but for the successes that workers count
	hooks   hooks
	watches sync.Pool // of *watch
}

// The bits of slowPath. Any of them sends callers and workers to the lock.
const (
	callsWait = 1 << iota // these three are the kinds of work that may start; with lanes, all or none is set
	queueWaits
	mapsWait
	mapsCompete // more than one does
	othersCare  // a producer waits for room, or a job for its children; it may lag until the next dispatch
	shrinking   // more workers serve than the size allows
	poolClosed
)

// reqChan's buffer is the pool's size, within these bounds. The upper one keeps
// a large, quiet pool on a few workers whose stacks are in the CPU's cache.
const (
	minOffers = 8
	maxOffers = 64
)

func newEngine(n int, factory workerFactory, cfg *config) *engine {
	e := &engine{
		cfg:       cfg,
		factory:   factory,
		timesJobs: len(cfg.observers) > 0 || cfg.jobTimeout > 0,
		epoch:     time.Now(),
		contexts:  jobctx.NewTable(),
		reqChan:   make(chan *workRequest, min(max(n, minOffers), maxOffers)),
		renewTurn: semaphore.NewWeighted(1),
		closing:   make(chan struct{}),
		stopped:   make(chan struct{}),
	}
	e.hooks.handler = cfg.errorHandler
	e.publishSize(n)
	if cfg.maxWaiting != unlimited {
		e.calls = new(gauge)
	}

	policy := backlog.Config[*job]{
		QueueSize: cfg.queueSize, MaxWaiting: cfg.maxWaiting, Budget: cfg.budget, Lanes: cfg.laneOf != nil,
		Now: e.nowLocked, Awaited: e.nested.awaitedChildren, Accepted: e.acceptLocked,
	}
	if cfg.shedding {
		policy.Shed = func(j *job) { e.cancelLocked(j, rejected(ErrOverloaded)) }
	}
	e.backlog.Init(policy)

	staffing := roster.Config{OnDemand: factory.isFunc(), Keep: maxOffers, Now: e.nowLocked}
	if cfg.idleTimeout > 0 {
		e.idle = new(gauge)
		staffing.OnDemand, staffing.Floor, staffing.Keep = true, cfg.keep, cfg.keep
	}
	e.roster.Init(n, staffing)
	mustBeSize(n, e.roster.Floor(n))
	return e
}

// A moment is a duration since the pool's epoch, so that it fits in one word.
const (
	never                = overload.Never
	unread time.Duration = -1
)

func (e *engine) now() time.Duration { return time.Since(e.epoch) }

// nowLocked reads the clock at most once for each hold of the lock.
func (e *engine) nowLocked() time.Duration {
	if e.lockedAt == unread {
		e.lockedAt = e.now()
	}
	return e.lockedAt
}

// later returns the moment d after now, or never if that overflows.
func later(now, d time.Duration) time.Duration { return now + min(d, never-now) }

func (e *engine) lock() {
	e.mu.Lock()
	e.lockedAt = unread
}

func (e *engine) dispatchAndUnlock() {
	e.dispatchLocked()
	e.mu.Unlock()
}

// dispatchLocked restores the engine's invariants.
func (e *engine) dispatchLocked() {
	// Once the slow path is on, look again, for an offer that was made just before.
	for again := true; again; again = e.updateSlowPathLocked() {
		if e.streaks.Len() > 0 {
			e.recountStreaksLocked()
		}
		if !e.roster.Steady() {
			e.reconcileLocked()
		}
		if e.backlog.Runnable() {
			e.startJobsLocked()
		}
		if e.nested.waits.Len() > 0 {
			e.serveWaitsLocked()
		}
		if e.closed {
			e.windDownLocked()
		}
	}
}

// updateSlowPathLocked reports whether it turned on something that a worker may have just missed.
func (e *engine) updateSlowPathLocked() bool {
	var bits uint32
	if e.backlog.Runnable() {
		bits = uint32(e.backlog.Classes())
		if bits == mapsWait && e.backlog.MapsCompete() {
			bits |= mapsCompete
		}
		if e.producers.Len()+e.nested.waits.Len() > 0 {
			bits |= othersCare
		}
	}
	if e.roster.Surplus() > 0 {
		bits |= shrinking
	}
	if e.closed {
		bits |= poolClosed
	}
	old := e.slowPath.Load()
	if bits != old { // every call reads it, so write it no more than need be
		e.slowPath.Store(bits)
	}
	return old == 0 && bits != 0 || bits&^old&othersCare != 0
}

// startJobsLocked hands waiting jobs to idle workers, and starts workers for the rest.
func (e *engine) startJobsLocked() {
	if e.wakesInTurnLocked() && e.wakeRunnerLocked() {
		return
	}
	for e.backlog.Runnable() && e.roster.Surplus() == 0 {
		w := e.takeIdleLocked()
		if w == nil {
			break
		}
		starts := e.starts
		next := w.nextStepLocked()
		w.send(next)
		if e.starts == starts && next.action != leave { // the budget has no room
			return
		}
	}
	if e.roster.Vacant() > 0 && e.backlog.Runnable() {
		e.startWorkersLocked(e.backlog.Demand())
	}
	if e.watchdog.hasReady && e.backlog.Runnable() {
		e.watchReadinessLocked()
	}
}

// takeIdleLocked claims an idle worker, or returns nil. It prefers the one that is warmest.
func (e *engine) takeIdleLocked() *workerWrapper {
	if w := e.warmest; w != nil && w.current.Load() == offered && w.claim(nil) {
		return w
	}
	if w := e.receiveOffer(nil); w != nil {
		return w
	}
	for node := e.spare.Back(); node != nil; node = e.spare.Back() {
		node.Remove()
		node.Value.listed.Store(false)
		if node.Value.claim(nil) {
			return node.Value
		}
	}
	return e.takeRunnerLocked()
}

func (e *engine) listAsSpare(w *workerWrapper) {
	e.lock()
	defer e.dispatchAndUnlock()
	if w.member.Slot != noSlot {
		e.spare.PushBack(&w.inSpare)
	}
}

// giveBack undoes a call's claim of a worker.
func (e *engine) giveBack(w *workerWrapper) {
	e.lock()
	defer e.dispatchAndUnlock()
	w.current.Store(nil)
	w.send(w.nextStepLocked())
}

// send gives a parked worker, which the caller holds, its next step.
func (w *workerWrapper) send(next step) {
	if next.action != awaitJob {
		w.request.jobChan <- next
	}
}

// nextStepLocked decides what a worker that the caller holds does next.
func (w *workerWrapper) nextStepLocked() step {
	e := w.engine
	switch w.checkInLocked(); {
	case w.family != nil: // a child still runs in its place, and will send it on
		return step{action: awaitJob}
	case w.lender != nil:
		return w.nextChildLocked()
	case w.leaveIfDueLocked():
		return step{action: leave}
	}
	if j := e.nextJobLocked(); j != nil {
		return w.assignLocked(j)
	}

	if w.recalled.Load() { // it is past its age, and the job that it stayed for has gone
		w.leaveLocked(e.roster.Replace)
		return step{action: leave}
	}
	if !w.offer() {
		e.spare.PushBack(&w.inSpare)
	}
	return step{action: awaitJob}
}

// nextJobLocked takes the job that is to start out of the backlog, or returns nil.
func (e *engine) nextJobLocked() *job {
	if e.nested.hungry.Len() > 0 && !e.factory.isFunc() {
		if child := e.startAwaitedChildLocked(); child != nil {
			return child
		}
	}
	return jobOf(e.backlog.Next())
}

// assignLocked gives the worker a job that has left the backlog.
func (w *workerWrapper) assignLocked(j *job) step {
	w.engine.starts++
	w.engine.unwatchJobLocked(j)
	j.worker, w.turn = w, j.items
	w.current.Store(j)
	if j.inline {
		j.task.deliver(result{source: yourTurn})
		return step{action: awaitJob}
	}
	return step{doJob, j}
}

// checkInLocked tells the backlog and the job's batch that the worker's job, if it has one,
// is over. The job keeps its place for as long as that is lent, and checks in again afterwards.
func (w *workerWrapper) checkInLocked() {
	e, j := w.engine, w.job()
	if j == nil {
		return
	}
	if w.family == nil || !w.family.ended { // else this is its second visit, with the place given back
		w.endJobLocked(j)
	}
	if e.nested.waits.Len() > 0 || w.family != nil {
		w.noteEndLocked()
	}
	if w.family != nil {
		if j.batch != nil {
			j.batch.pinned = true
		}
		return
	}
	if j.entry.Started() && !w.holdUntilRebuiltLocked(j) {
		e.backlog.Release(&j.entry)
	}
	w.current.Store(nil)
}

func (w *workerWrapper) endJobLocked(j *job) {
	e := w.engine
	e.warmest = w
	if j.streak != nil {
		j.streak.endTurnLocked()
	}
	if w.turn != nil {
		w.turn.endTurnLocked(j)
		w.turn = nil
	}
	if j.callerLeft && j.pushed {
		e.backlog.CallerLeft(&j.entry)
	}
	var lost time.Duration
	if j.cutShort {
		lost = e.rebuilds.buildTime
	}
	w.mustYield = e.backlog.End(&j.entry, j.ran, lost)
	if j.batch != nil {
		j.batch.checkIdleLocked()
	}
}

// A gauge is a count that is kept only if an option needs it, and is otherwise nil.
type gauge struct{ value, lowest atomic.Int64 }

func (g *gauge) add(n int64) {
	if g == nil {
		return
	}
	value := g.value.Add(n)
	for lowest := g.lowest.Load(); value < lowest && !g.lowest.CompareAndSwap(lowest, value); {
		lowest = g.lowest.Load()
	}
}
