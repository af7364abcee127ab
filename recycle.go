package tunny

import (
	"math"
	"time"
)

// fit reports whether the worker may take another job.
func (w *workerWrapper[In, Out]) fit() bool {
	return !w.broken && (w.maxJobs == 0 || w.jobsRun < w.maxJobs) && !w.aged.Load()
}

// age ends the worker's term: now if it is idle, or else after its job.
func (w *workerWrapper[In, Out]) age() {
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	w.aged.Store(true)
	if p.withdrawOfferLocked(w) {
		p.wakeLocked(w)
	}
}

// stagger shortens the limits of a slot's first worker by up to half, which
// keeps the slots out of step from then on. Multiples of the golden ratio spread
// evenly however many slots there come to be.
func (l *life) stagger(slot int) {
	_, share := math.Modf(float64(slot) * math.Phi)
	l.maxJobs -= uint64(math.Round(float64(l.maxJobs) * share / 2))
	l.maxAge -= time.Duration(float64(l.maxAge) * share / 2)
}
