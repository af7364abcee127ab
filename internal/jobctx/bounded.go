package jobctx

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrFinished is the cause when a Bounded context ends with nothing wrong.
var ErrFinished = fmt.Errorf("%w: its job or batch has finished", context.Canceled)

type boundedKey struct{}

// Bounded is context.WithCancelCause, or WithDeadlineCause, put off until it is
// needed. It is for a batch, or a job with a timeout, and must be ended.
type Bounded struct {
	parent  context.Context
	timeout *Timeout
	derived atomic.Pointer[derived]
	cause   atomic.Pointer[error]
}

// A Timeout is a deadline, and the cause to give when it passes.
type Timeout struct {
	Deadline time.Time
	Cause    error
	asked    atomic.Bool
}

type derived struct {
	context.Context
	cancel context.CancelCauseFunc
	stop   context.CancelFunc // nil without a timeout
}

// Init prepares a context with no deadline of its own.
func (c *Bounded) Init(parent context.Context) { c.parent = parent }

// WithTimeout returns a context that also ends at the deadline.
func WithTimeout(parent context.Context, deadline time.Time, cause error) *Bounded {
	both := &struct {
		Bounded
		Timeout
	}{Timeout: Timeout{Deadline: deadline, Cause: cause}}
	both.parent, both.timeout = parent, &both.Timeout
	return &both.Bounded
}

// Deadline returns the earlier of the parent's and its own.
func (c *Bounded) Deadline() (time.Time, bool) {
	deadline, ok := c.parent.Deadline()
	if c.timeout == nil || ok && deadline.Before(c.timeout.Deadline) {
		return deadline, ok
	}
	c.timeout.asked.Store(true)
	return c.timeout.Deadline, true
}

// Done is that of any context.
func (c *Bounded) Done() <-chan struct{} { return c.derive().Done() }

// Err is that of any context.
func (c *Bounded) Err() error {
	if c.cause.Load() == nil && c.parent.Err() == nil && (c.timeout == nil || !c.timeout.passed()) {
		return nil
	}
	d := c.derive()
	<-d.Done() // it may be a moment behind
	return d.Err()
}

// Value is that of any context.
func (c *Bounded) Value(key any) any {
	switch key {
	case boundedKey{}:
		return c
	case cancelKey:
		return c.derive().Value(key)
	}
	return c.parent.Value(key)
}

func (t *Timeout) passed() bool { return time.Until(t.Deadline) <= 0 }

// SeenToExpire reports whether the timeout has passed, and anyone could have
// learnt so from c. Otherwise it reads no clock.
func (c *Bounded) SeenToExpire() bool {
	return (c.derived.Load() != nil || c.timeout.asked.Load()) && c.timeout.passed()
}

func (c *Bounded) derive() context.Context {
	if c.derived.Load() == nil {
		d := new(derived)
		d.Context, d.cancel = context.WithCancelCause(c.parent)
		if c.timeout != nil {
			d.Context, d.stop = context.WithDeadlineCause(d.Context, c.timeout.Deadline, c.timeout.Cause)
		}
		if !c.derived.CompareAndSwap(nil, d) {
			d.end(nil)
		}
	}
	// End writes cause and then reads derived, and this does the reverse, so one
	// of the two cancels.
	d := c.derived.Load()
	if cause := c.cause.Load(); cause != nil {
		d.end(*cause)
	}
	return d.Context
}

func (d *derived) end(cause error) {
	d.cancel(cause)
	if d.stop != nil {
		d.stop()
	}
}

// Finish ends c, which may be nil, with ErrFinished.
func (c *Bounded) Finish() {
	if c != nil {
		c.End(&ErrFinished)
	}
}

// End cancels c with *cause, unless it has ended. The pointer saves an allocation.
func (c *Bounded) End(cause *error) {
	if !c.cause.CompareAndSwap(nil, cause) {
		return
	}
	if d := c.derived.Load(); d != nil {
		d.end(*cause)
	}
}
