package tunny

import (
	"context"
	"sync/atomic"

	"github.com/tunny/tunny/internal/jobctx"
)

// A batch is the jobs of one Group, Map or Stream: they share a context, are
// cancelled together, and are waited for.
type batch[In, Out any] struct {
	scope[In, Out]
	caller  context.Context
	ctx     *jobctx.Bounded       // apart, since jobs may keep it
	failure atomic.Pointer[error] // the first
	unwatch func() bool           // nil unless it watches its caller
}

func (b *batch[In, Out]) init(ctx context.Context, p *PoolOf[In, Out]) {
	b.pool, b.caller, b.ctx = p, ctx, jobctx.NewBounded(ctx)
}

// watchCaller cancels the batch's jobs when its caller's context ends.
func (b *batch[In, Out]) watchCaller() {
	if b.caller.Done() != nil {
		b.unwatch = context.AfterFunc(b.caller, b.cancel)
	}
}

// terms returns those of a job of the batch.
func (b *batch[In, Out]) terms(to owner[In, Out]) terms[In, Out] {
	return terms[In, Out]{ctx: b.ctx, context: batchContext, scope: &b.scope, owner: to, deadline: never}
}

// note records err, unless an earlier failure is recorded.
func (b *batch[In, Out]) note(err error) { b.failure.CompareAndSwap(nil, &err) }

func (b *batch[In, Out]) err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// abort notes err, and cancels the batch's jobs.
func (b *batch[In, Out]) abort(err error) {
	b.note(err)
	b.ctx.End(b.failure.Load())
	b.cancel()
}

// cancel follows the end of the batch's context.
func (b *batch[In, Out]) cancel() {
	callerLeft := b.caller.Err() != nil
	b.pool.mu.Lock()
	defer b.pool.unlock()
	if !b.over {
		b.cancelLocked(callerLeft)
	}
}

// batchError returns what the caller of a batch is told about a job's failure.
func batchError[In any](in In, f failure) error {
	if f.isJobFault() {
		return &JobError{Input: in, Err: f.err}
	}
	return f.err
}

// fail is that of an owner whose first failure stops all its jobs.
func (b *batch[In, Out]) fail(in In, f failure) (bool, error) {
	err := batchError(in, f)
	b.abort(err)
	return true, err
}

// wait blocks until none of the batch's jobs is waiting or running. The batch then
// takes no more, and atEnd runs under the same hold of the lock.
func (b *batch[In, Out]) wait(atEnd func()) {
	p := b.pool
	p.mu.Lock()
	for idle := b.idleLocked(); idle != nil; idle = b.idleLocked() {
		p.mu.Unlock()
		<-idle
		p.mu.Lock()
	}
	b.over = true
	atEnd()
	p.mu.Unlock()
	b.finish()
}

func (b *batch[In, Out]) finish() {
	b.ctx.Finish()
	if b.unwatch != nil {
		b.unwatch()
	}
}
