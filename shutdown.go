package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/roster"
)

// haltGrace is how long Shutdown waits for hooks to hear of the work it gives
// up, since the program may exit as soon as it returns.
const haltGrace = 100 * time.Millisecond

// shutdown is how far a closed pool has got. The engine's lock guards it.
type shutdown struct {
	lastBusy      int // the slot where a worker with an unsettled job was last found
	contextsEnded bool
	stopping      bool
	unwatch       []func() bool // of Shutdowns that have returned, and wait for their deadlines
}

// Close refuses new work with [ErrPoolNotRunning], finishes all that was
// accepted, whether running, waiting or queued, and returns when every worker is
// closed. At size 0, accepted work fails with ErrPoolNotRunning instead. A result
// that depends on its job's context, such as an HTTP body, must be read first.
//
// It may be called again and concurrently, and each call waits, except one from
// the pool's own job or hook.
func (p *PoolOf[In, Out]) Close() {
	e := p.engine
	e.close()
	if !isClosed(e.stopped) && !e.hooks.poolGoroutines.HasCurrent() {
		<-e.stopped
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
	e := p.engine
	e.close()
	fromInside := e.hooks.poolGoroutines.HasCurrent()
	if fromInside && ctx.Err() == nil {
		e.haltLater(jobctx.Inherit(ctx, jobctx.FirstCaller))
		return nil
	}
	select {
	case <-e.stopped:
	case <-ctx.Done():
	}
	if isClosed(e.stopped) {
		return nil
	}
	gaveUp := e.halt()
	if gaveUp && !fromInside {
		heard := make(chan struct{})
		e.hooks.closeWhenIdle(heard)
		closedWithin(heard, haltGrace)
	}
	return ctx.Err()
}

// haltLater prefers the deadline, since the caller is about to run its deferred cancel.
func (e *engine) haltLater(ctx context.Context) {
	var stop func() bool
	if deadline, ok := ctx.Deadline(); ok {
		stop = time.AfterFunc(time.Until(deadline), func() { e.halt() }).Stop
	} else {
		stop = jobctx.AfterFunc(ctx, func(error) { e.halt() })
	}
	e.lock()
	defer e.mu.Unlock()
	if e.shutdown.stopping {
		stop()
	} else {
		e.shutdown.unwatch = append(e.shutdown.unwatch, stop)
	}
}

func (e *engine) close() {
	e.lock()
	defer e.dispatchAndUnlock()
	e.closeLocked()
}

func (e *engine) closeLocked() {
	if e.closed {
		return
	}
	e.closed = true
	e.updateSlowPathLocked() // a call that took an offer first is accepted
	close(e.closing)
	for e.producers.Len() > 0 {
		e.cancelLocked(e.producers.Back().Value.job, rejected(ErrPoolNotRunning))
	}
	if e.sizing.reaper != nil {
		e.sizing.reaper.Stop()
	}
}

// windDownLocked moves a closed pool toward its end.
func (e *engine) windDownLocked() {
	s := &e.shutdown
	if e.roster.Size() > 0 {
		if !e.backlog.Drained() || e.hasUnsettledJobLocked() {
			return
		}
		e.resizeLocked(0)
	}
	e.giveUpWaitingLocked()
	// Workers leave only between jobs.
	if !s.contextsEnded && e.roster.Staying() == 0 && e.roster.Count(roster.Guest) == 0 {
		s.contextsEnded = true
		e.contexts.Close(ErrPoolNotRunning)
	}
	if len(e.workers) > 0 {
		return
	}
	e.stopWatchdogLocked()
	if !s.stopping {
		for _, stop := range s.unwatch {
			stop()
		}
		s.stopping, s.unwatch = true, nil
		e.hooks.closeWhenIdle(e.stopped)
	}
}

func (e *engine) giveUpWaitingLocked() {
	if e.backlog.Calls()+e.backlog.Queued() == 0 {
		return
	}
	for _, entry := range e.backlog.Entries() {
		e.cancelLocked(entry.Value, cancelled(ErrPoolNotRunning))
	}
}

// hasUnsettledJobLocked goes on from where it last found one. No new work comes,
// so all its calls together look at each worker about twice.
func (e *engine) hasUnsettledJobLocked() bool {
	s := &e.shutdown
	for range e.workers {
		s.lastBusy %= len(e.workers)
		w := e.workers[s.lastBusy]
		if w.job() != nil && !w.abandoned {
			return true
		}
		s.lastBusy++
	}
	return false
}

// halt gives up all unfinished work, and reports whether hooks have any to hear of.
func (e *engine) halt() (gaveUp bool) {
	e.lock()
	defer e.dispatchAndUnlock()
	e.halted.Store(true) // before any context ends, so that no partial result gets through
	gaveUp = e.backlog.Calls()+e.backlog.Queued() > 0
	e.giveUpWaitingLocked()
	e.resizeLocked(0)
	for _, w := range e.workers {
		// A call that has only just taken an offer is still its caller's. Its worker will see halted.
		if j := w.job(); j != nil && (j.state.Load() == running || j.state.Load() == pending && j.pushed) {
			e.cancelLocked(j, cancelled(ErrPoolNotRunning))
			gaveUp = true
		}
		w.cancel()
	}
	e.contexts.Halt(ErrPoolNotRunning)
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
