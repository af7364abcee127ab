package jobctx

import (
	"context"
	"fmt"
	"time"
)

// ErrFinished is the cause when a job's or a batch's context ends with nothing wrong.
var ErrFinished = fmt.Errorf("%w: its job or batch has finished", context.Canceled)

// A Life is a standard cancellable context that has no values, and no deadline but its own.
// It must not be copied.
type Life struct {
	context.Context
	cancel context.CancelCauseFunc
	stop   context.CancelFunc // nil without a timeout
	parent anchor
}

// NewLife returns a Life that ends with ctx.
func NewLife(ctx context.Context) *Life {
	l := new(Life)
	l.Context, l.cancel = context.WithCancelCause(l.parent.to(ctx))
	return l
}

// NewLifeWithTimeout returns a Life that also ends after d, with the given cause.
func NewLifeWithTimeout(ctx context.Context, d time.Duration, cause error) *Life {
	l := NewLife(ctx)
	l.Context, l.stop = context.WithTimeoutCause(l.Context, d, cause)
	return l
}

// End ends l with the cause, unless it has ended. It runs none of the caller's code.
func (l *Life) End(cause error) {
	l.cancel(cause)
	if l.stop != nil {
		l.stop()
	}
}

// AfterFunc is context.AfterFunc, but keeps no value that ctx adds to a cancellable context.
// It gives f ctx's error.
func AfterFunc(ctx context.Context, f func(error)) (stop func() bool) {
	parent := new(anchor).to(ctx)
	return context.AfterFunc(parent, func() { f(parent.Err()) })
}

// An anchor is a parent that ends with another context, and shows none of its values.
//
// To attach a child without a goroutine, package context asks the parent's Value for the
// context that cancels it, and asks again to detach it. An anchor passes on that first
// question and remembers the answer. If that is a context, it is all the anchor need keep.
type anchor struct {
	source      context.Context
	done        <-chan struct{}
	key, answer any
}

func (a *anchor) to(ctx context.Context) context.Context {
	a.source = lifeOf(ctx)
	a.done = a.source.Done()
	if a.done == nil {
		a.source = nil
		return context.Background()
	}
	return a
}

func (a *anchor) Deadline() (deadline time.Time, ok bool) { return deadline, false }
func (a *anchor) Done() <-chan struct{}                   { return a.done }
func (a *anchor) Err() error                              { return a.source.Err() }

func (a *anchor) Value(key any) any {
	if a.key == nil {
		a.key, a.answer = key, a.source.Value(key)
		if canceller, ok := a.answer.(context.Context); ok && canceller.Done() == a.done {
			a.source = canceller
		}
	}
	if key == a.key {
		return a.answer
	}
	return nil
}
