package remote

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/intercept"
)

// isPool is false even for a worker that embeds a pool, since that may have done
// work of its own before a refusal.
func isPool[In, Out any](w tunny.WorkerOf[In, Out]) bool {
	// To name *tunny.PoolOf[In, Out] would compile a whole pool for every worker's types.
	t := reflect.TypeOf(w)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == reflect.TypeFor[tunny.Stats]().PkgPath()
}

// An attempt tells a pool's refusal from the same error after a job began: a job
// may return an inner pool's ErrOverloaded, and Shutdown ends running jobs with
// ErrPoolNotRunning.
type attempt[In, Out any] struct {
	ctx     intercept.Context[In, Out]
	in      In
	decided atomic.Bool // by the job starting, or by its being declared unstarted
}

// processOnPool is pool.Process, and also reports whether the pool refused the job.
func processOnPool[In, Out any](ctx context.Context, pool tunny.WorkerOf[In, Out], in In) (out Out, unstarted bool, err error) {
	a := &attempt[In, Out]{in: in}
	a.ctx.Context, a.ctx.Job = ctx, a
	out, err = pool.Process(&a.ctx, in)
	refused := err == tunny.ErrOverloaded || err == tunny.ErrPoolNotRunning //nolint:errorlint // a pool's refusal is bare
	return out, refused && !a.decided.Swap(true), err
}

func (a *attempt[In, Out]) Run(ctx context.Context, w intercept.Worker[In, Out], _ func(Out)) (out Out, err error) {
	if a.decided.Swap(true) { // Shutdown gave it up just now, and another node may have it
		return out, tunny.ErrPoolNotRunning
	}
	return w.Process(ctx, a.in)
}
