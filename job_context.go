package tunny

import (
	"context"
	"sync/atomic"
	"time"
)

// jobContext returns the context for w.job, which must end with the caller's, at
// the deadline, and when Shutdown runs out of time. Where a context that does so
// exists already, it costs no allocation.
func (w *workerWrapper[In, Out]) jobContext() context.Context {
	ctx := w.job.ctx
	switch {
	case w.pool.recipe.classic: // never looks at it
		return ctx
	case w.deadline != never:
		w.jobCtx = &jobContext{parent: ctx, deadline: w.pool.epoch.Add(w.deadline)}
	case w.job.plain: // is the pool's own
		return ctx
	case w.job.batch != nil: // fails, and so ends, when Shutdown abandons this job
		return ctx
	default:
		w.jobCtx = &jobContext{parent: ctx}
	}
	return w.jobCtx
}

// contextOf returns what a job keeps of its caller's context, and whether that
// is plain: only Shutdown can end it.
func (p *PoolOf[In, Out]) contextOf(ctx context.Context) (_ context.Context, plain bool) {
	if ctx == context.Background() || ctx == context.TODO() {
		return p.ctx, true
	}
	mustHaveContext(ctx)
	return ctx, false
}

// detachedContext has the values of a caller's context and the life of the pool's.
type detachedContext struct {
	context.Context
	values context.Context
}

func (c *detachedContext) Value(key any) any {
	if v := c.Context.Value(key); v != nil { // how package context finds what cancels c
		return v
	}
	return c.values.Value(key)
}

// jobContext is context.WithCancel or WithDeadline, put off until the job asks
// for Done: those cost as much as the rest of a call, and most jobs never ask.
type jobContext struct {
	parent   context.Context
	deadline time.Time // of the job timeout, or zero
	derived  atomic.Pointer[derivedContext]
	ended    atomic.Bool
}

type derivedContext struct {
	context.Context
	cancel context.CancelFunc
}

func (c *jobContext) Deadline() (time.Time, bool) {
	deadline, ok := c.parent.Deadline()
	if c.deadline.IsZero() || ok && deadline.Before(c.deadline) {
		return deadline, ok
	}
	return c.deadline, true
}

func (c *jobContext) Done() <-chan struct{} { return c.derive().Done() }

func (c *jobContext) Err() error {
	if c.derived.Load() == nil && !c.ended.Load() && c.parent.Err() == nil && !c.overdue() {
		return nil
	}
	return c.derive().Err()
}

// Value goes through the derived context once there is one, since that is how
// package context finds the cause, and attaches children without a goroutine.
func (c *jobContext) Value(key any) any {
	if d := c.derived.Load(); d != nil {
		return d.Value(key)
	}
	return c.parent.Value(key)
}

func (c *jobContext) overdue() bool { return !c.deadline.IsZero() && time.Until(c.deadline) <= 0 }

func (c *jobContext) derive() context.Context {
	if c.derived.Load() == nil {
		d := new(derivedContext)
		if c.deadline.IsZero() {
			d.Context, d.cancel = context.WithCancel(c.parent)
		} else {
			d.Context, d.cancel = context.WithDeadlineCause(c.parent, c.deadline, ErrJobTimedOut)
		}
		if !c.derived.CompareAndSwap(nil, d) {
			d.cancel()
		}
	}
	// end writes ended and then reads derived, and this does the reverse, so one
	// of the two cancels.
	d := c.derived.Load()
	if c.ended.Load() {
		d.cancel()
	}
	return d.Context
}

// end cancels c, which may be nil.
func (c *jobContext) end() {
	if c == nil {
		return
	}
	c.ended.Store(true)
	if d := c.derived.Load(); d != nil {
		d.cancel()
	}
}
