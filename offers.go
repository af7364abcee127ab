package tunny

import "slices"

// reqChan's buffer is the pool's size, within these bounds. The upper one keeps
// a large, quiet pool on a few workers whose stacks are in the CPU's cache.
const (
	minOffers = 8
	maxOffers = 64
)

// offerLocked offers the workRequest of a worker for which nothing waits.
func (p *PoolOf[In, Out]) offerLocked(w *workerWrapper[In, Out]) {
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
