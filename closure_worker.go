package tunny

import "context"

// closureWorker is a function as a worker. It has no state and no hooks, so one
// serves the whole pool, and it needs no building.
type closureWorker[In, Out any] func(context.Context, In) (Out, error)

func newFuncPool[In, Out any](n int, f closureWorker[In, Out], classic bool, opts []Option) *PoolOf[In, Out] {
	p := newPool[In, Out](n, workerFactory{shared: &typedWorker[In, Out]{process: f}, classic: classic}, opts)
	p.engine.lock()
	p.engine.dispatchAndUnlock() // starts the workers that WithIdleTimeout keeps; the rest start with work
	return p
}

// NewFuncOf returns a pool that runs f at most n times at once. It panics if n
// is negative or f is nil.
func NewFuncOf[In, Out any](n int, f func(context.Context, In) (Out, error), opts ...Option) *PoolOf[In, Out] {
	must(f != nil, "f is a nil function")
	return newFuncPool(n, f, false, opts)
}

// NewTasks returns a pool whose jobs are functions, and which runs at most n of
// them at once. It panics if n is negative. A nil function fails as a job, with
// [ErrJobNotFunc].
func NewTasks(n int, opts ...Option) *PoolOf[func(context.Context) error, struct{}] {
	return NewFuncOf(n, func(ctx context.Context, task func(context.Context) error) (struct{}, error) {
		if task == nil {
			return struct{}{}, ErrJobNotFunc
		}
		return struct{}{}, task(ctx)
	}, opts...)
}

// NewFunc returns a classic pool that runs f at most n times at once. It panics
// if n is negative or f is nil.
func NewFunc(n int, f func(any) any, opts ...Option) *Pool {
	must(f != nil, "f is a nil function")
	process := func(_ context.Context, payload any) (any, error) { return f(payload), nil }
	return &Pool{newFuncPool(n, process, true, opts)}
}
