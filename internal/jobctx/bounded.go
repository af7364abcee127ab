package jobctx

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrFinished is the cause when a Bounded context ends with nothing wrong.
var ErrFinished = fmt.Errorf("%w: its job or batch has finished", context.Canceled)

// Bounded is context.WithCancelCause, or WithDeadlineCause, put off until it is
// needed. It is for a batch, or a job with a timeout, and must be ended.
type Bounded struct {
	parent  context.Context
	derived atomic.Pointer[derived]
	cause   atomic.Pointer[error]

	timeouts *Timeouts // nil if it has no deadline of its own
	deadline time.Duration
	asked    atomic.Bool // for that
}

// Timeouts makes contexts whose deadlines count from Epoch, and give Cause when they pass.
type Timeouts struct {
	Epoch time.Time
	Cause error
}

type derived struct {
	context.Context
	cancel context.CancelCauseFunc
	stop   context.CancelFunc // nil without a timeout
}

// NewBounded returns a context with no deadline of its own.
func NewBounded(parent context.Context) *Bounded { return &Bounded{parent: parent} }

// With returns a context that also ends at the deadline.
func (t *Timeouts) With(parent context.Context, deadline time.Duration) *Bounded {
	return &Bounded{parent: parent, timeouts: t, deadline: deadline}
}

// Deadline returns the earlier of the parent's and its own.
func (c *Bounded) Deadline() (time.Time, bool) {
	deadline, ok := c.parent.Deadline()
	if c.timeouts == nil || ok && deadline.Before(c.ownDeadline()) {
		return deadline, ok
	}
	c.asked.Store(true)
	return c.ownDeadline(), true
}

func (c *Bounded) ownDeadline() time.Time { return c.timeouts.Epoch.Add(c.deadline) }

// Done is that of any context.
func (c *Bounded) Done() <-chan struct{} { return c.derive().Done() }

// Err is that of any context.
func (c *Bounded) Err() error {
	if c.cause.Load() == nil && c.parent.Err() == nil && (c.timeouts == nil || !c.expired()) {
		return nil
	}
	d := c.derive()
	<-d.Done() // it may be a moment behind
	return d.Err()
}

// Value is that of any context.
func (c *Bounded) Value(key any) any {
	switch key {
	case jobKey{}:
		return c
	case cancelKey:
		return c.derive().Value(key)
	}
	return c.parent.Value(key)
}

func (c *Bounded) expired() bool { return time.Since(c.timeouts.Epoch) >= c.deadline }

// SeenToExpire reports whether the timeout has passed, and anyone could have
// learnt so from c. Otherwise it reads no clock.
func (c *Bounded) SeenToExpire() bool {
	return (c.derived.Load() != nil || c.asked.Load()) && c.expired()
}

func (c *Bounded) derive() context.Context {
	if c.derived.Load() == nil {
		d := new(derived)
		d.Context, d.cancel = context.WithCancelCause(c.parent)
		if c.timeouts != nil && c.cause.Load() == nil { // a deadline that passes after the end changes nothing
			d.Context, d.stop = context.WithDeadlineCause(d.Context, c.ownDeadline(), c.timeouts.Cause)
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

// Ended reports whether End was called. Unlike Err, it does not ask the parent.
func (c *Bounded) Ended() bool { return c.cause.Load() != nil }

// End cancels c with *cause, unless it has ended. The pointer saves an allocation.
func (c *Bounded) End(cause *error) {
	if !c.cause.CompareAndSwap(nil, cause) {
		return
	}
	if d := c.derived.Load(); d != nil {
		d.end(*cause)
	}
}
