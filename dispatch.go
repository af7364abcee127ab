package tunny

import (
	"slices"
)

// source is one of the places where work waits. They are served in turn, so
// none starves another.
type source uint8

const (
	fromLine source = iota
	fromQueue
	fromMaps
	sources
)

var sourceAfter = [sources]source{fromLine: fromQueue, fromQueue: fromMaps, fromMaps: fromLine}

// assignment is the pool's record of a worker, guarded by its lock.
type assignment[In, Out any] struct {
	phase       phase
	slot        int // its index in pool.workers
	abandonment *abandonment
	nextWoken   *workerWrapper[In, Out]

	// Only the worker's goroutine writes these, so it reads them without the lock.
	batch *batch // of its job, held until it checks in
	mapShare[In, Out]
}

// dispatch finds a free, ready worker its next task.
func (p *PoolOf[In, Out]) dispatch(w *workerWrapper[In, Out]) step {
	p.mu.Lock()
	next := p.dispatchLocked(w)
	p.unlock()
	return next
}

func (p *PoolOf[In, Out]) dispatchLocked(w *workerWrapper[In, Out]) step {
	p.checkInLocked(w)
	// A job accepted beyond the queue's size was promised a woken worker.
	promised := w.phase == woken && p.queue.jobs.Len() > p.cfg.queueSize
	if w.phase == leaving || p.surplusLocked() > 0 {
		p.setPhaseLocked(w, leaving)
		return leave
	}
	// Even the shortest WithMaxAge must not keep every worker from its first job.
	if w.aged.Load() && (w.jobsRun > 0 || !p.hasWorkLocked()) {
		return leave
	}
	p.setPhaseLocked(w, serving)

	if p.queueHasNoRivalLocked() {
		if p.dequeueLocked(w) {
			return runJob
		}
	} else if p.hasBacklogLocked() {
		for range sources {
			from := p.turn
			p.turn = sourceAfter[from]
			if from == fromLine && p.line.Len() > 0 && !promised {
				break
			}
			if from == fromQueue && p.dequeueLocked(w) || from == fromMaps && p.joinMapLocked(w) {
				return runJob
			}
		}
	}
	w.inbox = w.request.jobChan
	if p.line.Len() == 0 {
		p.offerLocked(w)
	} else if call := p.serveLineLocked(w); !p.cfg.inline {
		w.inbox = call.jobChan
	}
	return awaitJob
}

// checkInLocked lets go of the batch of a worker's last job.
func (p *PoolOf[In, Out]) checkInLocked(w *workerWrapper[In, Out]) {
	if w.batch == nil {
		return
	}
	if w.span != nil {
		p.leaveMapLocked(w)
	}
	w.batch.releaseLocked()
	w.batch = nil
}

// standByLocked records that w's job has ended with f, and that user code must
// run before its next.
func (w *workerWrapper[In, Out]) standByLocked(f failure) step {
	p, next := w.pool, getReady
	if w.started == notStarted {
		next = askForWork
	}
	switch {
	case p.surplusLocked() > 0:
		p.dismissLocked(w)
	case !w.fit():
		p.replaced++
		p.setPhaseLocked(w, leaving)
	case w.readier != nil && next == getReady, w.job.isReported(f):
		p.setPhaseLocked(w, readying)
	default:
		// Only an observer is in the way. Count w as available, or its caller's
		// next job could find no worker, and be refused or have one built.
		p.setPhaseLocked(w, returning)
	}
	return next
}

// hasBacklogLocked reports whether any job but a blocking call waits to start.
func (p *PoolOf[In, Out]) hasBacklogLocked() bool {
	return p.queue.jobs.Len() > 0 || p.queue.blocked.Len() > 0 || p.maps.Len() > 0
}

func (p *PoolOf[In, Out]) queueHasNoRivalLocked() bool { return p.line.Len() == 0 && p.maps.Len() == 0 }

func (p *PoolOf[In, Out]) hasWorkLocked() bool { return p.line.Len() > 0 || p.hasBacklogLocked() }

// offerLocked offers the workRequest of a worker for which nothing waits.
func (p *PoolOf[In, Out]) offerLocked(w *workerWrapper[In, Out]) {
	w.request.retChan, w.otherRetChan = w.otherRetChan, w.request.retChan
	if p.reaper.running {
		p.reaper.unneeded = min(p.reaper.unneeded, p.idleLocked())
	}
	if p.closed || len(p.reqChan) == cap(p.reqChan) {
		p.spare = append(p.spare, &w.request)
		return
	}
	p.offered++
	p.reqChan <- &w.request // cannot block: only the holder of mu sends
}

// callsLocked returns the number of blocking calls that are waiting or running.
func (p *PoolOf[In, Out]) callsLocked() int64 { return p.calls + p.offered - int64(len(p.reqChan)) }

func (p *PoolOf[In, Out]) idleLocked() int { return len(p.reqChan) + len(p.spare) }

// takeOfferLocked takes the offer of an idle worker, or returns nil.
func (p *PoolOf[In, Out]) takeOfferLocked() *workRequest[In, Out] {
	if req := p.takeFromReqChanLocked(); req != nil {
		return req
	}
	last := len(p.spare) - 1
	if last < 0 {
		return nil
	}
	req := p.spare[last]
	p.spare = slices.Delete(p.spare, last, last+1)
	return req
}

func (p *PoolOf[In, Out]) takeFromReqChanLocked() *workRequest[In, Out] {
	select {
	case req := <-p.reqChan:
		p.offered--
		return req
	default:
		return nil
	}
}

// recallOffersLocked moves the offers on reqChan to where only a holder of the
// lock can take them.
func (p *PoolOf[In, Out]) recallOffersLocked() {
	for req := p.takeFromReqChanLocked(); req != nil; req = p.takeFromReqChanLocked() {
		p.spare = append(p.spare, req)
	}
}

// withdrawOfferLocked takes back w's offer, and reports whether it still stood.
func (p *PoolOf[In, Out]) withdrawOfferLocked(w *workerWrapper[In, Out]) bool {
	p.recallOffersLocked()
	i := slices.Index(p.spare, &w.request)
	if i >= 0 {
		p.spare = slices.Delete(p.spare, i, i+1)
	}
	return i >= 0
}

// wakeIdleLocked wakes an idle worker, and reports whether there was one.
func (p *PoolOf[In, Out]) wakeIdleLocked() bool {
	req := p.takeOfferLocked()
	if req != nil {
		p.wakeLocked(req.worker)
	}
	return req != nil
}

// wakeLocked sends a parked worker, whose offer the caller holds, to dispatch.
func (p *PoolOf[In, Out]) wakeLocked(w *workerWrapper[In, Out]) {
	p.setPhaseLocked(w, woken)
	w.nextWoken, p.outbox.woken = p.outbox.woken, w
}
