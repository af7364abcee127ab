// Package goroutine tells whether the running goroutine is one of a set.
//
// Go gives out a goroutine's number only in a printed stack trace, which costs
// microseconds, and every worker would have to ask for its own. So a Set spells its
// own number in a few stack frames instead. That costs nanoseconds, and only whoever
// asks, on the way to blocking, pays for a walk of its stack.
package goroutine

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

var sets atomic.Uint64

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct {
	number atomic.Uint64
	once   sync.Once
	frames []uintptr // those that Run leaves on the stack
}

// Run calls f, with the running goroutine in s until f ends.
//
//go:noinline
func (s *Set) Run(f func()) {
	if s.number.Load() == 0 {
		s.number.CompareAndSwap(0, sets.Add(1))
	}
	spell(s.number.Load(), f)
}

// spell calls f from under one frame for each digit of n, in base 4. Each digit
// calls from a line of its own, and so leaves a return address of its own.
//
//go:noinline
func spell(n uint64, f func()) {
	switch rest := n / 4; {
	case n == 0:
		f()
	case n%4 == 0:
		spell(rest, f)
	case n%4 == 1:
		spell(rest, f)
	case n%4 == 2:
		spell(rest, f)
	default:
		spell(rest, f)
	}
}

// HasCurrent reports whether the running goroutine is in s.
func (s *Set) HasCurrent() bool {
	s.once.Do(s.learnFrames)
	var shallow [64]uintptr
	stack := shallow[:]
	n := runtime.Callers(2, stack)
	for ; n == len(stack); n = runtime.Callers(2, stack) {
		stack = make([]uintptr, 4*n)
	}
	for i := range n - len(s.frames) + 1 {
		if slices.Equal(stack[i:i+len(s.frames)], s.frames) {
			return true
		}
	}
	return false
}

func (s *Set) learnFrames() {
	s.Run(func() {
		depth := 2 // Run's frame, and the one that calls this
		for n := s.number.Load(); n > 0; n /= 4 {
			depth++
		}
		s.frames = make([]uintptr, depth)
		runtime.Callers(2, s.frames)
	})
}
