package tunny

import (
	"fmt"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/roster"
)

// This file accounts for the workers that jobs cost.

// rebuilds is guarded by the engine's lock.
type rebuilds struct {
	buildTime time.Duration // of the latest worker
	held      list.List[*heldJob]

	// These are for the workers that callers' cancels have cost in the present period.
	periodEnds time.Duration
	count      int
	reported   bool
}

// replacesWhenCutShort reports whether a job that fails after it was abandoned costs its
// worker. A reply to it may still be on its way, and the next caller would get that.
func (e *engine) replacesWhenCutShort() bool {
	return !e.factory.isFunc() && !e.factory.classic && !e.cfg.reuseAfterCancel
}

// rebuildTimeLocked returns the worker time that it would cost to cut a job short.
func (e *engine) rebuildTimeLocked() time.Duration {
	if !e.replacesWhenCutShort() {
		return 0
	}
	return e.rebuilds.buildTime
}

func (w *workerWrapper) noteCutShort(j *job) {
	if w.engine.replacesWhenCutShort() {
		w.broken, j.cutShort = true, true
		w.engine.countRebuild(j)
	}
}

// countRebuild reports, once, that cancels have a fifth of the workers' time spent on rebuilding.
func (e *engine) countRebuild(j *job) {
	const leastCount, leastPeriod = 4, 10 * time.Second // so that no accident passes for a trend
	e.lock()
	defer e.mu.Unlock()
	r, c := &e.rebuilds, j.cancellation
	if r.reported || c != nil && c.result.source != fromCaller && !c.result.isJobFault() { // the pool itself gave it up
		return
	}
	if e.roster.Size() == 0 { // so nothing is rebuilt
		return
	}
	period := max(leastPeriod, 10*r.buildTime)
	if now := e.nowLocked(); now >= r.periodEnds {
		r.periodEnds, r.count = now+period, 0
	}
	r.count++
	lost := float64(r.count) * float64(r.buildTime)
	if r.count < leastCount || lost < float64(period)*float64(e.roster.Size())/5 {
		return
	}
	r.reported = true
	e.hooks.reportLater(fmt.Errorf("tunny: a fifth of the workers' time goes into rebuilding them, at %v each, after jobs "+
		"that were cancelled or timed out: give jobs more time, let them finish by using context.WithoutCancel, "+
		"or add WithReuseAfterCancel if a worker is sound after a cancel", r.buildTime))
}

// A heldJob cost its worker, and keeps its place in its lane until another is built or has had
// time to be. Otherwise a key whose callers hang up would cost one worker after another,
// whatever its Limit.
type heldJob struct {
	job   *job
	timer *time.Timer
	node  list.Node[*heldJob]
}

// holdUntilRebuiltLocked reports whether the release of j's place is put off.
func (w *workerWrapper) holdUntilRebuiltLocked(j *job) bool {
	e := w.engine
	if !w.broken || j.entry.Lane == nil || e.rebuilds.buildTime == 0 {
		return false
	}
	e.backlog.ReleaseBudget(&j.entry)
	h := &heldJob{job: j}
	h.node.Value, j.pinned = h, true
	e.rebuilds.held.PushBack(&h.node)
	h.timer = time.AfterFunc(e.rebuilds.buildTime, func() {
		e.lock()
		defer e.dispatchAndUnlock()
		e.releaseHeldJobLocked(h)
	})
	return true
}

func (e *engine) releaseHeldJobLocked(h *heldJob) {
	if h.node.Listed() {
		h.node.Remove()
		h.timer.Stop()
		e.backlog.Release(&h.job.entry)
	}
}

// releaseHeldJobsLocked releases one for each worker that has been built, and any for which
// none is on its way.
func (e *engine) releaseHeldJobsLocked(built int) {
	held := &e.rebuilds.held
	coming := e.roster.Count(roster.Starting) + e.roster.Count(roster.Leaving)
	for ; held.Len() > 0 && (built > 0 || held.Len() > coming); built-- {
		e.releaseHeldJobLocked(held.Front().Value)
	}
}
