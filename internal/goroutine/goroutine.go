// Package goroutine tells goroutines apart. That takes microseconds, so it is for
// a goroutine that is starting or about to block.
package goroutine

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
)

// ID is the number that a goroutine has in stack traces. It is never zero.
type ID uint64

// AtStart returns the ID of a goroutine that has just started. A trace takes a microsecond
// for each frame, under a lock that the whole process shares.
func AtStart() ID {
	var header [32]byte // "goroutine 123 [running]:"
	return firstID(header[:runtime.Stack(header[:], false)])
}

// Current returns the ID of the running goroutine. It reads the short trace of a new one, which
// names its creator. That makes "recursive sum" with empty leaves 1.8 times as fast.
func Current() ID {
	traces := make(chan []byte, 1)
	go func() { traces <- debug.Stack() }()
	_, creator, _ := bytes.Cut(<-traces, []byte("\ncreated by ")) // "f in goroutine 123"
	return firstID(creator)
}

func firstID(trace []byte) ID {
	_, digits, _ := bytes.Cut(trace, []byte("goroutine "))
	end := max(0, bytes.IndexAny(digits, " \n"))
	id, err := strconv.ParseUint(string(digits[:end]), 10, 64)
	if err != nil {
		panic("tunny: a stack trace does not give a goroutine's number")
	}
	return ID(id)
}

// callers yields the return addresses on the running goroutine's stack.
func callers(yield func(uintptr) bool) {
	var pcs [32]uintptr
	for skip, n := 2, len(pcs); n == len(pcs); skip += n {
		n = runtime.Callers(skip, pcs[:])
		for _, pc := range pcs[:n] {
			if !yield(pc) {
				return
			}
		}
	}
}

// Inside reports whether the running goroutine is inside so many calls of the named function, or more.
func Inside(function string, calls int) bool {
	for pc := range callers {
		if frame, _ := runtime.CallersFrames([]uintptr{pc}).Next(); frame.Function == function {
			calls--
		}
		if calls == 0 {
			return true
		}
	}
	return false
}

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct {
	mu      sync.Mutex
	members map[ID]int // how often each was added
}

// Run calls f, with the running goroutine in s until f ends.
func (s *Set) Run(f func()) { s.RunAs(Current(), f) }

// RunAs is Run for a goroutine that knows its ID.
func (s *Set) RunAs(id ID, f func()) {
	s.add(id, 1)
	defer s.add(id, -1)
	mark(f)
}

func (s *Set) add(id ID, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[ID]int{}
	}
	s.members[id] += n
	if s.members[id] == 0 {
		delete(s.members, id)
	}
}

// HasCurrent reports whether the running goroutine is in s.
func (s *Set) HasCurrent() bool {
	if !isMarked() {
		return false
	}
	id := Current()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[id] > 0
}

// mark leaves markPC on the stack while f runs. To find that a goroutine has none, and so is in
// no Set, is quicker than Current. That makes "Go: 64 on 2" 1.6 times as fast when far.
//
//go:noinline
func mark(f func()) { f() }

var markPC = sync.OnceValue(func() uintptr {
	var pc [1]uintptr
	mark(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
})

func isMarked() bool {
	want := markPC()
	for pc := range callers {
		if pc == want {
			return true
		}
	}
	return false
}
