package tunny

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/goroutine"
	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
)

// This file keeps jobs that wait for their own pool from hanging it. Work that is offered with
// a running job's context is that job's child. On a pool of functions, a job lends its place to
// the children that it waits for, and a guest worker runs them there one at a time. A worker
// with state cannot be lent, so there the wait that would complete a deadlock fails.

const (
	// stuckAfter is how long every place must wait before waits on other goroutines lend too.
	stuckAfter = time.Second
	// deadlockAfter is how long work may wait, with no job ending, before that is reported.
	deadlockAfter = time.Minute
)

var errHang = fmt.Errorf("work that comes from the pool's own jobs has waited for a minute in which no job ended: %w", ErrDeadlock)

// nested is the engine's record of waits. Its lock guards all of this file's types.
type nested struct {
	waits  list.List[*wait]
	own    list.List[*wait]   // those on their parents' own goroutines, in order
	hungry list.List[*family] // those that may be waiting for a child that has not started

	lendsToAll bool          // the pool has been stuck
	reported   bool          // a hang, since a job last ended
	lastEnded  time.Duration // when a job last did, while anything waited
	lastWaiter time.Duration // when a job last began to wait
}

// A wait is a goroutine that waits for work which comes from one of the pool's jobs.
type wait struct {
	job   *job // what it waits for is one of these two
	batch *batch

	origin    *jobctx.Context // of the job that the work comes from; nil if it cannot lend
	goroutine goroutine.ID    // 0 inside an inline job

	family *family // nil unless that job, or an ancestor, is running
	since  time.Duration
	failed chan struct{} // closed on a deadlock; only if it is for a future

	inWaits, inOwn, inFamily list.Node[*wait]
}

// A family is a running job that has waited for children.
type family struct {
	parent   *job
	ctx      *jobctx.Context
	waits    list.List[*wait] // one on the parent's own goroutine comes first
	guest    *workerWrapper   // nil unless the parent's place is lent
	ended    bool             // the parent's worker is parked until the place is given back
	inHungry list.Node[*family]
}

// isChild reports whether a result of jobctx.Inherit comes from one of the pool's running jobs.
func (e *engine) isChild(ctx context.Context) bool {
	parent, _ := jobctx.Origin(ctx).Ancestor(e.contexts)
	return parent != nil
}

// descends is isChild for a job that may have returned.
func (e *engine) descends(ctx context.Context) bool {
	_, descends := jobctx.Origin(ctx).Ancestor(e.contexts)
	return descends
}

// newWait returns a wait on this goroutine for work from origin, or nil if that does not
// come from the pool's jobs.
func (e *engine) newWait(origin *jobctx.Context) *wait {
	parent, descends := origin.Ancestor(e.contexts)
	if !descends {
		return nil
	}
	w := &wait{origin: origin}
	if parent != nil && (!e.cfg.inline || !isInsideInline(parent, origin)) {
		w.goroutine = goroutine.Current()
	}
	return w
}

// isInsideInline reports whether parent's job runs inline on this goroutine. Such a job cannot
// afford to note its goroutine, so look on the stack for one more than the jobs since parent's.
func isInsideInline(parent, origin *jobctx.Context) bool {
	runInline := runtime.FuncForPC(reflect.ValueOf((*caller).runInline).Pointer())
	return goroutine.Inside(runInline.Name(), origin.RunningSince(parent)+1)
}

// waitingChild returns a job that w waits for and that has not started, or nil.
func (w *wait) waitingChild() *backlog.Entry[*job] {
	switch {
	case w.batch != nil:
		return w.batch.entries.FirstWaiting()
	case w.job.entry.Waiting():
		return &w.job.entry
	}
	return nil
}

func (w *wait) unfinished() bool {
	if w.batch != nil {
		return !w.batch.entries.Empty()
	}
	return w.job.state.Load() != settled
}

func (e *engine) beginWait(w *wait) {
	e.lock()
	defer e.dispatchAndUnlock()
	e.beginWaitLocked(w)
}

// beginWaitLocked records w, which may be nil, until endWaitLocked.
func (e *engine) beginWaitLocked(w *wait) {
	if w == nil {
		return
	}
	n := &e.nested
	w.since = e.nowLocked()
	w.inWaits.Value, w.inOwn.Value, w.inFamily.Value = w, w, w
	n.waits.PushBack(&w.inWaits)
	if n.waits.Len() == 1 {
		e.hasWaits.Store(true)
	}
	e.wakeWatchdogLocked(w.since + deadlockAfter)

	w.family = e.familyLocked(w.origin)
	f := w.family
	if f == nil {
		return
	}
	if f.waits.Len() == 0 {
		n.lastWaiter = w.since
	}
	if w.batch != nil {
		w.batch.awaitedBy = f
	}
	if f.parent.inline && w.goroutine == 0 || !f.parent.inline && w.goroutine == f.parent.worker.goroutine {
		n.own.PushBack(&w.inOwn)
		f.waits.PushFront(&w.inFamily)
	} else {
		f.waits.PushBack(&w.inFamily)
		e.wakeWatchdogLocked(w.since + stuckAfter)
	}
	n.markHungry(f)
}

// familyLocked returns the family of the nearest running job that origin comes from, or nil.
func (e *engine) familyLocked(origin *jobctx.Context) *family {
	parent, _ := origin.Ancestor(e.contexts)
	if parent == nil {
		return nil
	}
	// If this succeeds, the job's worker comes to the lock before it takes another.
	worker, ok := parent.Adopt().(*workerWrapper)
	if !ok {
		return e.familyLocked(origin)
	}
	if worker.family == nil {
		worker.family = &family{parent: worker.job(), ctx: parent}
		worker.family.inHungry.Value = worker.family
	}
	return worker.family
}

func (e *engine) endWait(w *wait) {
	e.lock()
	defer e.mu.Unlock()
	e.endWaitLocked(w)
}

func (e *engine) endWaitLocked(w *wait) {
	if w == nil {
		return
	}
	w.inWaits.Remove()
	w.leaveFamily()
	if e.nested.waits.Len() == 0 {
		e.hasWaits.Store(false)
	}
}

func (w *wait) leaveFamily() {
	w.inOwn.Remove()
	w.inFamily.Remove()
	w.family = nil
}

// watchUntilStartLocked has the watchdog look after a job that comes from the pool's own jobs,
// and that someone waits for in a way that lends nothing: on Future.Done, or for room.
func (e *engine) watchUntilStartLocked(j *job) {
	if j.entry.Waiting() && j.watched == nil {
		j.watched = &wait{job: j}
		e.beginWaitLocked(j.watched)
	}
}

func (e *engine) watchUntilStart(j *job) {
	e.lock()
	defer e.mu.Unlock()
	e.watchUntilStartLocked(j)
}

func (e *engine) unwatchJobLocked(j *job) {
	if j.watched != nil {
		e.endWaitLocked(j.watched)
		j.watched = nil
	}
}

func (n *nested) markHungry(f *family) {
	if !f.inHungry.Listed() && f.waits.Len() > 0 {
		n.hungry.PushBack(&f.inHungry)
	}
}

// lendsFor reports whether w's parent lends its place while w lasts. A wait on another
// goroutine does not show that the parent is idle.
func (e *engine) lendsFor(w *wait) bool {
	if w.family == nil || !e.factory.isFunc() {
		return false
	}
	return w.inOwn.Listed() || e.nested.lendsToAll && !w.family.parent.hasLimit()
}

// serveWaitsLocked lends the places that can be lent, or fails a wait that can never end.
func (e *engine) serveWaitsLocked() {
	if !e.factory.isFunc() {
		for w := e.deadlockedWaitLocked(); w != nil; w = e.deadlockedWaitLocked() {
			e.failWaitLocked(w)
		}
		return
	}
	starts := e.starts
	for node := range e.nested.hungry.All() {
		f := node.Value
		if f.guest != nil {
			node.Remove() // until the place is given back
		} else if child := e.lendLocked(f); child != nil {
			f.guest = e.startWorkerLocked(e.roster.AddGuest())
			f.guest.lender = f
			f.guest.send(f.guest.assignLocked(child))
		}
	}
	if e.cfg.budget > 0 && e.starts != starts { // the job behind such a child may now be next, and fit
		e.dispatchLocked()
	}
}

// lendLocked starts a child in its parent's place, or returns nil.
func (e *engine) lendLocked(f *family) *job {
	for node := range f.waits.All() {
		if !e.lendsFor(node.Value) || !f.ctx.HasChildren() {
			break
		}
		if child := node.Value.waitingChild(); child != nil {
			// If it has to wait for its Limit or the budget, f stays hungry.
			return jobOf(e.backlog.StartInPlaceOf(child, &f.parent.entry))
		}
	}
	if e.cfg.budget == 0 || f.firstUnserved() == nil { // else see awaitedChildren
		f.inHungry.Remove()
	}
	return nil
}

func jobOf(entry *backlog.Entry[*job]) *job {
	if entry == nil {
		return nil
	}
	return entry.Value
}

// nextChildLocked is nextStepLocked for a guest.
func (w *workerWrapper) nextChildLocked() step {
	if w.reusable() && !w.member.Dismissed() {
		if child := w.engine.lendLocked(w.lender); child != nil {
			return w.assignLocked(child)
		}
	}
	w.leaveLocked(w.engine.roster.Leave)
	return step{action: leave}
}

// giveBackLocked gives back the place of a guest that is leaving, or was written off.
func (w *workerWrapper) giveBackLocked() {
	f := w.lender
	if f == nil || f.guest != w {
		return
	}
	f.guest = nil
	w.engine.nested.markHungry(f)
	if f.ended {
		f.parent.worker.send(f.parent.worker.nextStepLocked())
	}
}

// noteEndLocked follows the end of the worker's job. Its family lasts while its place is lent.
func (w *workerWrapper) noteEndLocked() {
	n, f := &w.engine.nested, w.family
	n.lastEnded = w.engine.nowLocked()
	if n.reported {
		n.reported = false
		w.engine.wakeWatchdogLocked(n.lastEnded + deadlockAfter)
	}
	if f == nil {
		return
	}
	for node := range f.waits.All() {
		node.Value.leaveFamily()
	}
	f.inHungry.Remove()
	f.ended = true
	if f.guest == nil {
		w.family = nil
	}
}

// startAwaitedChildLocked starts a child that a worker with state waits for, or returns nil.
func (e *engine) startAwaitedChildLocked() *job {
	for node := range e.nested.hungry.All() {
		w := node.Value.firstUnserved()
		if w == nil {
			node.Remove()
		} else if child := e.backlog.StartEarly(w.waitingChild()); child != nil {
			return child.Value
		}
	}
	return nil
}

// awaitedChildren yields children that have not started, for the budget to let pass.
func (n *nested) awaitedChildren(yield func(*backlog.Entry[*job]) bool) {
	for node := range n.hungry.All() {
		if w := node.Value.firstUnserved(); w != nil && !yield(w.waitingChild()) {
			return
		}
	}
}

// firstUnserved returns a wait for a child that has not started, or nil.
func (f *family) firstUnserved() *wait {
	for node := range f.waits.All() {
		if node.Value.waitingChild() != nil {
			return node.Value
		}
	}
	return nil
}

// deadlockedWaitLocked returns the latest wait for a child that has not started, if every
// worker waits on its own goroutine. Otherwise it returns nil.
func (e *engine) deadlockedWaitLocked() *wait {
	if e.nested.own.Len() < max(1, e.roster.Size()) {
		return nil
	}
	blocked := 0
	for _, w := range e.workers {
		if w.job() == nil {
			continue
		}
		if w.family == nil || w.family.waits.Len() == 0 {
			return nil
		}
		if first := w.family.waits.Front().Value; !first.inOwn.Listed() || !first.unfinished() {
			return nil
		}
		blocked++
	}
	for node := e.nested.own.Back(); node != nil && blocked >= e.roster.Size(); node = node.Prev() {
		if node.Value.waitingChild() != nil {
			return node.Value
		}
	}
	return nil
}

func (e *engine) failWaitLocked(w *wait) {
	switch {
	case w.batch != nil:
		w.batch.stopLocked(ErrDeadlock)
	case w.failed != nil: // giving up on a future does not affect its job
		e.endWaitLocked(w)
		close(w.failed)
	default:
		e.cancelLocked(w.job, rejected(ErrDeadlock))
	}
}

// checkWaitsLocked is the watchdog's look at the waits.
func (e *engine) checkWaitsLocked() {
	n, now := &e.nested, e.nowLocked()
	oldest, wantsLoan := never, false
	for node := range n.waits.All() {
		w := node.Value
		if w.waitingChild() != nil {
			oldest = min(oldest, w.since)
		}
		if w.family != nil && e.factory.isFunc() && !e.lendsFor(w) && !w.family.parent.hasLimit() {
			wantsLoan = true
		}
	}
	if wantsLoan {
		e.checkStuckLocked(oldest != never)
	}
	if n.waits.Len() == 0 || n.reported {
		return
	}
	if due := max(min(oldest, now), n.lastEnded) + deadlockAfter; now < due {
		e.wakeWatchdogLocked(due)
		return
	}
	n.reported = true
	e.hooks.reportLater(errHang)
}

// checkStuckLocked lets all waits lend, once every place has waited with no job ending.
func (e *engine) checkStuckLocked(childWaits bool) {
	n, now := &e.nested, e.nowLocked()
	if due := max(n.lastEnded, n.lastWaiter) + stuckAfter; now < due {
		e.wakeWatchdogLocked(due)
		return
	}
	stuck := childWaits
	for _, w := range e.workers {
		// A place that is lent is judged by its guest.
		if f := w.family; w.job() != nil && (f == nil || f.guest == nil && f.waits.Len() == 0) {
			stuck = false
		}
	}
	if !stuck {
		e.wakeWatchdogLocked(now + stuckAfter)
		return
	}
	n.lendsToAll = true
	for node := range n.waits.All() {
		if f := node.Value.family; f != nil {
			n.markHungry(f)
		}
	}
}
