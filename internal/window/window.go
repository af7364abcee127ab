// Package window is a queue between one producer and one consumer, whose bound may change.
// A value counts against the bound until the consumer comes back for the next.
package window

import "sync"

// Window is such a queue. Make one with New.
type Window[T any] struct {
	pushed, freed chan struct{} // each has room for one signal

	mu            sync.Mutex
	values        []T // from head on
	head          int
	inUse         int // 1 while the consumer has a value that it has popped
	consumerWaits bool
	wakeAt        int // the producer waits until no more than this many count; -1 if it does not
	closed        bool
}

// New returns an empty window.
func New[T any]() *Window[T] {
	return &Window[T]{pushed: make(chan struct{}, 1), freed: make(chan struct{}, 1), wakeAt: -1}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *Window[T]) countLocked() int { return len(w.values) - w.head + w.inUse }

// Push adds a value, unless the window is closed, and returns how many then count.
func (w *Window[T]) Push(value T) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0
	}
	if len(w.values) == cap(w.values) && w.head >= len(w.values)/2 {
		n := copy(w.values, w.values[w.head:])
		clear(w.values[n:])
		w.values, w.head = w.values[:n], 0
	}
	w.values = append(w.values, value)
	if w.consumerWaits {
		w.consumerWaits = false
		signal(w.pushed)
	}
	return w.countLocked()
}

// Full returns nil if fewer than limit values count. Otherwise it returns a channel that
// receives when to ask again: once there is room for step more, or at WakeProducer.
func (w *Window[T]) Full(limit, step int) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.countLocked() < limit {
		return nil
	}
	w.wakeAt = limit - step
	return w.freed
}

// WakeProducer has a producer that waits ask again.
func (w *Window[T]) WakeProducer() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wakeProducerLocked()
}

func (w *Window[T]) wakeProducerLocked() {
	if w.wakeAt >= 0 {
		w.wakeAt = -1
		signal(w.freed)
	}
}

// Pop removes and returns the first value. If there is none, it returns a channel that
// receives when to ask again.
func (w *Window[T]) Pop() (value T, pushed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inUse = 0
	if w.countLocked() <= w.wakeAt {
		w.wakeProducerLocked()
	}
	if w.head == len(w.values) {
		w.consumerWaits = true
		return value, w.pushed
	}
	value, w.values[w.head] = w.values[w.head], value
	w.head++
	w.inUse = 1
	return value, nil
}

// Close returns the values that are left, and drops any that come later.
func (w *Window[T]) Close() []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := w.values[w.head:]
	w.values, w.head, w.closed = nil, 0, true
	return left
}
