// Package goroutine tells goroutines apart. That takes microseconds, so it is for
// a goroutine that is starting or about to block.
package goroutine

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
)

// ID is the number that a goroutine has in stack traces. It is never zero.
type ID uint64

// Current returns the ID of the running goroutine.
func Current() ID {
	var header [32]byte // "goroutine 123 [running]:"
	text := header[:runtime.Stack(header[:], false)]
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("goroutine ")), []byte(" "))
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		panic("tunny: a stack trace does not begin with the goroutine's number")
	}
	return ID(id)
}

// Inside reports whether the running goroutine is inside the named function.
func Inside(function string) bool {
	var pcs [32]uintptr
	for skip := 2; ; skip += len(pcs) {
		n := runtime.Callers(skip, pcs[:])
		frames := runtime.CallersFrames(pcs[:n])
		for more := n > 0; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if frame.Function == function {
				return true
			}
		}
		if n < len(pcs) {
			return false
		}
	}
}

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct {
	mu      sync.Mutex
	members map[ID]int // how often each was added
}

// Add puts a goroutine in s, until Remove has been called as often.
func (s *Set) Add(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[ID]int{}
	}
	s.members[id]++
}

// Remove undoes one Add.
func (s *Set) Remove(id ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[id]--
	if s.members[id] == 0 {
		delete(s.members, id)
	}
}

// Run calls f, with the running goroutine in s until f ends.
func (s *Set) Run(f func()) {
	id := Current()
	s.Add(id)
	defer s.Remove(id)
	f()
}

// HasCurrent reports whether the running goroutine is in s.
func (s *Set) HasCurrent() bool {
	id := Current()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[id] > 0
}
