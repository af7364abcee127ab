package tunny

import (
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/roster"
)

// A charge keeps the ticket of a job that cost its worker until another is built,
// or has had time to be. Otherwise a key whose callers hang up would cost one
// worker after another, whatever its Limit. The pool's lock guards it.
type charge[In, Out any] struct {
	worker *workerWrapper[In, Out]
	timer  *time.Timer
	link   list.Node[*charge[In, Out]]
}

// chargeRebuildLocked reports whether the worker's ticket is left to a charge to finish.
func (w *workerWrapper[In, Out]) chargeRebuildLocked() bool {
	p, buildTime := w.pool, time.Duration(w.pool.buildTime.Load())
	if w.charge != nil || !w.broken || p.laneOf == nil || buildTime == 0 || !w.ticket.Held() {
		return w.charge != nil
	}
	w.ticket.Answered()
	c := &charge[In, Out]{worker: w}
	w.charge, c.link.Value = c, c
	p.charges.PushBack(&c.link)
	c.timer = time.AfterFunc(buildTime, func() {
		p.mu.Lock()
		defer p.unlock()
		c.endLocked()
	})
	return true
}

func (c *charge[In, Out]) endLocked() {
	if c.link.Listed() {
		c.link.Remove()
		c.timer.Stop()
		c.worker.pool.backlog.Finish(&c.worker.ticket)
	}
}

// endChargesLocked ends one for each worker that has been built, and any for which
// none is on its way.
func (p *PoolOf[In, Out]) endChargesLocked(built int) {
	coming := p.roster.Count(roster.Starting) + p.roster.Count(roster.Leaving)
	for ; p.charges.Len() > 0 && (built > 0 || p.charges.Len() > coming); built-- {
		p.charges.Front().Value.endLocked()
	}
}
