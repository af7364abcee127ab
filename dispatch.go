package tunny

import (
	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/list"
)

// This file is a worker's dealings with the backlog: getting a job that waits, and
// saying that it is over.

// assignment is the pool's record of a worker, guarded by its lock.
type assignment[In, Out any] struct {
	// These change only while the worker is held, so its holder reads them without the lock.
	ticket  backlog.Ticket[job[In, Out], caller[In, Out]]
	scope   *scope[In, Out]   // of the ticket's jobs, if any
	part    *mapPart[In, Out] // if they are items of a Map
	sprints bool              // see sprint.go

	charge                        *charge[In, Out] // nil unless its last job cost it its place
	wanted, rung                  bool             // its goroutine is to dispatch; a bell is in jobChan
	abandonment                   *abandonment
	inScope, inSpare, inSprinters list.Node[*workerWrapper[In, Out]]
}

// dispatchLocked finds the next step of a worker that the caller holds.
func (w *workerWrapper[In, Out]) dispatchLocked() step {
	p := w.pool
	w.leaveScopeLocked()
	if w.mustLeaveLocked() {
		w.checkInLocked()
		return leave
	}
	last := w.scope
	call, ok := p.backlog.Next(&w.ticket, &w.job)
	if w.scope = w.job.scope; w.scope != nil {
		w.scope.workers.PushBack(&w.inScope)
	}
	last.checkIdleLocked()
	if !ok {
		return w.restLocked()
	}

	w.state.set(assigned)
	if w.ticket.OfBatch() {
		w.part = w.job.owner.(*mapPart[In, Out])
		w.part.load(&w.job, w.ticket.Item)
	}
	if call == nil && w.maySprint() {
		w.sprints = true
		p.sprints.underWay.PushBack(&w.inSprinters)
	}
	if call != nil {
		if call.Caller.worker = w; p.cfg.inline {
			call.Caller.wake()
			return awaitJob
		}
	}
	return runJob
}

// restLocked offers a worker for which nothing waits.
func (w *workerWrapper[In, Out]) restLocked() step {
	offered, overflowed := w.offer()
	w.pool.lastRested, w.pool.noOffers = w, false
	if overflowed {
		w.pool.spare.PushBack(&w.inSpare)
	}
	if !offered { // it is past its age, and the job that it stayed for has gone
		w.leaveLocked(w.pool.roster.Replace)
		return leave
	}
	return awaitJob
}

// checkInLocked tells the backlog and the scope that the worker's last job is over.
func (w *workerWrapper[In, Out]) checkInLocked() {
	w.leaveScopeLocked()
	if !w.chargeRebuildLocked() {
		w.pool.backlog.Finish(&w.ticket)
	}
	w.scope.checkIdleLocked()
	w.scope = nil
}

func (w *workerWrapper[In, Out]) leaveScopeLocked() {
	if w.inScope.Listed() {
		w.inScope.Remove()
	}
	w.endSprintLocked()
	w.part, w.sprints = nil, false
}

// continueStreak gives the worker the next job of its ticket, without the lock.
func (w *workerWrapper[In, Out]) continueStreak() bool {
	if !w.ticket.Held() || w.sprints || !w.fit() || !w.undisturbed() || !w.ticket.Continue(&w.job) {
		return false
	}
	if w.part != nil {
		w.part.load(&w.job, w.ticket.Item)
	} else if w.ticket.Contested() {
		w.pool.offerRoom()
	}
	return true
}

// offerRoom follows the taking of a queued job without the lock, if the ticket is
// contested by then. A producer may have blocked just before that made room.
func (p *PoolOf[In, Out]) offerRoom() {
	p.mu.Lock()
	p.unlock() // which admits it
}

// undisturbed reports whether the pool has nothing to say to the worker.
func (w *workerWrapper[In, Out]) undisturbed() bool {
	return !w.state.isSummoned() && w.pool.alerts.Load()&alertShrinking == 0
}

// prepareToGetReady visits the lock if anyone would otherwise wait for Ready:
// a batch, a lane, a shrink or Close.
func (w *workerWrapper[In, Out]) prepareToGetReady() step {
	p := w.pool
	w.ticket.Answered()
	// Those who would wait look for this after their own change, so one of the two
	// sees the other.
	if w.state.activity() != readying { // as it is already after answer
		w.state.set(readying)
	}
	holdsUpOthers := w.scope != nil && !w.ticket.HasMore() || p.laneOf != nil && w.ticket.Held()
	if w.undisturbed() && !holdsUpOthers && p.alerts.Load()&alertClosing == 0 {
		return getReady
	}
	p.mu.Lock()
	w.checkInLocked()
	replaced := w.aged || w.member.Dismissed()
	if w.mustLeaveLocked() {
		w.cancel() // Ready follows even the last job, but must not hold up a shrink
	}
	p.unlock()
	if replaced {
		return leave
	}
	return getReady
}
