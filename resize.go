package tunny

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/roster"
)

// This file starts and removes workers, as the roster decides.

// GetSize returns the limit on jobs running at once, which is 0 after Close.
func (p *PoolOf[In, Out]) GetSize() int { return p.engine.size.Load().n }

// SetSize changes the number of workers. At 0, jobs wait. It panics if n is
// negative or would build over 2^20 workers, and does nothing once Close has begun.
//
// Growing runs a classic constructor before SetSize returns, and a typed one in
// the background; one that fails is reported and tried again. Shrinking removes
// idle workers first, lets running jobs end, and returns when the removed
// workers are closed. From the pool's own job or hook, it does not wait for that.
func (p *PoolOf[In, Out]) SetSize(n int) { p.engine.setSize(n) }

// A sizeNote is the size, for those who read it without the lock.
type sizeNote struct {
	n       int
	changed chan struct{} // closed when there is a later note
}

// sizing is the engine's side of the roster. Its lock guards it.
type sizing struct {
	waiters []sizeWaiter
	reaper  *time.Timer // nil unless there are more workers than are kept
}

// A sizeWaiter waits for workers to leave.
type sizeWaiter struct {
	isOver func() bool
	over   chan struct{}
}

func (e *engine) publishSize(n int) {
	if old := e.size.Swap(&sizeNote{n, make(chan struct{})}); old != nil {
		close(old.changed)
	}
}

func (e *engine) setSize(n int) {
	mustBeSize(n, e.roster.Floor(n))
	buildsHere := e.factory.turn != nil && !e.hooks.builders.HasCurrent()
	waits := !e.hooks.poolGoroutines.HasCurrent()
	e.lock()
	if e.closed {
		e.mu.Unlock()
		return
	}
	e.resizeLocked(n)
	var added []*workerWrapper
	if buildsHere {
		added = e.addUpToFloorLocked()
	}
	var shrunk <-chan struct{}
	if waits {
		shrunk = e.whenLocked(func() bool { return e.roster.Seated() <= max(n, e.roster.Size()) })
	}
	e.dispatchAndUnlock()

	e.buildInTurn(&added)
	if waits {
		<-shrunk
	}
}

// resizeLocked sets the size. A shrink removes idle workers, then those that are
// not ready. If that is not enough, the first to end their jobs leave by themselves.
func (e *engine) resizeLocked(n int) {
	e.roster.Resize(n)
	e.publishSize(n)
	e.updateSlowPathLocked() // first, so that a worker which this misses comes to the lock
	e.dismissIdleLocked(e.roster.Surplus())
	e.roster.DismissStarting()
	for i := len(e.workers) - 1; i >= 0 && e.roster.Surplus() > 0; i-- {
		w := e.workers[i]
		if w.member.Phase() == roster.Serving && w.current.Load() == readying && w.recallLocked() {
			e.roster.Dismiss(w.member)
		}
	}
	e.applyRosterChangesLocked()
	e.wakeSizeWaitersLocked()
}

// whenLocked returns a channel that is closed once isOver, which is asked under the lock
// whenever the size changes or a worker goes.
func (e *engine) whenLocked(isOver func() bool) <-chan struct{} {
	over := make(chan struct{})
	e.sizing.waiters = append(e.sizing.waiters, sizeWaiter{isOver, over})
	e.wakeSizeWaitersLocked()
	return over
}

func (e *engine) wakeSizeWaitersLocked() {
	e.sizing.waiters = slices.DeleteFunc(e.sizing.waiters, func(s sizeWaiter) bool {
		if !s.isOver() {
			return false
		}
		close(s.over)
		return true
	})
}

// buildFirstWorkers fills a new pool, or closes its workers and returns the first
// error from a constructor.
func (e *engine) buildFirstWorkers() error {
	e.lock()
	added := e.addUpToFloorLocked()
	n := len(added)
	firstBuild := make(chan error, n)
	for _, w := range added {
		w.attempt.firstBuild = firstBuild
	}
	e.mu.Unlock()

	e.buildInTurn(&added)
	for range n {
		if err := <-firstBuild; err != nil {
			e.lock() // the pool is closed already, which ends the contexts of the other constructors
			emptied := e.whenLocked(func() bool { return e.roster.Seated() == 0 })
			e.mu.Unlock()
			<-emptied
			return err
		}
	}
	return nil
}

// addUpToFloorLocked adds the workers that are missing, for buildInTurn.
func (e *engine) addUpToFloorLocked() (added []*workerWrapper) {
	for m := e.roster.Add(0); m != nil; m = e.roster.Add(0) {
		added = append(added, e.addWorkerLocked(m))
	}
	return added
}

// buildInTurn starts the goroutines of workers just added, after running a classic
// constructor for each here. The lock guards unbuilt.
func (e *engine) buildInTurn(unbuilt *[]*workerWrapper) {
	if len(*unbuilt) == 0 {
		return
	}
	defer func() { // even if a constructor calls runtime.Goexit
		e.lock()
		defer e.mu.Unlock()
		startAllLocked(unbuilt)
	}()
	if e.factory.turn == nil {
		return
	}
	e.hooks.poolGoroutines.Run(func() {
		e.hooks.builders.Run(func() {
			for e.buildNext(unbuilt) {
			}
		})
	})
}

func (e *engine) buildNext(unbuilt *[]*workerWrapper) (more bool) {
	e.lock()
	if len(*unbuilt) == 0 {
		e.mu.Unlock()
		return false
	}
	w := (*unbuilt)[0]
	*unbuilt = (*unbuilt)[1:]
	w.attempt.unbuilt = unbuilt
	e.mu.Unlock()

	defer func() {
		e.lock()
		defer e.dispatchAndUnlock()
		w.attempt.unbuilt = nil
		if w.failure != nil && w.attempt.firstBuild != nil { // New has failed, so build no more
			tell(&w.attempt.firstBuild, w.failure)
			e.closeLocked()
		}
		go w.run()
	}()
	w.build()
	return true
}

func startAllLocked(unbuilt *[]*workerWrapper) {
	for _, w := range *unbuilt {
		go w.run()
	}
	*unbuilt = nil
}

// reconcileLocked starts the workers that are missing, and applies the roster's changes.
func (e *engine) reconcileLocked() {
	e.applyRosterChangesLocked()
	if !e.closed || e.backlog.Runnable() {
		e.startWorkersLocked(0)
	}
}

func (e *engine) applyRosterChangesLocked() {
	for changed := e.roster.Changed(); changed != nil; changed = e.roster.Changed() {
		for _, m := range changed {
			if m.Slot != noSlot {
				e.workers[m.Slot].followRosterLocked()
			}
		}
	}
}

// followRosterLocked brings a worker into line with what the roster has made of it.
func (w *workerWrapper) followRosterLocked() {
	e, m := w.engine, w.member
	if m.Dismissed() && w.recallLocked() && m.Phase() == roster.Serving {
		e.roster.Replace(m) // it has no job to finish, and Ready may be waiting for its context
	}
	if m.Dismissed() && m.Phase() != roster.Serving { // nor has one that is starting
		w.cancel()
	}
	if w.attempt != nil && m.Phase() >= roster.Leaving {
		tell(&w.attempt.renewal, errDismissed)
	}
	if m.Phase() == roster.WrittenOff {
		w.writeOffLocked()
	}
	if w.standingBy {
		w.standingBy = false
		w.send(w.nextStepLocked())
	}
}

// startWorkersLocked starts the workers that the roster wants, for so many waiting jobs.
func (e *engine) startWorkersLocked(demand int) {
	for m := e.roster.Add(demand); m != nil; m = e.roster.Add(demand) {
		w := e.startWorkerLocked(m)
		if e.factory.isFunc() {
			w.send(w.nextStepLocked())
			if demand > 0 { // ask again, since under a budget it is a guess
				demand = e.backlog.Demand()
			}
		}
	}
}

// startWorkerLocked starts the goroutine of a new member. A function needs no
// building, so its worker is ready at once, and the caller holds it.
func (e *engine) startWorkerLocked(m *roster.Member) *workerWrapper {
	w := e.addWorkerLocked(m)
	if e.factory.isFunc() {
		w.adoptLocked(builtWorker{typed: e.factory.shared})
		e.roster.Ready(m)
	}
	go w.run()
	return w
}

func (e *engine) addWorkerLocked(m *roster.Member) *workerWrapper {
	w := &workerWrapper{engine: e}
	w.request = workRequest{jobChan: make(chan step, 2), retChan: make(chan result), worker: w}
	w.owner = jobctx.Owner{Table: e.contexts, Worker: w}
	w.member, w.inSpare.Value = m, w
	w.ctx, w.cancel = context.Background(), func() {}
	if !e.factory.isFunc() {
		w.attempt = new(attempt)
		if !e.factory.classic {
			w.ctx = context.WithValue(w.ctx, retireKey{}, w)
		}
		w.ctx, w.cancel = context.WithCancel(w.ctx)
	}
	m.Slot = len(e.workers)
	e.workers = append(e.workers, w)
	e.startReaperLocked()
	return w
}

// removeWorker frees the seat of a worker that is closed.
func (e *engine) removeWorker(w *workerWrapper) {
	e.lock()
	defer e.dispatchAndUnlock()
	w.unwatchLocked()
	e.roster.Remove(w.member)
	e.unlistLocked(w)
	e.reconcileLocked()
	e.releaseHeldJobsLocked(0)
	// A stopped timer, a job's context or a stale offer may keep w reachable for a while.
	w.typed, w.hooks, w.readier, w.failure, w.lender = nil, nil, nil, nil, nil
}

const noSlot = -1

// unlistLocked removes w from the pool's workers, and sets the slot that this frees to nil.
func (e *engine) unlistLocked(w *workerWrapper) {
	e.counts[Succeeded].Add(w.succeeded.Swap(0))
	slot, last := w.member.Slot, len(e.workers)-1
	if slot == noSlot { // it was written off
		return
	}
	e.workers[slot] = e.workers[last]
	e.workers[slot].member.Slot = slot
	e.workers[last], w.member.Slot = nil, noSlot
	e.workers = e.workers[:last]
	if last > maxOffers && last < cap(e.workers)/4 {
		e.workers = slices.Clone(e.workers)
	}
	w.inSpare.Remove()
	e.wakeSizeWaitersLocked()
}

// dismissIdleLocked sends away up to n workers that have no job. The warmest is the last to go.
func (e *engine) dismissIdleLocked(n int) {
	if n <= 0 {
		return
	}
	warmest := e.takeRunnerLocked()
	if warmest == nil {
		warmest = e.takeIdleLocked()
	}
	for ; n > 0 && warmest != nil; n-- {
		w := e.takeIdleLocked()
		if w == nil {
			w, warmest = warmest, nil
		}
		w.leaveLocked(e.roster.Leave)
		w.send(step{action: leave})
	}
	if warmest != nil {
		warmest.send(warmest.nextStepLocked())
	}
}

// sweepEvery is how often a pool of functions gives back the goroutines of a burst.
const sweepEvery = time.Minute

func (e *engine) startReaperLocked() {
	if e.sizing.reaper != nil || e.closed || !e.roster.MayBeUnneeded() {
		return
	}
	period := sweepEvery
	if e.idle != nil {
		period = e.cfg.idleTimeout
		e.idle.lowest.Store(e.idle.value.Load())
	}
	e.sizing.reaper = time.AfterFunc(period, e.reap)
}

// reap retires as many workers as were idle throughout the period. A goroutine
// is so cheap to start again that without WithIdleTimeout nobody keeps count.
func (e *engine) reap() {
	e.lock()
	defer e.dispatchAndUnlock()
	idle := math.MaxInt
	if e.idle != nil {
		idle = int(e.idle.lowest.Load())
	}
	e.dismissIdleLocked(e.roster.Unneeded(idle))
	e.sizing.reaper = nil
	e.startReaperLocked()
}
