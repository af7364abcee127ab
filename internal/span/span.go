// Package span shares the indexes of a slice among goroutines. Each takes
// indexes from a span of its own without contention, and one that has none
// steals half of another's, so no index waits behind a slow one.
package span

import (
	"math"
	"sync/atomic"

	"github.com/tunny/tunny/internal/list"
)

// maxLen is what fits in half of a Span's word.
const maxLen = math.MaxInt32

// Span is a run of indexes. It only ever shrinks.
type Span struct {
	bounds atomic.Uint64 // next<<32 | end, both counted from base
	base   int
	first  int // its owner's
	owned  bool
	_      [64]byte // keeps two owners off one cache line
}

func pack(next, end int) uint64 { return uint64(next)<<32 | uint64(end) }

func unpack(bounds uint64) (next, end int) {
	return int(min(uint32(bounds>>32), uint32(bounds))), int(uint32(bounds))
}

// Next takes the first index left, which follows the last that its owner took, and
// reports whether there was one. It needs no lock.
func (s *Span) Next() bool {
	bounds := s.bounds.Add(1 << 32) // quicker than a compare-and-swap, though next may pass end
	return uint32(bounds>>32) <= uint32(bounds)
}

// Release gives up the span, so that the next Claim can have all of it. It
// needs the Set's lock.
func (s *Span) Release() { s.owned = false }

// Progress returns the first index not taken, and the number left. It needs no lock.
func (s *Span) Progress() (index, left int) {
	next, end := unpack(s.bounds.Load())
	return s.base + next, end - next
}

// cut takes the far half, rounded up, or else all.
func (s *Span) cut(all bool) (base, n int) {
	for {
		bounds := s.bounds.Load()
		next, end := unpack(bounds)
		middle := next + (end-next)/2
		if all {
			middle = next
		}
		if s.bounds.CompareAndSwap(bounds, pack(next, middle)) {
			return s.base + middle, end - middle
		}
	}
}

// Set holds the spans of one slice. The caller guards its methods with a lock.
// The zero value is empty.
type Set struct {
	spans list.List[Span]
	first list.Node[Span] // saves a short slice an allocation
	used  bool
}

// Fill adds the indexes from 0 to n-1.
func (t *Set) Fill(n int) {
	for base := 0; base < n; base += min(n-base, maxLen) {
		t.add(base, min(n-base, maxLen))
	}
}

func (t *Set) add(base, n int) *Span {
	node := &t.first
	if t.used {
		node = new(list.Node[Span])
	}
	t.used = true
	node.Value.base = base
	node.Value.bounds.Store(pack(0, n))
	t.spans.PushBack(node)
	return &node.Value
}

// Claim takes an index, and returns it with a span that is now the caller's.
// The span is nil if no index is left.
func (t *Set) Claim() (own *Span, index int) {
	for !t.Empty() {
		node := t.spans.Front()
		if t.spans.Len() > 1 {
			node.Remove()
			t.spans.PushBack(node)
		}
		own = &node.Value
		if own.owned {
			// An owner that is still at its first index may be yet to get a CPU, and to take
			// only half would mean coming back many times.
			next, _ := own.Progress()
			own = t.add(own.cut(next == own.first+1))
		}
		// The owner may have taken the last index first, leaving nothing to steal.
		if index, _ := own.Progress(); own.Next() {
			own.owned, own.first = true, index
			return own, index
		}
	}
	return nil, 0
}

// Empty reports whether every index has been taken.
func (t *Set) Empty() bool {
	for node := t.spans.Front(); node != nil; node = t.spans.Front() {
		if _, left := node.Value.Progress(); left > 0 {
			return false
		}
		node.Remove()
	}
	return true
}

// Drain takes all the indexes left, and returns their number and one of them.
func (t *Set) Drain() (n, index int) {
	for node := range t.spans.All() {
		if base, left := node.Value.cut(true); left > 0 {
			n, index = n+left, base
		}
		node.Remove()
	}
	return n, index
}
