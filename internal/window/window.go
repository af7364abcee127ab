// Package window puts values that arrive out of order back in order, in bounded
// memory. One producer hands out slots, any goroutine fills one, and one consumer
// takes the values in the order of the slots.
package window

import (
	"context"
	"sync/atomic"
)

// Slots come in chunks, so that a short run allocates little, and the producer
// and the consumer meet only once a chunk.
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

// bell wakes the consumer.
type bell struct {
	wanted atomic.Bool
	rung   chan struct{}
}

// Fill gives the slot its value. It must be called once.
func (s *Slot[T]) Fill(value T) {
	b := s.bell
	s.value = value
	// Take asks for the bell and then looks again, and this does the reverse, so
	// at least one of the two sees the other.
	s.filled.Store(true)
	if b.wanted.Load() && b.wanted.Swap(false) {
		select {
		case b.rung <- struct{}{}:
		default:
		}
	}
}

type cursor[T any] struct {
	chunk *chunk[T]
	index int
}

// Window is a bounded sequence of slots. Init prepares it.
type Window[T any] struct {
	bell   bell
	spent  chan struct{} // a token for each chunk that the consumer has left
	head   cursor[T]     // the consumer's
	_      [64]byte
	tail   cursor[T] // the producer's
	oldest *chunk[T] // the next to be reused
	unmade int       // chunks that may still be allocated
}

// Init bounds the slots handed out and not yet taken by limit, which is at
// least 32.
func (w *Window[T]) Init(limit int) {
	w.unmade = limit / chunkLen
	w.bell.rung, w.spent = make(chan struct{}, 1), make(chan struct{}, w.unmade)
	w.oldest = w.newChunk()
	w.head.chunk, w.tail.chunk = w.oldest, w.oldest
}

func (w *Window[T]) newChunk() *chunk[T] {
	w.unmade--
	c := new(chunk[T])
	for i := range c.slots {
		c.slots[i].bell = &w.bell
	}
	return c
}

// Peek returns the producer's next slot.
func (w *Window[T]) Peek() *Slot[T] { return &w.tail.chunk.slots[w.tail.index] }

// MakeRoom waits until there is a slot after the next, and reports false if ctx
// ends first. Unless the next slot is the last, call it before handing that out.
func (w *Window[T]) MakeRoom(ctx context.Context) bool {
	if w.tail.index < chunkLen-1 {
		return true
	}
	if w.unmade > 0 && len(w.spent) == 0 {
		w.tail.chunk.next = w.newChunk()
		return true
	}
	select {
	case <-w.spent:
	case <-ctx.Done():
		return false
	}
	reused := w.oldest
	w.oldest, reused.next = reused.next, nil
	w.tail.chunk.next = reused
	return true
}

// Advance moves the producer past the slot that it has handed out.
func (w *Window[T]) Advance() { w.tail.advance() }

func (c *cursor[T]) advance() {
	if c.index++; c.index == chunkLen {
		c.chunk, c.index = c.chunk.next, 0
	}
}

// Take returns the next value if it has arrived. If not, Filled will say when
// to try again.
func (w *Window[T]) Take() (value T, ok bool) {
	s := &w.head.chunk.slots[w.head.index]
	if !s.filled.Load() {
		if w.bell.wanted.Store(true); !s.filled.Load() {
			return value, false
		}
	}
	value = s.value
	*s = Slot[T]{bell: s.bell}
	if w.head.advance(); w.head.index == 0 {
		w.spent <- struct{}{}
	}
	return value, true
}

// Filled receives when some slot has been filled since a Take failed.
func (w *Window[T]) Filled() <-chan struct{} { return w.bell.rung }
