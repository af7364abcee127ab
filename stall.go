package tunny

import (
	"cmp"
	"fmt"
	"time"
)

// defaultStall is how long a worker may stall before that is reported.
const defaultStall = time.Minute

// A stall is the watch on something that a worker should soon be done with: an
// abandoned job, a constructor or a Close.
type stall struct {
	timer  *time.Timer
	report error // nil once the worker is done; guarded by the pool's lock
}

func stalledIn(hook string) error { return fmt.Errorf("%s: %w", hook, ErrStalled) }

// watchForStall has report made, and under WithStallTimeout the worker written
// off, unless the stall is ended in time.
func (w *workerWrapper[In, Out]) watchForStall(report error) *stall {
	p, s := w.pool, &stall{report: report}
	s.timer = time.AfterFunc(cmp.Or(p.cfg.stallTimeout, defaultStall), func() {
		p.mu.Lock()
		defer p.unlock()
		report := s.report
		if report == nil {
			return
		}
		p.hooks.spawn(func() { p.hooks.report(report) })
		if p.cfg.stallTimeout > 0 {
			p.roster.Stalled(w.member, report)
		}
	})
	return s
}

func (w *workerWrapper[In, Out]) endStall(s *stall) {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	s.timer.Stop()
	s.report = nil
	w.pool.roster.Recovered(w.member)
}
