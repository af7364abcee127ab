package microbatch

import (
	"context"
	"runtime/debug"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/backlog"
)

// fullBulk is the bulk of an item that costs all that a batch may. Unlike costs,
// bulks can be added up with no overflow.
const fullBulk = 1 << 16

// call is one caller's item, from Process until its answer.
type call[In, Out any] struct {
	in   In
	cost int64
	bulk int64 // its cost, in parts of fullBulk

	// The Batcher's lock guards these.
	place   place[In, Out]
	lane    *lane[In, Out]
	number  uint64          // in order of joining
	batch   *batch[In, Out] // that took it
	left    bool            // its caller has left that batch
	sampled bool            // it is that batch's sample

	out      Out
	err      error
	answered chan struct{} // gets one value, after out and err are set
}

func (b *Batcher[In, Out]) newCall(ctx context.Context, in In) *call[In, Out] {
	c, ok := b.spare.Get().(*call[In, Out])
	if !ok {
		c = &call[In, Out]{answered: make(chan struct{}, 1)}
		c.place.Value = c
	}
	c.in, c.place.Done = in, ctx.Done()
	c.place.Cancellable = c.place.Done != nil
	if c.place.Cancellable {
		c.place.Arrived, c.place.Deadline = b.now(), never
		if deadline, ok := ctx.Deadline(); ok {
			c.place.Deadline = deadline.Sub(b.epoch)
		}
	}
	return c
}

// describe gives c its cost and returns its lane, or the reason to refuse it.
func (b *Batcher[In, Out]) describe(ctx context.Context, c *call[In, Out]) (backlog.Lane, error) {
	if b.costOf != nil {
		c.cost = b.costOf(c.in)
		must(c.cost >= 0, "WithMaxCost: an item's cost is negative")
		if c.cost > b.maxCost {
			return backlog.Lane{}, tunny.ErrTooLarge
		}
		c.bulk = int64(float64(c.cost) / float64(b.maxCost) * fullBulk)
	}
	if b.laneOf == nil {
		return backlog.Lane{}, nil
	}
	return b.findLane(ctx, c.in)
}

// findLane returns the lane function's panic as an error, like a job's.
func (b *Batcher[In, Out]) findLane(ctx context.Context, in In) (id backlog.Lane, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &tunny.PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return b.laneOf(ctx, []In{in}), nil
}

// dropLocked takes a call whose caller has gone out of its line.
func (b *Batcher[In, Out]) dropLocked(c *call[In, Out]) {
	c.lane.line.lose(c, b.now())
	c.lane.bulk -= c.bulk
	c.lane.hold(-1)
}

// recycle keeps an answered call for reuse, with nothing of its caller's.
func (b *Batcher[In, Out]) recycle(c *call[In, Out]) {
	var zero call[In, Out]
	c.in, c.place.Done, c.out, c.err = zero.in, nil, zero.out, nil
	c.lane, c.batch, c.sampled = nil, nil, false
	b.spare.Put(c)
}

// cancelled reports whether the caller's context has ended, though the caller
// may not have woken yet.
func (c *call[In, Out]) cancelled() bool { return isClosed(c.place.Done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
