package tunny

import (
	"context"
	"errors"
)

var errGroupOver = errors.New("tunny: Group.Go called after Wait returned")

// Group is a set of queued jobs that are waited for, and fail, together. Their
// results are discarded. Make one with [PoolOf.Group], and always call Wait.
type Group[In any] struct {
	batch   batch
	enqueue func(In) error
}

// Group returns an empty group, whose jobs are governed by ctx.
func (p *PoolOf[In, Out]) Group(ctx context.Context) *Group[In] {
	mustHaveContext(ctx)
	g := new(Group[In])
	b := &g.batch
	p.openBatch(ctx, b)
	g.enqueue = func(in In) error {
		return p.enqueue(b.ctx, &job[In, Out]{ctx: b.ctx, in: in, batch: b, kind: groupJob}, waitForRoom)
	}
	return g
}

// Go queues a job, blocking while the queue is full. It may be called from any
// goroutine until Wait returns, and returns an error after that.
//
// It refuses the job once the group has failed, its context has ended or the
// pool is closed, and returns the reason. Wait returns that too, so it is enough
// to check there.
func (g *Group[In]) Go(in In) error {
	err := g.enqueue(in)
	if err == nil {
		return nil
	}
	// A refusal cancels nothing: Close lets the jobs already accepted finish.
	if cause := context.Cause(g.batch.ctx); cause == errGroupOver { //nolint:errorlint // ours, unwrapped
		return cause
	}
	g.batch.note(err)
	return g.batch.err()
}

// Wait blocks until the group's jobs have ended, and returns the first failure:
// a [*JobError], or a bare ctx.Err() or [ErrPoolNotRunning]. When a job fails or
// times out, or the context ends, no other job starts, and those running are
// cancelled and waited for.
func (g *Group[In]) Wait() error { return g.batch.wait(errGroupOver) }
