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
	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/intercept"
)

// Batcher runs single items on a pool whose jobs take slices. It is a
// [tunny.WorkerOf], and may be called from any goroutine. It holds no goroutine
// or timer while it has no calls, so it needs no Close. Make one with [New].
type Batcher[In, Out any] struct {
	pool        *tunny.PoolOf[[]In, []Out]
	maxBatch    int
	maxCost     int64
	costOf      func(In) int64                           // nil without WithMaxCost
	laneOf      func(context.Context, []In) backlog.Lane // nil if the pool has no lanes
	maxWaiting  int                                      // negative without WithMaxWaiting
	strictOrder bool
	closing     <-chan struct{}
	epoch       time.Time
	spare       *sync.Pool // of calls; a pointer, or the runtime would keep the Batcher alive

	// mu guards the rest, and the fields of batch and call that are marked so. No
	// user code runs under it.
	mu     sync.Mutex
	only   lane[In, Out] // used if the pool has no lanes
	lanes  laneSet[In, Out]
	joined uint64 // calls so far
}

// New returns a Batcher that gives pool up to maxBatch items in each job. It
// panics if pool is nil, maxBatch is under 1 or the pool has a budget: use
// [WithMaxCost] in place of [tunny.WithBudget].
//
// The job must return one result for each item, in the same order, and may fail
// items singly with [Errors]. It may keep or change its input, and reuse the
// slices that it returns. Its context has no caller's values or deadline, and
// ends when all its callers have gone. As for any job of the pool, returning
// ends it only under [tunny.WithJobTimeout].
//
// On a pool with lanes, the lane function is asked once for each item, with its
// caller's context and a slice of one. A batch holds the items of one lane.
//
// On a pool with [tunny.WithMaxWaiting](n), an item is refused when (size + n) ×
// maxBatch wait or run. A flood in one lane leaves room for the others.
//
// The pool may have other callers and other Batchers. Its statistics and other
// options apply to batches, not to items.
func New[In, Out any](pool *tunny.PoolOf[[]In, []Out], maxBatch int, opts ...Option) *Batcher[In, Out] {
	must(pool != nil, "pool is nil")
	must(maxBatch >= 1, "maxBatch is under 1")
	settings := intercept.SettingsOf(pool)
	must(!settings.HasBudget, "the pool has tunny.WithBudget, which cannot cost a batch before it is filled; use WithMaxCost")
	b := &Batcher[In, Out]{
		pool:        pool,
		maxBatch:    maxBatch,
		maxWaiting:  settings.MaxWaiting,
		strictOrder: settings.StrictOrder,
		closing:     settings.Closing,
		epoch:       time.Now(),
		spare:       new(sync.Pool),
	}
	b.maxCost, b.costOf = costOption[In](opts)
	b.only.level = new(level)
	if settings.LaneOf != nil {
		b.laneOf = settings.LaneOf.(func(context.Context, []In) backlog.Lane)
	}
	return b
}

// Process waits until a batch that holds in has run, and returns the result for
// in. If the batch fails as a whole, it returns what the pool's Process did: the
// job's error, a [*tunny.PanicError], [tunny.ErrPoolNotRunning] and so on.
//
// When ctx ends, Process returns ctx.Err() at once. An item that no worker has
// taken is then left out; one that has been taken runs on with its batch.
//
// A lane's items are taken in order of arrival, except that under overload, as
// in a pool, one that has waited too long to finish is passed over.
func (b *Batcher[In, Out]) Process(ctx context.Context, in In) (out Out, err error) {
	must(ctx != nil, "ctx is a nil context")
	if err := ctx.Err(); err != nil {
		return out, err
	}
	c := b.newCall(ctx, in)
	id, err := b.describe(ctx, c)
	if err != nil {
		return out, err
	}
	opened, err := b.join(c, id)
	switch {
	case err != nil:
		b.recycle(c)
		return out, err
	case opened == nil:
	case opened.cancellable:
		go opened.sendUnlabelled()
	default:
		opened.send() // c will be in it, and cannot leave early, so it needs no other goroutine
	}

	if !c.place.Cancellable {
		<-c.answered
	} else {
		select {
		case <-c.answered:
		case <-c.place.Done:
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

// join puts c in line, or refuses it. It may return a batch to be sent.
func (b *Batcher[In, Out]) join(c *call[In, Out], id backlog.Lane) (*batch[In, Out], error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &b.only
	if b.laneOf != nil {
		l = b.lanes.get(id)
	}
	if !b.hasRoomLocked(l) {
		b.trimLocked(l)
		if isClosed(b.closing) {
			return nil, tunny.ErrPoolNotRunning
		}
		return nil, tunny.ErrOverloaded
	}
	before := b.wantedLocked(l)
	b.joined++
	c.lane, c.number = l, b.joined
	l.line.push(c)
	l.bulk += c.bulk
	l.hold(1)
	if b.wantedLocked(l) <= max(before, l.open.Len()) {
		return nil, nil
	}
	return b.openLocked(l), nil
}

// leave gives up c, unless its answer is already on its way.
func (b *Batcher[In, Out]) leave(c *call[In, Out]) (left bool) {
	b.mu.Lock()
	var unwanted *batch[In, Out]
	switch taken := c.batch; {
	case c.place.Waiting():
		b.dropLocked(c)
		b.trimLocked(c.lane)
	case taken == nil: // a worker saw first that the caller had gone
	case taken.ended:
		b.mu.Unlock()
		return false
	default:
		c.left = true
		if c.sampled {
			taken.sample.Left = b.now()
		}
		taken.callers--
		if taken.callers == 0 {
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
