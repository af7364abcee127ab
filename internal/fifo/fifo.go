// Package fifo is a queue from whose middle a value can be removed in constant
// time. Values lie side by side in chunks, so that a CPU reading what another
// wrote can fetch ahead, and memory follows the length of the queue.
package fifo

import (
	"iter"
	"math/bits"

	"github.com/tunny/tunny/internal/list"
)

const (
	chunkLen = 32
	// maxSpare bounds the chunks that an empty queue keeps for reuse.
	maxSpare = 64
)

type chunk[T any] struct {
	live   uint32 // a bit for each value still in the queue
	used   int
	values [chunkLen]T
}

// Place is where a value is. It is valid until the value is removed.
type Place[T any] struct {
	node  *list.Node[chunk[T]]
	index int
}

// Value returns the value's address.
func (p Place[T]) Value() *T { return &p.node.Value.values[p.index%chunkLen] }

// Queue is a sequence of values. The zero value is empty and holds no memory.
type Queue[T any] struct {
	len    int
	chunks list.List[chunk[T]] // each has a live value
	spare  list.List[chunk[T]]
}

// Len returns the number of values.
func (q *Queue[T]) Len() int { return q.len }

// Push appends a zero value, for the caller to fill in.
func (q *Queue[T]) Push() Place[T] {
	node := q.chunks.Back()
	if node == nil || node.Value.used == chunkLen {
		node = q.grow()
	}
	c := &node.Value
	c.live |= 1 << (c.used % chunkLen)
	c.used++
	q.len++
	return Place[T]{node, c.used - 1}
}

func (q *Queue[T]) grow() *list.Node[chunk[T]] {
	node := q.spare.Back()
	if node == nil {
		node = new(list.Node[chunk[T]])
	} else {
		node.Remove()
	}
	q.chunks.PushBack(node)
	return node
}

// Front returns the place of the first value. The queue must not be empty.
func (q *Queue[T]) Front() Place[T] {
	node := q.chunks.Front()
	return Place[T]{node, bits.TrailingZeros32(node.Value.live)}
}

// Remove takes a value out of the queue, and lets go of it.
func (q *Queue[T]) Remove(p Place[T]) {
	var zero T
	*p.Value() = zero
	c := &p.node.Value
	c.live &^= 1 << (p.index % chunkLen)
	q.len--
	if c.live == 0 {
		c.used = 0
		p.node.Remove()
		if q.spare.Len() < maxSpare {
			q.spare.PushBack(p.node)
		}
	}
}

// All yields the places from the front. The loop may remove the one it is given.
func (q *Queue[T]) All() iter.Seq[Place[T]] {
	return func(yield func(Place[T]) bool) {
		for node := range q.chunks.All() {
			for live := node.Value.live; live != 0; live &= live - 1 {
				if !yield(Place[T]{node, bits.TrailingZeros32(live)}) {
					return
				}
			}
		}
	}
}
