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
	"sync/atomic"
)

var sets atomic.Uint64

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct{ number atomic.Uint64 }

// Run calls f, with the running goroutine in s until f ends.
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

// digitPCs are the return addresses that spell leaves for each digit.
var digitPCs = func() (digits [4]uintptr) {
	var pcs [3]uintptr // the call of f, the digit 1, and the digit to learn
	for digit := range uint64(4) {
		spell(4+digit, func() { runtime.Callers(2, pcs[:]) })
		digits[digit] = pcs[2]
	}
	return digits
}()

// HasCurrent reports whether the running goroutine is in s.
func (s *Set) HasCurrent() bool {
	want := s.number.Load()
	if want == 0 {
		return false
	}
	var shallow [64]uintptr
	stack := shallow[:]
	depth := runtime.Callers(2, stack)
	for ; depth == len(stack); depth = runtime.Callers(2, stack) {
		stack = make([]uintptr, 4*depth)
	}
	var number uint64
	for _, pc := range stack[:depth] {
		switch digit := slices.Index(digitPCs[:], pc); {
		case digit >= 0:
			number = 4*number + uint64(digit)
		case number == want:
			return true
		default:
			number = 0
		}
	}
	return false
}
