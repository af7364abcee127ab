package tunny

import (
	"context"
	"time"
)

// haltGrace is how long Shutdown waits for hooks to hear of the work it gives
// up, since the program may exit as soon as it returns.
const haltGrace = 100 * time.Millisecond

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
// closed when its job returns; call Close to wait for that. An error handler or
// observer that is slow to take the failures delays Shutdown by 100 ms at most.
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
	startAndWaitUpTo(haltGrace, p.halt)
	return ctx.Err()
}

func (p *PoolOf[In, Out]) beginClose() {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		close(p.closing)
		p.answerAllLocked(&p.queue.blocked, failure{Rejected, ErrPoolNotRunning})
		p.recallOffersLocked() // a call that takes one first is accepted
		if p.reaper.timer != nil {
			p.reaper.timer.Stop()
		}
	}
	if mail := p.unlockAndCollect(); mail.chores == nil {
		mail.send()
	} else {
		go mail.send() // they may run hooks, which must not keep Shutdown past its deadline
	}
}

// windDownLocked moves a closed pool toward its end.
func (p *PoolOf[In, Out]) windDownLocked() {
	if p.size == 0 {
		dropped := failure{Cancelled, ErrPoolNotRunning}
		p.answerAllLocked(&p.line, dropped)
		p.dropBacklogLocked(dropped)
	}
	if p.callsLocked()+p.asyncJobs == 0 && !p.hasWorkLocked() {
		p.size = 0
	}
	if len(p.workers) == 0 && p.size == 0 && p.settling == 0 && !isClosed(p.stopped) {
		close(p.stopped)
	}
}

// dropBacklogLocked fails every queued job, and every Map item not yet started.
// Go jobs come last, so that nobody waits behind the error handler.
func (p *PoolOf[In, Out]) dropBacklogLocked(f failure) {
	for m := range p.maps.All() {
		p.dropMapLocked(m, f)
	}
	for _, goJobsToo := range []bool{false, true} {
		for place := range p.queue.jobs.All() {
			if goJobsToo || place.Value().kind != goJob {
				p.dropLocked(place, f)
			}
		}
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
	p.afterUnlockLocked(nil, p.cancel)
	p.windDownLocked()
	p.afterUnlockLocked(nil, func() {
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
