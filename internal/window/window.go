// Package window puts values that arrive out of order back in order, in bounded
// memory. One producer hands out slots, any goroutine fills one, and one consumer
// takes the values in the order of the slots.
package window

import (
	"context"
	"sync/atomic"
)

// Slots come in chunks, so that a short run allocates little.
const chunkLen = 16

type chunk[T any] struct {
	slots [chunkLen]Slot[T]
	next  *chunk[T] // set before the last slot is handed out
}

// Slot is the place of one value.
type Slot[T any] struct {
	value  T
	filled atomic.Bool
	bell   *bell
}

// A bell wakes one goroutine. That asks for it and then looks again for what it
// wants, and whoever rings does the reverse, so one of the two sees the other.
type bell struct {
	wanted atomic.Bool
	rung   chan struct{}
}

func (b *bell) ring() {
	if b.wanted.Load() && b.wanted.Swap(false) {
		select {
		case b.rung <- struct{}{}:
		default:
		}
	}
}

// Fill gives the slot its value. It must be called once.
func (s *Slot[T]) Fill(value T) {
	b := s.bell
	s.value = value
	s.filled.Store(true)
	b.ring()
}

type cursor[T any] struct {
	chunk *chunk[T]
	count uint64 // of the slots behind it
}

func (c *cursor[T]) slot() *Slot[T] { return &c.chunk.slots[c.count%chunkLen] }

func (c *cursor[T]) advance() {
	if c.count++; c.count%chunkLen == 0 {
		c.chunk = c.chunk.next
	}
}

// Window is a sequence of slots. Make one with New.
type Window[T any] struct {
	filled, freed bell
	wakeAt        atomic.Uint64 // the value of released that the producer waits for
	_             [64]byte

	head     cursor[T]     // the consumer's
	released atomic.Uint64 // values that it is done with
	_        [64]byte

	tail   cursor[T] // the producer's
	seen   uint64    // released, when it last looked
	oldest cursor[T] // the start of the next chunk to be reused
}

// New returns an empty window.
func New[T any]() *Window[T] {
	w := new(Window[T])
	w.filled.rung, w.freed.rung = make(chan struct{}, 1), make(chan struct{}, 1)
	w.oldest.chunk = w.newChunk()
	w.head, w.tail = w.oldest, w.oldest
	return w
}

// Reset readies the window for another producer and consumer. The last producer must
// have stopped, and every slot that it peeked at must have been taken.
func (w *Window[T]) Reset() {
	w.oldest.chunk.next, w.oldest.count = nil, 0
	w.head, w.tail, w.seen = w.oldest, w.oldest, 0
	w.released.Store(0)
}

func (w *Window[T]) newChunk() *chunk[T] {
	c := new(chunk[T])
	for i := range c.slots {
		c.slots[i].bell = &w.filled
	}
	return c
}

// Peek returns the producer's next slot, which it may fill or hand out.
func (w *Window[T]) Peek() *Slot[T] {
	if w.tail.count%chunkLen == chunkLen-1 && w.tail.chunk.next == nil {
		w.tail.chunk.next = w.spareChunk()
	}
	return w.tail.slot()
}

func (w *Window[T]) spareChunk() *chunk[T] {
	if w.seen = w.released.Load(); w.seen < w.oldest.count+chunkLen {
		return w.newChunk()
	}
	c := w.oldest.chunk
	w.oldest, c.next = cursor[T]{c.next, w.oldest.count + chunkLen}, nil
	return c
}

// Advance moves the producer past the slot from Peek, and returns the number that it has passed.
func (w *Window[T]) Advance() uint64 {
	w.tail.advance()
	return w.tail.count
}

// AwaitRoom returns once fewer than limit slots are in use, or false if ctx ends
// first. If it must wait, it waits for room for step slots, to wake less often.
func (w *Window[T]) AwaitRoom(ctx context.Context, limit, step uint64) bool {
	if w.tail.count-w.seen < limit {
		return true
	}
	if w.seen = w.released.Load(); w.tail.count-w.seen < limit {
		return true
	}
	enough := w.tail.count - limit + step
	w.wakeAt.Store(enough)
	for {
		if w.freed.wanted.Store(true); w.released.Load() >= enough {
			return true
		}
		select {
		case <-w.freed.rung:
		case <-ctx.Done():
			return false
		}
	}
}

// Take returns the next value if it has arrived. If not, Filled will say when
// to try again.
func (w *Window[T]) Take() (value T, ok bool) {
	s := w.head.slot()
	if !s.filled.Load() {
		if w.filled.wanted.Store(true); !s.filled.Load() {
			return value, false
		}
	}
	value = s.value
	*s = Slot[T]{bell: s.bell}
	w.head.advance()
	return value, true
}

// Release frees the slots of the values taken so far.
func (w *Window[T]) Release() {
	w.released.Store(w.head.count)
	if w.freed.wanted.Load() && w.head.count >= w.wakeAt.Load() {
		w.freed.ring()
	}
}

// Filled receives when some slot has been filled since a Take failed.
func (w *Window[T]) Filled() <-chan struct{} { return w.filled.rung }
