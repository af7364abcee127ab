package tunny

import (
	"context"
	"sync"
	"sync/atomic"
)

// batch is the jobs of one Group, Map or Stream: they share a context, and are
// cancelled together.
type batch struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	unwatch func() bool // nil if the caller's context cannot end
	pool    interface{ cancelBatch(*batch) }
	failure atomic.Pointer[error] // the first

	// The pool's mu guards these.
	holds    int       // its jobs in the queue, its workers, and the like
	idle     sync.Cond // signalled when holds reaches 0
	accepted uint64    // into the queue
	over     error     // why it takes no more jobs
}

// openBatch sets up b, and has its jobs dropped and abandoned when it fails or
// ctx ends. The caller must end it.
func (p *PoolOf[In, Out]) openBatch(ctx context.Context, b *batch) {
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.pool, b.idle.L = p, &p.mu
	if ctx.Done() != nil {
		b.unwatch = context.AfterFunc(ctx, func() {
			<-b.ctx.Done() // ctx ends its children in no fixed order
			p.cancelBatch(b)
		})
	}
}

// note records err, unless an earlier failure is recorded.
func (b *batch) note(err error) { b.failure.CompareAndSwap(nil, &err) }

// abort notes err, and cancels the batch's jobs.
func (b *batch) abort(err error) {
	b.note(err)
	b.end(b.err())
	b.pool.cancelBatch(b)
}

func (b *batch) end(cause error) {
	b.cancel(cause)
	if b.unwatch != nil {
		b.unwatch()
	}
}

func (b *batch) err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// wait blocks until none of the batch's jobs is queued or running, and ends the
// batch. Jobs that come later are refused with late.
func (b *batch) wait(late error) error {
	b.idle.L.Lock()
	for b.holds > 0 {
		b.idle.Wait()
	}
	b.over = late
	b.idle.L.Unlock()
	b.end(late)
	return b.err()
}

func (b *batch) holdLocked() {
	if b != nil {
		b.holds++
	}
}

func (b *batch) releaseLocked() {
	if b != nil {
		if b.holds--; b.holds == 0 {
			b.idle.Broadcast()
		}
	}
}

func (p *PoolOf[In, Out]) cancelBatch(b *batch) {
	cancelled := failure{Cancelled, b.ctx.Err()}
	p.mu.Lock()
	defer p.unlock()
	if b.over != nil {
		return
	}
	if b.over = cancelled.err; b.holds == 0 {
		return
	}
	for place := range p.queue.jobs.All() {
		if place.Value().batch == b {
			p.dropLocked(place, cancelled)
		}
	}
	for m := range p.maps.All() {
		if &m.Value.batch == b {
			p.dropMapLocked(m, cancelled)
		}
	}
	for _, w := range p.workers {
		if w.batch == b && w.isRunningLocked() {
			w.abandonLocked(cancelled.err)
		}
	}
}
