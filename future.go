package tunny

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tunny/tunny/internal/fifo"
)

// Future is the result, now or to come, of a job given to Submit or TrySubmit.
// Any number of goroutines may wait for it, any number of times.
type Future[Out any] struct {
	out Out
	err error

	mu      sync.Mutex
	settled atomic.Bool   // written under mu, after out and err
	done    chan struct{} // made only for someone who has to wait
	unwatch func() bool
}

// Submit queues a job, blocking while the queue is full. It returns ctx.Err() or
// [ErrPoolNotRunning] if the job was not accepted. Queued jobs start in order.
//
// ctx governs the job as it does in Process: when it ends, the future settles
// with ctx.Err(), and a job that has not started never does.
func (p *PoolOf[In, Out]) Submit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, in, waitForRoom)
}

// TrySubmit is Submit, but returns [ErrOverloaded] rather than block.
func (p *PoolOf[In, Out]) TrySubmit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, in, giveUp)
}

func (p *PoolOf[In, Out]) submit(ctx context.Context, in In, full whenFull) (*Future[Out], error) {
	f := new(Future[Out])
	j := job[In, Out]{in: in, to: f, kind: submitJob}
	j.ctx, j.plain = p.contextOf(ctx)
	if !j.plain && ctx.Done() != nil {
		j.watch = new(watch[In, Out])
	}
	if err := p.enqueue(ctx, &j, full); err != nil {
		return nil, err
	}
	if at := j.watch; at != nil {
		f.onSettled(context.AfterFunc(ctx, func() { p.cancelSubmitted(at, f, ctx.Err()) }))
	}
	return f, nil
}

// watch says where a submitted job is, so that a cancel need not search for it.
// The pool's lock guards it.
type watch[In, Out any] struct {
	queued bool
	place  fifo.Place[job[In, Out]]
	worker *workerWrapper[In, Out] // which may have moved on
}

func (p *PoolOf[In, Out]) cancelSubmitted(at *watch[In, Out], f *Future[Out], reason error) {
	p.mu.Lock()
	defer p.unlock()
	if at.queued {
		p.dropLocked(at.place, failure{Cancelled, reason})
	} else if at.worker != nil && at.worker.isRunningForLocked(f) {
		at.worker.abandonLocked(reason)
	}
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
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done == nil {
		f.done = make(chan struct{})
		if f.settled.Load() {
			close(f.done)
		}
	}
	return f.done
}

// onSettled has unwatch called once the future is settled, which it may be already.
func (f *Future[Out]) onSettled(unwatch func() bool) {
	f.mu.Lock()
	settled := f.settled.Load()
	if !settled {
		f.unwatch = unwatch
	}
	f.mu.Unlock()
	if settled {
		unwatch()
	}
}

func (f *Future[Out]) deliver(out Out, err error) {
	f.out, f.err = out, err
	f.mu.Lock()
	f.settled.Store(true)
	done, unwatch := f.done, f.unwatch
	f.unwatch = nil
	if done != nil {
		close(done)
	}
	f.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
}
