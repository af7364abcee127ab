package backlog

import (
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
)

// A Batch is the jobs of one caller, who needs them all. Under overload it counts as one
// call, and once it has begun it is not passed over. The zero value is empty.
type Batch[T any] struct {
	waiting, running list.List[*Entry[T]]
	begun            bool

	// The rest is for a batch whose caller can leave.
	cancellable, arrived, sampled bool
	sample                        overload.Sample
	held, heldSince               time.Duration // how long it has had any worker
}

// MayLeave says that the batch's caller may leave, and will at the deadline.
func (g *Batch[T]) MayLeave(deadline time.Duration) {
	g.cancellable, g.sample.Deadline, g.sample.Left = true, deadline, overload.Never
}

// Empty reports whether none of its entries is waiting or running.
func (g *Batch[T]) Empty() bool { return g.waiting.Len() == 0 && g.running.Len() == 0 }

// FirstWaiting returns its first entry that is Waiting, or nil.
func (g *Batch[T]) FirstWaiting() *Entry[T] {
	if g.waiting.Len() == 0 {
		return nil
	}
	return g.waiting.Front().Value
}

// Running returns its entries that have started and not ended.
func (g *Batch[T]) Running() (entries []*Entry[T]) {
	for node := range g.running.All() {
		entries = append(entries, node.Value)
	}
	return entries
}

// inAHurry reports whether g's caller may be one of those that d sees leave.
func (g *Batch[T]) inAHurry(d *overload.Detector, now time.Duration) bool {
	return g.cancellable && now-g.sample.Arrived <= d.Patience()
}

func (b *Backlog[T]) joinBatch(e *Entry[T]) {
	g := e.Batch
	e.inBatch.Value = e
	g.waiting.PushBack(&e.inBatch)
	if !g.cancellable || g.begun {
		return
	}
	if !g.arrived {
		g.arrived, g.sample.Arrived = true, b.cfg.Now()
	}
	e.place.Cancellable, e.place.Arrived, e.place.Deadline = true, g.sample.Arrived, g.sample.Deadline
}

// firstOfBatch returns the entry to start in e's place, which is most often e: a batch's later
// job must not go ahead of those that were passed over.
func (e *Entry[T]) firstOfBatch() *Entry[T] {
	if g := e.Batch; g != nil && !g.begun {
		for node := range g.waiting.All() {
			if node.Value.lane == e.lane {
				return node.Value
			}
		}
	}
	return e
}

// begin sees that none of g's jobs is passed over, and puts those that were back in order.
func (g *Batch[T]) begin() {
	g.begun = true
	for node := g.waiting.Back(); g.cancellable && node != nil; node = node.Prev() {
		e := node.Value
		e.lane.lines[e.Class].Keep(&e.place)
	}
}

func (b *Backlog[T]) startInBatch(e *Entry[T]) {
	g := e.Batch
	e.inBatch.Remove()
	g.running.PushBack(&e.inBatch)
	if g.cancellable && g.running.Len() == 1 {
		g.heldSince = b.cfg.Now()
	}
}

// leaveBatch takes a sample when the last job of a batch that has begun is gone.
func (b *Backlog[T]) leaveBatch(e *Entry[T]) {
	g := e.Batch
	e.inBatch.Remove()
	if !g.cancellable || g.sampled {
		return
	}
	if e.state == running && g.running.Len() == 0 {
		g.held += b.cfg.Now() - g.heldSince
	}
	if g.begun && g.Empty() {
		g.sampled, g.sample.Ended = true, b.cfg.Now()
		g.sample.Started = g.sample.Ended - g.held
		b.learn(e, g.sample)
	}
}
