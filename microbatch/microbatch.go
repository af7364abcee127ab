// Package microbatch gathers the calls of many goroutines into one job of a pool.
//
// A model, a database or a remote API often takes 64 items for little more than
// the price of one. A [Batcher] lets callers who each have one item share that
// price. It has no timer: a free worker takes whatever waits, so a lone call
// waits for nothing, and batches grow with the load.
package microbatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/overload"
)

// Batcher runs single items on a pool whose jobs take slices. It is a
// [tunny.WorkerOf], and may be called from any goroutine. It holds no goroutine
// or timer while it has no calls, so it needs no Close. Make one with [New].
type Batcher[In, Out any] struct {
	pool     *tunny.PoolOf[[]In, []Out]
	maxBatch int
	epoch    time.Time
	spare    *sync.Pool // of calls; a pointer, or the runtime would keep the Batcher alive

	// mu guards the rest, and the fields of batch and call that are marked so. No
	// user code runs under it.
	//
	// While calls are in line, one empty batch waits in the pool on their behalf,
	// and the worker that gets it fills it. If the pool had no room for it, the
	// next running batch to end opens another.
	mu       sync.Mutex
	line     overload.Line[*call[In, Out]]
	detector overload.Detector
	open     *batch[In, Out]
	running  int // batches filled and not yet ended
}

// New returns a Batcher that gives pool up to maxBatch items in each job. It
// panics if pool is nil or maxBatch is under 1.
//
// The job must return one result for each item, in the same order, and may fail
// items singly with [Errors]. It may keep or change its input, and reuse the
// slices that it returns. Its context has no caller's values or deadline, and
// ends when all its callers have gone. As for any job of the pool, returning
// ends it only under [tunny.WithJobTimeout].
//
// The pool may have other callers and other Batchers. Its statistics, options
// and limits apply to batches, not to items.
func New[In, Out any](pool *tunny.PoolOf[[]In, []Out], maxBatch int) *Batcher[In, Out] {
	must(pool != nil, "pool is nil")
	must(maxBatch >= 1, "maxBatch is under 1")
	return &Batcher[In, Out]{pool: pool, maxBatch: maxBatch, epoch: time.Now(), spare: new(sync.Pool)}
}

// Process waits until a batch that holds in has run, and returns the result for
// in. If the batch fails as a whole, it returns what the pool's Process did: the
// job's error, a [*tunny.PanicError], [tunny.ErrPoolNotRunning] and so on.
//
// When ctx ends, Process returns ctx.Err() at once. An item that no worker has
// taken is then left out; one that has been taken runs on with its batch.
//
// Items are taken in order of arrival, except that under overload, as in a
// pool, one that has waited too long to finish is passed over.
func (b *Batcher[In, Out]) Process(ctx context.Context, in In) (out Out, err error) {
	must(ctx != nil, "ctx is a nil context")
	if err := ctx.Err(); err != nil {
		return out, err
	}
	c := b.newCall(ctx, in)
	if opened := b.join(c); opened != nil {
		if c.place.Cancellable {
			go opened.sendUnlabelled()
		} else {
			opened.send() // c will be in it, and cannot leave early, so it needs no other goroutine
		}
	}

	if !c.place.Cancellable {
		<-c.answered
	} else {
		select {
		case <-c.answered:
		case <-c.done:
			if b.leave(c) {
				return out, ctx.Err() // c is not reused, since a batch may still hold it
			}
			<-c.answered
		}
	}
	out, err = c.out, c.err
	b.recycle(c)
	return out, err
}

// join puts c in line. If the line was empty, it returns a batch to be sent.
func (b *Batcher[In, Out]) join(c *call[In, Out]) *batch[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line.Push(&c.place)
	if b.line.Len() > 1 {
		return nil
	}
	return b.openLocked()
}

// leave gives up c, unless its answer is already on its way.
func (b *Batcher[In, Out]) leave(c *call[In, Out]) (left bool) {
	b.mu.Lock()
	var unwanted *batch[In, Out]
	switch taken := c.batch; {
	case c.place.Waiting():
		b.line.Remove(&c.place)
		b.detector.Lost(b.now()-c.place.Arrived, b.line.Len() == 0)
		if b.line.Len() == 0 {
			unwanted, b.open = b.open, nil
		}
	case taken == nil: // a worker saw first that the caller had gone
	case taken.ended:
		b.mu.Unlock()
		return false
	default:
		c.left = true
		if c.sampled {
			taken.sample.Left = b.now()
		}
		if taken.callers--; taken.callers == 0 {
			unwanted = taken
		}
	}
	b.mu.Unlock()
	if unwanted != nil {
		unwanted.cancel()
	}
	return true
}

func (b *Batcher[In, Out]) now() time.Duration { return time.Since(b.epoch) }

// must panics, naming the argument, when a caller breaks a precondition.
func must(ok bool, complaint string) {
	if !ok {
		panic(errors.New("microbatch: " + complaint))
	}
}
