package tunny

import "time"

// reaper retires the workers of a pool that builds them on demand. Its timer
// runs only while there are more than it keeps.
type reaper struct {
	timer   *time.Timer
	running bool
	// unneeded is the fewest workers idle at once in this period. That number
	// rises only with an offer, so it is enough to look before each.
	unneeded int
}

func (p *PoolOf[In, Out]) mayLackWorkersLocked() bool {
	return p.onDemand && (p.shared == nil || p.census[woken] == 0) && p.hasWorkLocked()
}

// unmetDemandLocked returns how many workers to start for the jobs that wait.
func (p *PoolOf[In, Out]) unmetDemandLocked() int {
	coming := p.census[building] + p.census[warming] + p.census[woken]
	if p.cfg.idleTimeout > 0 { // then a worker is dear enough to wait out an observer
		coming += p.census[returning]
	}
	unmet := p.line.Len() + p.queue.jobs.Len() + p.queue.blocked.Len() + p.unstartedItemsLocked() - coming - p.idleLocked()
	if p.shared != nil {
		return min(unmet, 1-p.census[woken]) // with no constructor to wait for, each can start the next
	}
	return unmet
}

func (p *PoolOf[In, Out]) startReaperLocked() {
	r := &p.reaper
	if r.running || p.closed || p.stayingLocked() <= p.cfg.keep {
		return
	}
	r.running, r.unneeded = true, p.idleLocked()
	r.timer = time.AfterFunc(p.cfg.idleTimeout, p.reap)
}

func (p *PoolOf[In, Out]) reap() {
	p.mu.Lock()
	defer p.unlock()
	p.dismissIdleLocked(min(p.reaper.unneeded, p.stayingLocked()-p.cfg.keep))
	p.reaper.running = false
	p.startReaperLocked()
}
