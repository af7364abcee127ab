// Package goroutine tells whether the running goroutine is one of a set. That can
// take microseconds, so it is for goroutines that are about to block.
package goroutine

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
)

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct {
	mu    sync.Mutex
	depth map[uint64]int // of calls of Run, by the goroutine's number
}

// Run calls f, with the running goroutine in s until f ends.
func (s *Set) Run(f func()) {
	id := number()
	s.add(id, 1)
	defer s.add(id, -1)
	mark(f)
}

func (s *Set) add(id uint64, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.depth == nil {
		s.depth = map[uint64]int{}
	}
	if s.depth[id] += n; s.depth[id] == 0 {
		delete(s.depth, id)
	}
}

// HasCurrent reports whether the running goroutine is in s.
func (s *Set) HasCurrent() bool {
	if !mayBeMarked() {
		return false
	}
	id := number()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.depth[id] > 0
}

// number returns the running goroutine's, which the runtime gives out only at the
// head of a stack trace: "goroutine 18 [running]:".
func number() (id uint64) {
	var trace [32]byte
	digits, _, _ := bytes.Cut(trace[len("goroutine "):runtime.Stack(trace[:], false)], []byte(" "))
	for _, digit := range digits {
		id = id*10 + uint64(digit-'0')
	}
	return id
}

// mark leaves a frame that shows on the stack of every goroutine in any Set. To
// look for it is ten times as quick as to print a trace.
//
//go:noinline
func mark(f func()) { f() }

var markPC = func() uintptr {
	var pc [1]uintptr
	mark(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
}()

func mayBeMarked() bool {
	var pcs [64]uintptr
	n := runtime.Callers(3, pcs[:])
	return n == len(pcs) || slices.Contains(pcs[:n], markPC)
}
