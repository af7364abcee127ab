package jobctx

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// ErrFinished is the cause when a job's or a batch's context ends with nothing wrong.
var ErrFinished = fmt.Errorf("%w: its job or batch has finished", context.Canceled)

// A Life says when a job's context ends. It is a standard cancellable context with no values,
// and no deadline but its own, which is made when it is first needed.
type Life struct {
	source context.Context // what it ends with, until it is attached
	cause  atomic.Pointer[error]
	table  *Table // nil unless it is one of a Table's

	deadline time.Time
	expiry   error // the cause at the deadline; nil if it has none

	once     sync.Once
	attached atomic.Bool
	standard context.Context
	cancel   context.CancelCauseFunc
	parent   anchor
}

// NewLife returns a Life that ends with ctx.
func NewLife(ctx context.Context) *Life { return &Life{source: ctx} }

// NewLifeWithTimeout returns a Life that also ends after d, with the given cause.
func NewLifeWithTimeout(ctx context.Context, d time.Duration, cause error) *Life {
	return &Life{source: ctx, deadline: time.Now().Add(d), expiry: cause}
}

// Context returns the standard context.
func (l *Life) Context() context.Context {
	l.once.Do(func() {
		l.standard, l.cancel = context.WithCancelCause(l.parent.to(l.source))
		l.source = nil // so that no value is kept which it adds to a cancellable context
		if l.expiry != nil {
			l.addDeadline()
		}
		l.attached.Store(true)
	})
	// End writes cause and then reads attached, and this does the reverse, so one of the two cancels.
	if cause := l.cause.Load(); cause != nil {
		l.cancel(*cause)
	}
	return l.standard
}

func (l *Life) addDeadline() {
	cancel := l.cancel
	if cause := l.cause.Load(); cause != nil { // it ended in time, though the deadline may have passed since
		cancel(*cause)
	}
	timed, stop := context.WithDeadlineCause(l.standard, l.deadline, l.expiry)
	l.standard, l.cancel = timed, func(cause error) {
		cancel(cause)
		stop()
	}
}

// End ends l with the cause, which may be nil, unless it has ended. It runs none of the caller's code.
func (l *Life) End(cause error) { l.end(&cause) }

// Finish is End with ErrFinished.
func (l *Life) Finish() { l.end(&ErrFinished) }

func (l *Life) end(cause *error) {
	if l.cause.CompareAndSwap(nil, cause) && l.attached.Load() {
		l.cancel(*cause)
	}
}

// Ended reports whether End was called. It does not look at the context that l ends with.
func (l *Life) Ended() bool { return l.cause.Load() != nil }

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
