// Package jobctx makes the contexts that jobs run under. Each has its caller's
// values and ends with its caller's, or when the pool gives up its work. None
// registers with another context until a job asks for Done: that costs as much
// as the rest of a call, and most jobs never ask.
package jobctx

import "context"

// cancelKey is what package context asks Value for, to find the context that
// cancels another. That is how it finds a cause, and attaches a child without a
// goroutine.
var cancelKey = func() any {
	spy := &keySpy{Context: context.Background()}
	_ = context.Cause(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (*keySpy) Err() error { return context.Canceled }

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

// Source returns a context that ends with ctx and has none of the values that
// were added since the last cancel function. It is package context's own, or
// else ours, so its methods run no user code. done is ctx.Done().
func Source(ctx context.Context, done <-chan struct{}) context.Context {
	if source, ok := standardSource(ctx, done); ok {
		return source
	}
	return signal{context.Background(), done}
}

func standardSource(ctx context.Context, done <-chan struct{}) (context.Context, bool) {
	source, ok := ctx.Value(cancelKey).(context.Context)
	return source, ok && source.Done() == done
}

// A signal is a Done channel and nothing more.
type signal struct {
	context.Context
	done <-chan struct{}
}

func (s signal) Done() <-chan struct{} { return s.done }

func (s signal) Err() error {
	select {
	case <-s.done:
		return context.Canceled
	default:
		return nil
	}
}

// spliced has the life of one context and the values of another.
type spliced struct {
	context.Context
	values context.Context
}

func (c *spliced) Value(key any) any {
	if key == cancelKey {
		return c.Context.Value(key)
	}
	return c.values.Value(key)
}

// jobKey finds the nearest context that was made for a job or a batch.
type jobKey struct{}

// Caller returns the context that governs work which a job hands on with ctx:
// the same values, but the life of the context that the job's own caller gave.
// It reports whether ctx was a job's. Unwrapping also keeps a chain of jobs that
// each hand on the next from growing a chain of contexts.
func Caller(ctx context.Context) (caller context.Context, ofJob bool) {
	switch c := ctx.(type) {
	case *root:
		return context.Background(), true
	case *detached:
		return c, false
	case *linked:
		caller, _ = Caller(c.caller)
		return caller, true
	case *Bounded:
		caller, _ = Caller(c.parent)
		return caller, true
	}
	if job, ok := ctx.Value(jobKey{}).(context.Context); ok && ctx.Done() == job.Done() {
		caller, _ = Caller(job)
		return &spliced{caller, ctx}, true
	}
	return ctx, false
}
