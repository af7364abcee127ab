package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/jobctx"
)

// haltGrace is how long Shutdown waits for hooks to hear of the work it gives
// up, since the program may exit as soon as it returns.
const haltGrace = 100 * time.Millisecond

// shutdown is how far a closed pool has got. The pool's lock guards it.
type shutdown struct {
	lastBusy int // the slot where a worker with an unsettled job was last found
	stopping bool
	unwatch  []func() bool // of Shutdowns that have returned, and wait for their deadlines
}

// Close refuses new work with [ErrPoolNotRunning], finishes all that was
// accepted, whether running, waiting or queued, and returns when every worker is
// closed. At size 0, accepted work fails with ErrPoolNotRunning instead.
//
// It may be called again and concurrently, and each call waits, except one from
// the pool's own job or hook.
func (p *PoolOf[In, Out]) Close() {
	if p.beginClose(); !isClosed(p.stopped) && !p.hooks.insiders.HasCurrent() {
		<-p.stopped
	}
}

// Shutdown is Close with a deadline. If ctx ends first, all unfinished work
// fails with [ErrPoolNotRunning], running jobs are cancelled or interrupted, and
// Shutdown returns ctx.Err() without waiting for them. Each worker is still
// closed when its job returns; call Close to wait for that. An error handler or
// observer that is slow to take the failures delays Shutdown by 100 ms at most.
//
// From the pool's own job or hook it does not wait, and returns nil unless ctx has
// ended. The work is then given up at ctx's deadline or, if it has none, when it ends.
func (p *PoolOf[In, Out]) Shutdown(ctx context.Context) error {
	mustHaveContext(ctx)
	p.beginClose()
	insider := p.hooks.insiders.HasCurrent()
	if insider && ctx.Err() == nil {
		p.haltLater(ctx)
		return nil
	}
	select {
	case <-p.stopped:
	case <-ctx.Done():
	}
	if isClosed(p.stopped) {
		return nil
	}
	if p.halt() && !insider {
		heard := make(chan struct{})
		p.hooks.closeWhenIdle(heard)
		closedWithin(heard, haltGrace)
	}
	return ctx.Err()
}

// haltLater prefers the deadline, since the caller is about to run its deferred cancel.
func (p *PoolOf[In, Out]) haltLater(ctx context.Context) {
	ctx, _ = jobctx.Caller(ctx)
	deadline, hasDeadline := ctx.Deadline()
	source, halt := jobctx.Source(ctx, ctx.Done()), func() { p.halt() }
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.stopping:
	case hasDeadline:
		p.unwatch = append(p.unwatch, time.AfterFunc(time.Until(deadline), halt).Stop)
	default:
		p.unwatch = append(p.unwatch, context.AfterFunc(source, halt))
	}
}

func (p *PoolOf[In, Out]) beginClose() {
	p.mu.Lock()
	defer p.unlock()
	if p.closed {
		return
	}
	p.closed = true
	p.updateAlertsLocked() // a call that took an offer first is accepted
	close(p.closing)
	for _, n := range p.backlog.Producers() {
		p.withdrawLocked(n, failure{Rejected, ErrPoolNotRunning})
	}
	p.watches.trimLocked(0)
	if p.reaper != nil {
		p.reaper.Stop()
	}
}

// windDownLocked moves a closed pool toward its end.
func (p *PoolOf[In, Out]) windDownLocked() {
	if p.roster.Size() > 0 {
		if !p.backlog.Drained() || p.hasUnsettledJobLocked() {
			return
		}
		p.resizeLocked(0)
		p.endShrinksLocked()
	}
	givenUp := failure{Cancelled, ErrPoolNotRunning}
	p.refuseCallsLocked(givenUp)
	if p.backlog.Queued() > 0 {
		p.dropLocked(p.backlog.DropAll(), givenUp)
	}
	if len(p.workers) == 0 && !p.stopping {
		for _, stop := range p.unwatch {
			stop()
		}
		p.stopping, p.unwatch = true, nil
		p.backlog.ReleaseSpares()
		if !p.halted.Load() {
			p.contexts.Release()
		}
		p.hooks.closeWhenIdle(p.stopped)
	}
}

// hasUnsettledJobLocked goes on from where it last found one. No new work comes,
// so all its calls together look at each worker about twice.
func (p *PoolOf[In, Out]) hasUnsettledJobLocked() bool {
	for range p.workers {
		p.lastBusy %= len(p.workers)
		if a := p.workers[p.lastBusy].state.activity(); a == assigned || a == running || a == settling {
			return true
		}
		p.lastBusy++
	}
	return false
}

func (p *PoolOf[In, Out]) refuseCallsLocked(f failure) {
	if p.backlog.Waiting() > 0 {
		for _, n := range p.backlog.Calls() {
			p.withdrawLocked(n, f)
		}
	}
}

// halt gives up all unfinished work, and reports whether hooks have any to hear of.
func (p *PoolOf[In, Out]) halt() (gaveUp bool) {
	defer p.contexts.Cancel()
	p.mu.Lock()
	defer p.unlock()
	p.halted.Store(true) // before any context ends, so that no partial result gets through
	gaveUp = p.backlog.Queued() > 0
	p.resizeLocked(0)
	p.windDownLocked()
	for _, w := range p.workers {
		if w.inspectLocked() {
			w.abandonLocked(ErrPoolNotRunning)
			gaveUp = true
		}
		w.cancel()
	}
	return gaveUp
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
