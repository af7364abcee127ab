package tunny

import (
	"context"
	"fmt"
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
	// Process runs a job. The context has the caller's values and deadline. It
	// ends when the caller's does, at the job timeout, or when Shutdown runs out
	// of time, and may end once Process returns.
	//
	// A panic, or an error that wraps [ErrWorkerBroken], replaces the worker.
	Process(context.Context, In) (Out, error)
}

// NewOf returns a pool of n workers, which it builds side by side. If a call of
// ctor fails, NewOf closes the other workers and returns that error. It panics
// if n is negative or ctor is nil. It returns an error if W has a Ready or Close
// that differs from those of [WorkerOf] by a context or an error, and so would
// never be called.
//
// The context given to ctor, and to Ready, lasts as long as that worker: it ends
// just before the worker's Close, or when Shutdown runs out of time.
func NewOf[In, Out any, W WorkerOf[In, Out]](n int, ctor func(context.Context) (W, error), opts ...Option) (*PoolOf[In, Out], error) {
	must(ctor != nil, "ctor is a nil function")
	if err := checkHooks[W](); err != nil {
		return nil, err
	}
	p := newPool(n, recipe[In, Out]{
		ctor: func(ctx context.Context) (WorkerOf[In, Out], error) {
			worker, err := ctor(ctx)
			if err == nil && WorkerOf[In, Out](worker) == nil {
				err = errNilWorker
			}
			return worker, err
		},
	}, opts)
	if err := p.startAndWait(); err != nil {
		return nil, err
	}
	return p, nil
}

func checkHooks[W any]() error {
	var w W
	_, contextClose := any(w).(interface{ Close(context.Context) error })
	_, silentClose := any(w).(interface{ Close(context.Context) })
	_, bareReady := any(w).(interface{ Ready() error })
	_, silentReady := any(w).(interface{ Ready(context.Context) })
	switch {
	case contextClose || silentClose:
		return fmt.Errorf("tunny: %T has a Close that would never be called: want Close() error or Close()", w)
	case bareReady || silentReady:
		return fmt.Errorf("tunny: %T has a Ready that would never be called: want Ready(context.Context) error", w)
	}
	return nil
}
