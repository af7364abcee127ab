package tunny

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tunny/tunny/internal/jobctx"
)

var errGroupOver = errors.New("tunny: Group.Go called after Wait returned")

// Group is a set of queued jobs that are waited for, and fail, together. Their
// results are discarded. Make one with [PoolOf.Group], and always call Wait.
type Group[In any] struct {
	jobs interface { // hides the type of the results
		add(In) error
		join() error
	}
}

// groupJobs is a Group as the owner of its jobs.
type groupJobs[In, Out any] struct {
	batch[In, Out]
	joined     atomic.Bool
	unwatchJob func() bool // nil unless it was made with another job's context
}

// Group returns an empty group, whose jobs are governed by ctx. If ctx is another
// job's, the group is cancelled when that job is, but not because it returns.
func (p *PoolOf[In, Out]) Group(ctx context.Context) *Group[In] {
	mustHaveContext(ctx)
	g := new(groupJobs[In, Out])
	caller, ofJob := jobctx.Caller(ctx)
	g.init(caller, p)
	g.watchCaller()
	if ofJob {
		follow := func() {
			if err := ctx.Err(); err != nil && context.Cause(ctx) != jobctx.ErrFinished { //nolint:errorlint // ours, unwrapped
				g.abort(err)
			}
		}
		follow()
		g.unwatchJob = context.AfterFunc(ctx, follow)
	}
	return &Group[In]{g}
}

// Go queues a job, blocking while the queue is full, unless the caller is one of
// the pool's own jobs. It may be called from any goroutine until Wait returns.
//
// It refuses the job once the group has failed, its context has ended, the pool
// is closed or Wait has returned, and returns the reason. The next Wait returns that
// too, so it is enough to check there.
func (g *Group[In]) Go(in In) error { return g.jobs.add(in) }

// Wait blocks until the group's jobs have ended, and returns the first failure:
// a [*JobError], or a bare ctx.Err() or [ErrPoolNotRunning]. When a job fails or
// times out, or the context ends, no other job starts, and those running are
// cancelled and waited for.
func (g *Group[In]) Wait() error { return g.jobs.join() }

func (g *groupJobs[In, Out]) add(in In) error {
	err := g.pool.enqueue(g.ctx, &job[In, Out]{g.terms(g), in}, nil, waitForRoom)
	switch {
	case err == nil:
		return nil
	case g.joined.Load():
		g.note(errGroupOver)
		return errGroupOver
	}
	g.note(err) // a refusal cancels nothing: Close lets the jobs already accepted finish
	return g.err()
}

func (g *groupJobs[In, Out]) join() (err error) {
	g.wait(func() {
		err = g.err() // before a job that comes too late can add to it
		g.joined.Store(true)
	})
	if g.unwatchJob != nil {
		g.unwatchJob()
	}
	return err
}

func (g *groupJobs[In, Out]) deliver(_ int, r reply[Out]) {
	if r.err == nil {
		g.pool.discard(r.out)
	}
}
