package tunny

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny/internal/roster"
)

// This file does what the roster decides.

// sweepEvery is how often a pool of functions gives back the goroutines of a burst.
const sweepEvery = time.Minute

// staffing is the pool's side of the roster. The pool's lock guards it.
type staffing struct {
	built     int // of the pool's workers
	shrinks   []shrink
	reaper    *time.Timer  // nil unless there are more workers than are kept
	buildTime atomic.Int64 // of the latest worker

	renewed     chan<- error // of the renewal under way
	renewalTurn *semaphore.Weighted
}

// staffLocked starts the workers that are missing, and passes on the roster's notices.
func (p *PoolOf[In, Out]) staffLocked() {
	p.takeNoticesLocked()
	if !p.closed || p.backlog.Runnable() {
		p.hireLocked(0)
	}
	if p.roster.Renewing() {
		p.advanceRenewalLocked()
		p.takeNoticesLocked()
	}
}

func (p *PoolOf[In, Out]) takeNoticesLocked() {
	for m := p.roster.Notice(); m != nil; m = p.roster.Notice() {
		if m.Slot != noSlot {
			p.workers[m.Slot].obeyRosterLocked()
		}
	}
}

// obeyRosterLocked brings a worker into line with what the roster has made of it.
func (w *workerWrapper[In, Out]) obeyRosterLocked() {
	p, m := w.pool, w.member
	if m.Dismissed() && w.summonLocked() == readying && m.Phase() == roster.Serving {
		p.roster.Replace(m) // it has no job to finish, and Ready may be waiting for its context
	}
	if m.Dismissed() && m.Phase() != roster.Serving { // nor has one that is starting
		w.cancel()
	}
	if m.Phase() == roster.WrittenOff {
		p.backlog.Strand(&w.ticket)
		w.unlistLocked()
	}
	if w.standingBy {
		w.standingBy = false
		w.ringLocked()
	}
}

func (p *PoolOf[In, Out]) hireLocked(demand int) {
	for m := p.roster.Hire(demand); m != nil; m = p.roster.Hire(demand) {
		if w := p.startWorkerLocked(m); p.recipe.shared != nil {
			w.assignLocked()
		}
	}
}

// startWorkerLocked starts the goroutine of a new member. A function needs no
// building, so its worker is ready at once, and the caller holds it.
func (p *PoolOf[In, Out]) startWorkerLocked(m *roster.Member) *workerWrapper[In, Out] {
	w := p.addWorkerLocked(m)
	if p.recipe.shared != nil {
		w.adoptLocked(p.recipe.shared)
		p.roster.Ready(m)
	}
	go w.run()
	return w
}

func (p *PoolOf[In, Out]) addWorkerLocked(m *roster.Member) *workerWrapper[In, Out] {
	w := &workerWrapper[In, Out]{pool: p}
	w.request = workRequest[In, Out]{slot: &w.job, jobChan: make(chan *job[In, Out], 2), retChan: make(replyChan[In, Out]), worker: w}
	w.member, w.inScope.Value, w.inSpare.Value, w.inSprinters.Value = m, w, w, w
	p.census.enrol(&w.state)
	w.ctx, w.cancel = context.Background(), doNothing
	if p.recipe.ctor != nil {
		if !p.recipe.classic {
			w.ctx = context.WithValue(w.ctx, retireKey{}, retiree(w))
		}
		w.ctx, w.cancel = context.WithCancel(w.ctx)
	}
	m.Slot = len(p.workers)
	p.workers = append(p.workers, w)
	p.startReaperLocked()
	return w
}

func doNothing() {}

const noSlot = -1

// unlistLocked removes w from the pool's workers, and sets the slot that this frees to nil.
func (w *workerWrapper[In, Out]) unlistLocked() {
	p, slot := w.pool, w.member.Slot
	if slot == noSlot { // it was written off
		return
	}
	p.census.remove(&w.state)
	if w.worker != nil {
		p.built--
	}
	last := len(p.workers) - 1
	p.workers[slot] = p.workers[last]
	p.workers[slot].member.Slot = slot
	p.workers[last], w.member.Slot = nil, noSlot
	if p.workers = p.workers[:last]; last > maxOffers && last < cap(p.workers)/4 {
		p.workers = slices.Clone(p.workers)
	}
	if w.inSpare.Listed() {
		w.inSpare.Remove()
	}
	p.endShrinksLocked()
}

// vacate frees the seat of a worker that is closed.
func (w *workerWrapper[In, Out]) vacate() {
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	p.roster.Remove(w.member)
	w.unlistLocked()
	if p.charges.Len() > 0 {
		p.staffLocked()
		p.endChargesLocked(0)
	}
	// A stopped timer, a hint or a stale offer may keep w reachable for a while.
	w.worker, w.process, w.readier, w.failure = nil, nil, nil, nil
}

// dismissIdleLocked sends away up to n workers that have no job. The one that queued
// jobs go to first is the last to be sent away.
func (p *PoolOf[In, Out]) dismissIdleLocked(n int) {
	if n == 0 {
		return
	}
	inUse := p.takeOfferLocked()
	for ; n > 0 && inUse != nil; n-- {
		w := p.takeOfferLocked()
		if w == nil {
			w, inUse = inUse, nil
		}
		w.leaveLocked(p.roster.Leave)
		w.signal(leave)
	}
	if inUse != nil {
		inUse.assignLocked()
	}
}

func (p *PoolOf[In, Out]) startReaperLocked() {
	if p.reaper != nil || p.closed || !p.roster.MayBeUnneeded() {
		return
	}
	period := sweepEvery
	if p.idle != nil {
		period = p.cfg.idleTimeout
		p.idle.lowest.Store(p.idle.value.Load())
	}
	p.reaper = time.AfterFunc(period, p.reap)
}

// reap retires as many workers as were idle throughout the period. A goroutine
// is so cheap to start again that without WithIdleTimeout nobody keeps count.
func (p *PoolOf[In, Out]) reap() {
	p.mu.Lock()
	defer p.unlock()
	idle := math.MaxInt
	if p.idle != nil {
		idle = int(p.idle.lowest.Load())
	}
	p.dismissIdleLocked(p.roster.Unneeded(idle))
	p.reaper = nil
	p.startReaperLocked()
}
