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
	living := p.stayingLocked() - p.census[building]
	p.dismissIdleLocked(min(p.reaper.unneeded, living-p.cfg.keep))
	p.reaper.running = false
	p.startReaperLocked()
}
