package tunny

import "context"

// closureWorker is a function as a worker. It has no state and no hooks, so one
// serves the whole pool.
type closureWorker[In, Out any] func(context.Context, In) (Out, error)

func (f closureWorker[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	return f(ctx, in)
}

// A funcWorker is or embeds a closureWorker, which is two calls quicker than its method.
type funcWorker[In, Out any] interface{ asFunc() closureWorker[In, Out] }

func (f closureWorker[In, Out]) asFunc() closureWorker[In, Out] { return f }

// NewFuncOf returns a pool that runs f at most n times at once. It panics if n
// is negative or f is nil.
func NewFuncOf[In, Out any](n int, f func(context.Context, In) (Out, error), opts ...Option) *PoolOf[In, Out] {
	must(f != nil, "f is a nil function")
	return newPool(n, recipe[In, Out]{shared: f}, opts).start()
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
	return &Pool{newPool(n, recipe[any, any]{shared: process, classic: true}, opts).start()}
}
