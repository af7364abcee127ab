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
	// a result may go on depending on it. But it ends with a batch, under
	// [WithJobTimeout] when Process returns, and, if the caller's can be cancelled,
	// when the closed pool's last job has returned.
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
	build := func(ctx context.Context, w *workerWrapper) (builtWorker, error) {
		worker, err := ctor(ctx)
		if err == nil {
			err = checkWorker(reflect.ValueOf(worker))
		}
		if err != nil {
			return builtWorker{}, err
		}
		return builtWorker{typed: &typedWorker[In, Out]{worker.Process, w}, hooks: worker}, nil
	}
	p := newPool[In, Out](n, workerFactory{build: build}, opts)
	if err := p.engine.buildFirstWorkers(); err != nil {
		return nil, err
	}
	return p, nil
}

// A typedWorker is what a task needs of its worker, whatever kind that is.
type typedWorker[In, Out any] struct {
	process closureWorker[In, Out]
	wrapper *workerWrapper // nil unless Renew can replace it
}

// Process and Outdated are for package intercept.
func (t *typedWorker[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	return t.process(ctx, in)
}

func (t *typedWorker[In, Out]) Outdated() bool {
	return t.wrapper != nil && t.wrapper.recalled.Load()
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
