package tunny

import "context"

// Close refuses new work with [ErrPoolNotRunning], finishes all that was
// accepted, whether running, waiting or queued, and returns when every worker is
// closed. At size 0, accepted work fails with ErrPoolNotRunning instead.
//
// It may be called again and concurrently, and each call waits. A job that
// closes its own pool therefore waits for itself.
func (p *PoolOf[In, Out]) Close() {
	p.beginClose()
	<-p.stopped
	p.cancel()
}

// Shutdown is Close with a deadline. If ctx ends first, all unfinished work
// fails with [ErrPoolNotRunning], running jobs are cancelled or interrupted, and
// Shutdown returns ctx.Err() without waiting for them. Each worker is still
// closed when its job returns; call Close to wait for that.
func (p *PoolOf[In, Out]) Shutdown(ctx context.Context) error {
	mustHaveContext(ctx)
	p.beginClose()
	select {
	case <-p.stopped:
	case <-ctx.Done():
	}
	if isClosed(p.stopped) {
		p.cancel()
		return nil
	}
	p.halt()
	return ctx.Err()
}

func (p *PoolOf[In, Out]) beginClose() {
	p.mu.Lock()
	defer p.unlock()
	if p.closed {
		return
	}
	p.closed = true
	close(p.closing)
	p.answerAllLocked(&p.queue.blocked, failure{Rejected, ErrPoolNotRunning})
	p.recallOffersLocked() // a call that takes one first is accepted
	if p.reaper.timer != nil {
		p.reaper.timer.Stop()
	}
}

// windDownLocked moves a closed pool toward its end.
func (p *PoolOf[In, Out]) windDownLocked() {
	if p.size == 0 {
		dropped := failure{Cancelled, ErrPoolNotRunning}
		p.answerAllLocked(&p.line, dropped)
		p.dropBacklogLocked(dropped)
	}
	if !p.hasWorkLocked() {
		p.size = 0
	}
	if len(p.workers) == 0 && p.size == 0 && p.settling == 0 && !isClosed(p.stopped) {
		close(p.stopped)
	}
}

// dropBacklogLocked fails every queued job, and every Map item not yet started.
func (p *PoolOf[In, Out]) dropBacklogLocked(f failure) {
	for place := range p.queue.jobs.All() {
		p.dropLocked(place, f)
	}
	for m := range p.maps.All() {
		p.dropMapLocked(m, f)
	}
}

// halt gives up all unfinished work, and returns once it is settled.
func (p *PoolOf[In, Out]) halt() {
	p.mu.Lock()
	defer p.unlock()
	p.halted.Store(true) // before any context ends, so that no partial result gets through
	p.size = 0
	var abandoned []*abandonment
	for _, w := range p.workers {
		if w.isRunningLocked() {
			w.abandonLocked(ErrPoolNotRunning)
			abandoned = append(abandoned, w.abandonment)
			p.afterUnlockLocked(nil, w.jobCtx.end)
		}
		p.afterUnlockLocked(nil, w.cancel)
	}
	p.windDownLocked()
	p.afterUnlockLocked(nil, func() {
		p.cancel()
		for _, a := range abandoned {
			<-a.settled
		}
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
