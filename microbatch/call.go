package microbatch

import (
	"context"

	"github.com/tunny/tunny/internal/overload"
)

// call is one caller's item, from Process until its answer.
type call[In, Out any] struct {
	in   In
	done <-chan struct{} // of the caller's context

	// The Batcher's lock guards these.
	place   overload.Place[*call[In, Out]]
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
	c.in, c.done = in, ctx.Done()
	c.place.Cancellable = c.done != nil
	if c.place.Cancellable {
		c.place.Arrived, c.place.Deadline = b.now(), overload.Never
		if deadline, ok := ctx.Deadline(); ok {
			c.place.Deadline = deadline.Sub(b.epoch)
		}
	}
	return c
}

// recycle keeps an answered call for reuse, with nothing of its caller's.
func (b *Batcher[In, Out]) recycle(c *call[In, Out]) {
	var zero call[In, Out]
	c.in, c.done, c.out, c.err = zero.in, nil, zero.out, nil
	c.batch, c.sampled = nil, false
	b.spare.Put(c)
}

// cancelled reports whether the caller's context has ended, though the caller
// may not have woken yet.
func (c *call[In, Out]) cancelled() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
