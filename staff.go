package tunny

import "context"

// floorLocked returns the number of workers kept even when there is no work.
func (p *PoolOf[In, Out]) floorLocked() int {
	if p.onDemand {
		return min(p.cfg.keep, p.size)
	}
	return p.size
}

func (p *PoolOf[In, Out]) stayingLocked() int { return len(p.workers) - p.census[leaving] }

func (p *PoolOf[In, Out]) surplusLocked() int { return p.stayingLocked() - p.size }

func (p *PoolOf[In, Out]) addUpToFloorLocked() []*workerWrapper[In, Out] {
	added := make([]*workerWrapper[In, Out], max(0, p.floorLocked()-len(p.workers)))
	for i := range added {
		added[i] = p.addWorkerLocked(nil)
	}
	return added
}

// mayLackWorkersLocked spares most jobs the cost of hireLocked.
func (p *PoolOf[In, Out]) mayLackWorkersLocked() bool {
	return p.onDemand && (p.recipe.shared == nil || p.census[woken] <= p.line.Len()) && p.hasWorkLocked()
}

// hireLocked starts the workers that are wanted and missing.
func (p *PoolOf[In, Out]) hireLocked() {
	for range p.shortfallLocked() {
		go p.addWorkerLocked(nil).run()
	}
}

// shortfallLocked returns the number of workers to add. One that is leaving
// keeps its slot until it is closed, so live workers never exceed the size.
func (p *PoolOf[In, Out]) shortfallLocked() int {
	free := p.size - len(p.workers)
	if free <= 0 || !p.onDemand {
		return free
	}
	return max(p.floorLocked()-len(p.workers), p.unmetDemandLocked(free))
}

// unmetDemandLocked returns how many more workers, up to most, the jobs that
// wait could use.
func (p *PoolOf[In, Out]) unmetDemandLocked(most int) int {
	available := p.idleLocked() + p.census[building] + p.census[warming] + p.census[woken]
	if p.cfg.idleTimeout > 0 { // then a worker is dear enough to wait out an observer
		available += p.census[returning]
	}
	if p.recipe.shared != nil { // one for each call; for other work, each can start the next
		most = min(most, p.line.Len()+1-p.census[woken])
	}
	waiting := p.line.Len() + p.queue.jobs.Len() + p.queue.blocked.Len() + p.unstartedItemsLocked(available+most)
	return min(waiting-available, most)
}

// addWorkerLocked gives a new wrapper a slot: its predecessor's, if it has one.
// The caller starts its goroutine.
func (p *PoolOf[In, Out]) addWorkerLocked(predecessor *workerWrapper[In, Out]) *workerWrapper[In, Out] {
	w := &workerWrapper[In, Out]{pool: p}
	w.request = workRequest[In, Out]{slot: &w.job, jobChan: make(chan *job[In, Out], 1), retChan: make(replyChan[Out]), worker: w}
	w.index, w.maxJobs, w.attempt = int32(len(p.workers)), uint64(p.cfg.maxJobs), &attempt{maxAge: p.cfg.maxAge}
	if predecessor == nil {
		w.stagger(len(p.workers))
	} else if predecessor.failed() {
		w.backoff = min(max(2*predecessor.backoff, firstBackoff), maxBackoff)
	}
	w.ctx, w.cancel = context.Background(), doNothing
	if p.recipe.ctor != nil && !p.recipe.classic || w.backoff > 0 { // otherwise nothing needs it to end
		w.ctx, w.cancel = context.WithCancel(w.ctx)
	}
	p.workers = append(p.workers, w)
	p.census[building]++
	if p.recipe.shared != nil {
		w.adoptLocked(p.recipe.shared)
	}
	if p.cfg.idleTimeout > 0 {
		p.startReaperLocked()
	}
	return w
}

// vacate removes a closed worker, and starts its replacement if one is wanted.
func (p *PoolOf[In, Out]) vacate(w *workerWrapper[In, Out]) {
	p.mu.Lock()
	defer p.unlock()
	last := len(p.workers) - 1
	p.workers[w.index] = p.workers[last]
	p.workers[w.index].index = w.index
	p.workers[last] = nil
	p.workers = p.workers[:last]
	p.census[leaving]--
	if w.worker != nil {
		p.built--
	}
	w.worker = nil // a stopped timer may keep w reachable for a while
	p.endShrinksLocked()

	if p.closed && !p.hasWorkLocked() {
		return
	}
	// A failed slot is refilled even without demand, to carry its backoff.
	if p.shortfallLocked() > 0 || w.failed() && len(p.workers) < p.size {
		go p.addWorkerLocked(w).run()
	}
}

// dismissSurplusLocked removes idle workers, then those that are not ready. If
// that is not enough, the first to end their jobs leave by themselves.
func (p *PoolOf[In, Out]) dismissSurplusLocked() {
	p.dismissIdleLocked(p.surplusLocked())
	for _, unready := range [...]phase{building, warming, readying} {
		for i := len(p.workers) - 1; p.census[unready] > 0 && p.surplusLocked() > 0; i-- {
			if w := p.workers[i]; w.phase == unready {
				p.dismissLocked(w)
			}
		}
	}
}

// dismissIdleLocked removes up to n idle workers.
func (p *PoolOf[In, Out]) dismissIdleLocked(n int) {
	for range n {
		req := p.takeOfferLocked()
		if req == nil {
			return
		}
		p.wakeLocked(req.worker)
		p.setPhaseLocked(req.worker, leaving)
	}
}

// dismissLocked removes a worker that is neither idle nor running a job.
func (p *PoolOf[In, Out]) dismissLocked(w *workerWrapper[In, Out]) {
	p.setPhaseLocked(w, leaving)
	p.afterUnlockLocked(nil, w.cancel)
}

func doNothing() {}
