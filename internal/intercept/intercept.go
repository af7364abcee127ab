// Package intercept lets a blocking call act at the moment when it has a worker.
// Package microbatch fills a batch then, and module remote learns that a job has
// started. That module is released apart, so what is here must stay compatible.
package intercept

import "context"

// Worker is a pool's worker.
type Worker[In, Out any] interface {
	Process(context.Context, In) (Out, error)
}

// Job runs on a worker in place of Process, which it calls itself.
type Job[In, Out any] interface {
	// Run is given the job's context. discard is the pool's WithDiscard hook, or
	// nil, and may be called later, from any goroutine.
	Run(ctx context.Context, w Worker[In, Out], discard func(Out)) (Out, error)
}

// Context has Job run for the call of a pool's Process that is given it.
type Context[In, Out any] struct {
	context.Context
	Job Job[In, Out]
}
