package tunny

import (
	"context"
	"fmt"
	"io"
	"reflect"
)

// WorkerOf is a typed worker: state that serves one job at a time. It may also
// have these methods:
//
//	Ready(context.Context) error // at the start and after each job; an error replaces the worker
//	Close() error                // once, when the worker leaves the pool
//	Close()                      // the same, with nothing to report
//
// The constructor and all the methods run on one goroutine, so a constructor may
// call runtime.LockOSThread. [WithInline] is the exception.
type WorkerOf[In, Out any] interface {
	// Process runs a job. The context has the caller's values, deadline and pprof
	// labels. It ends when the caller's does, or when Shutdown runs out of time, so
	// a result may go on depending on it. But it ends with a batch, and under
	// [WithJobTimeout] when Process returns.
	//
	// The worker is replaced after a panic, an error that wraps [ErrWorkerBroken],
	// or any error once the context has ended (see [WithReuseAfterCancel]).
	Process(context.Context, In) (Out, error)
}

// NewOf returns a pool of n workers, which it builds side by side. If a call of
// ctor fails, NewOf closes the other workers and returns that error. It panics
// if n is negative or over 2^20, or ctor is nil. It returns an error if a worker is
// nil, or has a Ready or Close that would never be called: one that differs from
// those of [WorkerOf] by a context or an error, or needs a pointer.
//
// The context given to ctor, and to Ready, lasts as long as that worker: it ends
// just before the worker's Close, or when Shutdown runs out of time. See [Retire].
func NewOf[In, Out any, W WorkerOf[In, Out]](n int, ctor func(context.Context) (W, error), opts ...Option) (*PoolOf[In, Out], error) {
	must(ctor != nil, "ctor is a nil function")
	if err := checkHooks(reflect.TypeFor[W]()); err != nil {
		return nil, err
	}
	p := newPool(n, recipe[In, Out]{
		ctor: func(ctx context.Context) (WorkerOf[In, Out], error) {
			worker, err := ctor(ctx)
			if err == nil {
				err = checkWorker(reflect.ValueOf(worker))
			}
			return worker, err
		},
	}, opts)
	if err := p.startAndWait(); err != nil {
		return nil, err
	}
	return p, nil
}

// checkWorker looks at what was built, which an interface hides until then.
func checkWorker(worker reflect.Value) error {
	if kind := worker.Kind(); kind == reflect.Invalid || (kind == reflect.Pointer || kind == reflect.Func) && worker.IsNil() {
		return errNilWorker
	}
	return checkHooks(worker.Type())
}

func has[Method any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[Method]()) }

func hasClose(t reflect.Type) bool { return has[io.Closer](t) || has[silentCloser](t) }

func checkHooks(t reflect.Type) error {
	pointer := reflect.PointerTo(t)
	hasEither := func(has func(reflect.Type) bool) bool { return has(t) || has(pointer) }
	switch {
	case hasEither(has[interface{ Close(context.Context) error }]) || hasEither(has[interface{ Close(context.Context) }]):
		return fmt.Errorf("tunny: %v has a Close that would never be called: want Close() error or Close()", t)
	case hasEither(has[interface{ Ready() error }]) || hasEither(has[interface{ Ready(context.Context) }]):
		return fmt.Errorf("tunny: %v has a Ready that would never be called: want Ready(context.Context) error", t)
	case hasClose(pointer) && !hasClose(t):
		return fmt.Errorf("tunny: %v has a Close that would never be called: ctor must return a %v", t, pointer)
	case has[readier](pointer) && !has[readier](t):
		return fmt.Errorf("tunny: %v has a Ready that would never be called: ctor must return a %v", t, pointer)
	}
	return nil
}
