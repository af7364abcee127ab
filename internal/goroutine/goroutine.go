// Package goroutine tells whether the running goroutine is one of a set. That can
// take microseconds, so it is for goroutines that are about to block.
package goroutine

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// Set is a set of goroutines, which may be used from any. The zero value is empty.
type Set struct {
	mu    sync.Mutex
	depth map[uint64]int // of calls of Run, by the goroutine's number

	visitors atomic.Int64
}

// Run calls f, with the running goroutine in s until f ends.
func (s *Set) Run(f func()) {
	id := number()
	s.add(id, 1)
	defer s.add(id, -1)
	markRun(f)
}

// Visit is Run for a goroutine whose stack may be deep, and so costly to print. In
// return, while s has any visitor, it takes those of every Set for its own.
func (s *Set) Visit(f func()) {
	s.visitors.Add(1)
	defer s.visitors.Add(-1)
	markVisit(f)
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
	var pcs [64]uintptr
	frames := pcs[:runtime.Callers(2, pcs[:])]
	if s.visitors.Load() > 0 && slices.Contains(frames, visitPC) {
		return true
	}
	if len(frames) < len(pcs) && !slices.Contains(frames, runPC) {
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

// These leave a frame on the stack. To look for it is ten times as quick as to
// print a trace.

//go:noinline
func markRun(f func()) { f() }

//go:noinline
func markVisit(f func()) { f() }

var runPC, visitPC = frameOf(markRun), frameOf(markVisit)

func frameOf(mark func(func())) uintptr {
	var pc [1]uintptr
	mark(func() { runtime.Callers(2, pc[:]) })
	return pc[0]
}
