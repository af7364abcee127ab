package tunny

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// GetSize returns the limit on jobs running at once, which is 0 after Close.
func (p *PoolOf[In, Out]) GetSize() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

// SetSize changes the number of workers. At 0, jobs wait. It panics if n is
// negative, and does nothing once Close has begun.
//
// Growing runs a classic constructor before SetSize returns, and a typed one in
// the background; one that fails is reported and tried again. Shrinking removes
// idle workers first, lets running jobs end, and returns when the removed
// workers are closed.
func (p *PoolOf[In, Out]) SetSize(n int) {
	mustBeSize(n)
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return
	}
	p.size = n
	added, done := p.addUpToFloorLocked(), make(chan struct{})
	p.shrinks = append(p.shrinks, shrink{n, done})
	p.endShrinksLocked()
	p.unlock()

	p.launch(added)
	<-done
}

// shrink is a call of SetSize that waits for workers to leave.
type shrink struct {
	to   int
	done chan struct{}
}

// endShrinksLocked releases those that are complete, or overruled by a larger size.
func (p *PoolOf[In, Out]) endShrinksLocked() {
	p.shrinks = slices.DeleteFunc(p.shrinks, func(s shrink) bool {
		over := len(p.workers) <= max(s.to, p.size)
		if over {
			close(s.done)
		}
		return over
	})
}

// start fills a new pool whose workers cannot fail to be built.
func (p *PoolOf[In, Out]) start() *PoolOf[In, Out] {
	if p.cfg.keep > 0 { // otherwise they start when there is work
		p.SetSize(p.size)
	}
	return p
}

// startAndWait fills a new pool, or closes it and returns the first error from
// a constructor.
func (p *PoolOf[In, Out]) startAndWait() error {
	p.mu.Lock()
	added := p.addUpToFloorLocked()
	p.unlock()

	group, ctx := errgroup.WithContext(context.Background())
	founded := make(chan error, len(added))
	for _, w := range added {
		w.founded = founded
	}
	p.launch(added)
	for range added {
		group.Go(func() error {
			select {
			case err := <-founded:
				return err
			case <-ctx.Done():
				return nil
			}
		})
	}
	err := group.Wait()
	if err != nil {
		p.Close()
	}
	return err
}

// launch starts the goroutines of workers just added, after running a classic
// constructor for each here.
func (p *PoolOf[In, Out]) launch(added []*workerWrapper[In, Out]) {
	defer func() { // even if a constructor calls runtime.Goexit
		if len(added) > 0 && added[0].failure != nil && added[0].founded != nil {
			p.beginClose() // New has failed, so build no more
		}
		for _, w := range added {
			go w.run()
		}
	}()
	for ; p.classic && p.ctor != nil && len(added) > 0; added = added[1:] {
		w := added[0]
		if w.waitToBuild() {
			w.build()
		}
		if w.founded != nil {
			return
		}
		go w.run()
	}
}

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
	return min(free, max(p.floorLocked()-len(p.workers), p.unmetDemandLocked()))
}

// addWorkerLocked gives a new wrapper a slot: its predecessor's, if it has one.
// The caller starts its goroutine.
func (p *PoolOf[In, Out]) addWorkerLocked(predecessor *workerWrapper[In, Out]) *workerWrapper[In, Out] {
	w := &workerWrapper[In, Out]{pool: p}
	w.request = workRequest[In, Out]{jobChan: make(chan job[In, Out], 1), retChan: make(replyChan[Out]), worker: w}
	w.otherRetChan = make(replyChan[Out])
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.slot, w.maxJobs, w.maxAge = len(p.workers), uint64(p.cfg.maxJobs), p.cfg.maxAge
	if predecessor == nil {
		w.stagger(w.slot)
	} else if predecessor.failure != nil {
		w.backoff = min(max(2*predecessor.backoff, firstBackoff), maxBackoff)
	}
	p.workers = append(p.workers, w)
	p.census[building]++
	if p.shared != nil {
		w.adoptLocked(p.shared)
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
	p.workers[w.slot] = p.workers[last]
	p.workers[w.slot].slot = w.slot
	p.workers[last] = nil
	p.workers = p.workers[:last]
	p.census[leaving]--
	if w.worker != nil {
		p.built--
	}
	w.worker, w.readier = nil, nil // a stopped timer may keep w reachable for a while
	p.endShrinksLocked()

	if p.closed && !p.hasWorkLocked() {
		return
	}
	// A failed slot is refilled even without demand, to carry its backoff.
	if p.shortfallLocked() > 0 || w.failure != nil && len(p.workers) < p.size {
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

// dismissLocked removes a worker that is in its constructor or in Ready.
func (p *PoolOf[In, Out]) dismissLocked(w *workerWrapper[In, Out]) {
	p.setPhaseLocked(w, leaving)
	p.afterUnlockLocked(nil, w.cancel)
}
