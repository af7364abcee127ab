package tunny

import (
	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/roster"
)

// This file is how a holder of the pool's lock gets hold of an idle worker, and wakes
// it. A bell is a nil on its jobChan, which has its goroutine come to the lock.

// waking is what the pool knows of its idle workers, besides reqChan. Its lock guards it.
type waking[In, Out any] struct {
	scout      *workerWrapper[In, Out]            // was idle, and is on its way to the backlog
	lastRested *workerWrapper[In, Out]            // a hint: claiming its offer in place saves two uses of reqChan
	spare      list.List[*workerWrapper[In, Out]] // whose offers did not fit in reqChan
	noOffers   bool                               // none was found under the present alerts, and none was made under the lock since
}

// sendScoutLocked has a free worker go to the backlog, or else hires for it.
func (p *PoolOf[In, Out]) sendScoutLocked() {
	if p.scout = p.takeFreeWorkerLocked(); p.scout != nil {
		p.scout.ringLocked()
	} else if p.roster.Vacant() > 0 && p.recipe.shared == nil {
		p.hireLocked(p.backlog.Demand())
		p.updateAlertsLocked() // Demand may have found that a streak took the last job
	}
}

// wakePairLocked starts a free worker on the backlog, besides the scout that unlock
// sends. The runtime keeps the goroutine that a CPU woke last for that CPU, and lets an
// idle one steal it only after some 50 µs. A second wake frees the first to be stolen.
func (p *PoolOf[In, Out]) wakePairLocked() {
	if !p.backlog.Runnable() {
		return
	}
	if w := p.takeFreeWorkerLocked(); w != nil {
		w.assignLocked()
	}
}

// takeFreeWorkerLocked takes an idle worker, or returns nil. A function needs no
// building, so in a pool of functions a vacant seat will do.
func (p *PoolOf[In, Out]) takeFreeWorkerLocked() *workerWrapper[In, Out] {
	if w := p.takeOfferLocked(); w != nil || p.recipe.shared == nil {
		return w
	}
	if m := p.roster.Hire(1); m != nil {
		return p.startWorkerLocked(m)
	}
	return nil
}

func (p *PoolOf[In, Out]) takeOfferLocked() *workerWrapper[In, Out] {
	if p.noOffers {
		return nil
	}
	if w := p.lastRested; w != nil && w.claim(withPool) {
		return w
	}
	if req := p.receiveOffer(withPool); req != nil {
		return req.worker
	}
	for node := p.spare.Back(); node != nil; node = p.spare.Back() {
		if node.Remove(); node.Value.unlistAndClaim(withPool) {
			return node.Value
		}
	}
	// Under an alert, a worker that offers itself takes that back and comes to the lock.
	// To look again would cost each new goroutine that waits a larger stack, under the lock.
	p.noOffers = p.alerts.Load() != 0
	return nil
}

// recallScoutLocked takes back the scout, or returns nil. Its goroutine will find
// that it is not wanted, and wait for a job.
func (p *PoolOf[In, Out]) recallScoutLocked() *workerWrapper[In, Out] {
	w := p.scout
	if w != nil {
		p.scout, w.wanted = nil, false
	}
	return w
}

// listAsSpare keeps an offer for which reqChan has no room.
func (p *PoolOf[In, Out]) listAsSpare(w *workerWrapper[In, Out]) {
	p.mu.Lock()
	defer p.unlock()
	if w.member.Phase() == roster.Serving { // it may have been claimed, and have left, by now
		p.spare.PushBack(&w.inSpare)
		p.noOffers = false
	}
}

// assignLocked dispatches a worker that the caller holds and whose goroutine is parked.
func (w *workerWrapper[In, Out]) assignLocked() {
	if next := w.dispatchLocked(); next != awaitJob {
		w.signal(next)
	}
}

// signal sends a parked worker, which the caller holds, to its next step.
func (w *workerWrapper[In, Out]) signal(next step) {
	w.job.step = next
	w.request.jobChan <- &w.job
}

// ringLocked has a parked worker, which the caller holds, dispatch itself. Unlike
// assignLocked, it ties no job to a goroutine that may be slow to get a CPU.
func (w *workerWrapper[In, Out]) ringLocked() {
	if w.wanted = true; !w.rung {
		w.rung = true
		w.request.jobChan <- nil
	}
}

func (w *workerWrapper[In, Out]) answerBell() step {
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	if w.rung = false; !w.wanted {
		return awaitJob
	}
	if w.wanted = false; p.scout == w {
		p.scout = nil
	}
	return w.dispatchLocked()
}

// summonLocked keeps the worker from another job until it has been to the lock,
// and has it come now if it is idle. It returns what the worker was doing.
func (w *workerWrapper[In, Out]) summonLocked() activity {
	was := w.state.change(summoned, 0, withPool)
	if w.pool.idle.took(was == offered) {
		w.ringLocked()
	}
	return was
}
