package tunny

import (
	"context"
	"sync/atomic"

	"github.com/tunny/tunny/internal/jobctx"
)

// Future is the result, now or to come, of a job given to Submit or TrySubmit.
// Any number of goroutines may wait for it, any number of times.
type Future[Out any] struct {
	reply[Out]
	settled atomic.Bool                // written after reply
	done    atomic.Pointer[doneSignal] // made only for someone who has to wait
}

type doneSignal struct {
	c      chan struct{}
	closed atomic.Bool
}

// Submit queues a job, blocking while the queue is full. It returns ctx.Err() or
// [ErrPoolNotRunning] if the job was not accepted. Queued jobs start in order.
//
// ctx governs the job as it does in Process: when it ends, the future settles
// with ctx.Err(), and a job that has not started never does. If ctx is another
// job's, the new job outlives that one, and is governed by its caller's context.
func (p *PoolOf[In, Out]) Submit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, &in, waitForRoom)
}

// TrySubmit is Submit, but returns [ErrOverloaded] rather than block.
func (p *PoolOf[In, Out]) TrySubmit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, &in, giveUp)
}

func (p *PoolOf[In, Out]) submit(ctx context.Context, in *In, full whenFull) (*Future[Out], error) {
	f := new(Future[Out])
	var j job[In, Out]
	var source ending
	j.in, j.owner, j.awaited = *in, (*futureJob[In, Out])(f), true
	if j.setContext(ctx, p); j.context != noContext {
		ctx = handedOn(ctx)
		j.setContext(ctx, p)
		if done := j.done(); done != nil {
			source = jobctx.Source(ctx, done)
		}
	}
	if err := p.enqueue(ctx, &j, source, full); err != nil {
		return nil, err
	}
	return f, nil
}

// handedOn returns the context that governs a queued job, given that it may come
// from a job whose own context ends when it returns.
func handedOn(ctx context.Context) context.Context {
	ctx, _ = jobctx.Caller(ctx)
	return ctx
}

// Wait returns the job's result and error, as Process would have. If ctx ends
// first it returns ctx.Err(), and the job is not affected.
func (f *Future[Out]) Wait(ctx context.Context) (out Out, err error) {
	mustHaveContext(ctx)
	if !f.settled.Load() {
		select {
		case <-f.Done():
		case <-ctx.Done():
			if !f.settled.Load() {
				return out, ctx.Err()
			}
		}
	}
	return f.out, f.err
}

// Done returns a channel that is closed once Wait would not block.
func (f *Future[Out]) Done() <-chan struct{} {
	if f.done.Load() == nil {
		f.done.CompareAndSwap(nil, &doneSignal{c: make(chan struct{})})
	}
	// deliver writes settled and then reads done, and this does the reverse, so one
	// of the two closes it.
	done := f.done.Load()
	if f.settled.Load() {
		done.close()
		<-done.c // the other may be a moment behind
	}
	return done.c
}

func (d *doneSignal) close() {
	if !d.closed.Swap(true) {
		close(d.c)
	}
}

// futureJob is a Future as the owner of its job.
type futureJob[In, Out any] Future[Out]

func (*futureJob[In, Out]) fail(_ In, f failure) (bool, error) { return true, f.err }

func (f *futureJob[In, Out]) deliver(_ int, r reply[Out]) {
	f.reply = r
	f.settled.Store(true)
	if done := f.done.Load(); done != nil {
		done.close()
	}
}
