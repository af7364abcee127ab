// Package intercept lets a blocking call act at the moment when it has a worker.
// Package microbatch fills a batch then, and module remote learns that a job has
// started. That module is released apart, so what is here must stay compatible.
package intercept

import (
	"context"

	"github.com/tunny/tunny/internal/backlog"
)

// Worker is a pool's worker.
type Worker[In, Out any] interface {
	Process(context.Context, In) (Out, error)
	// Outdated reports whether the worker is to take no further job, as after Renew.
	Outdated() bool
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
	Job  Job[In, Out]
	Lane *backlog.Lane // if it is not nil, the pool's lane function is not asked
	Terms
}

// Terms are how a call waits. The zero value is that of any call.
type Terms struct {
	NeverRefused bool // by WithMaxWaiting
	KeepsPlace   bool // under overload, though it can be cancelled
}

// Settings are what package microbatch must know of a pool.
type Settings struct {
	LaneOf      any // nil, or a func(context.Context, In) backlog.Lane
	MaxWaiting  int // negative without WithMaxWaiting
	HasBudget   bool
	StrictOrder bool
	Closing     <-chan struct{} // closed when Close begins
}

// SettingsOf returns those of a *tunny.PoolOf. Package tunny sets it.
var SettingsOf func(pool any) Settings
