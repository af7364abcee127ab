package tunny

import (
	"context"
	"errors"

	"github.com/tunny/tunny/internal/jobctx"
)

var errGroupOver = errors.New("tunny: Group.Go called after Wait returned")

// Group is a set of queued jobs that are waited for, and fail, together. Their
// results are discarded. Make one with [PoolOf.Group], and always call Wait.
type Group[In any] struct {
	batch      batch
	queue      func(In) error // hides the type of the results
	unwatchJob func() bool    // nil unless it was made with another job's context
}

// Group returns an empty group, whose jobs are governed by ctx. If ctx is another
// job's, the group is cancelled when that job is, but not because it returns.
func (p *PoolOf[In, Out]) Group(ctx context.Context) *Group[In] {
	mustHaveContext(ctx)
	g := new(Group[In])
	g.queue = func(in In) error {
		return p.queue(g.batch.ctx, queued[In, Out]{g.batch.ctx, in, nil}, &g.batch, waitForRoom)
	}
	g.batch.init(jobctx.Inherit(ctx, jobctx.FirstCaller), p.engine, true)
	g.batch.watchCaller()
	if ctx.Done() != g.batch.ctx.Done() {
		g.stopWith(ctx)
		g.unwatchJob = context.AfterFunc(ctx, func() { g.stopWith(ctx) })
	}
	return g
}

// stopWith stops the group if the context of the job that made it shows that the job was given up.
func (g *Group[In]) stopWith(jobsCtx context.Context) {
	cause := context.Cause(jobsCtx)
	if cause != nil && cause != jobctx.ErrFinished && cause != ErrPoolNotRunning && g.batch.ctx.Err() == nil { //nolint:errorlint // ours, unwrapped
		g.batch.stop(jobsCtx.Err())
	}
}

// Go queues a job, blocking while the queue is full, unless it comes from one of
// the pool's own jobs. It may be called from any goroutine until Wait returns.
//
// It refuses the job once the group has failed, its context has ended, the pool
// is closed or Wait has returned, and returns the reason. The next Wait returns that
// too, so it is enough to check there.
func (g *Group[In]) Go(in In) error {
	err := g.queue(in)
	if err == nil || err == errGroupOver { //nolint:errorlint // ours, unwrapped
		return err
	}
	return g.batch.failure()
}

// Wait blocks until the group's jobs have ended, and returns the first failure:
// a [*JobError], or a bare ctx.Err(), [ErrPoolNotRunning] or [ErrDeadlock]. When a
// job fails or times out, or the context ends, no other job starts, and those running
// are cancelled and waited for. It does not wait for a job that a timer has yet to add.
func (g *Group[In]) Wait() error {
	if g.unwatchJob != nil {
		defer g.unwatchJob()
	}
	return g.batch.wait()
}
