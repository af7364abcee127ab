package backlog

import (
	"math"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// Never is a moment that does not come.
const Never time.Duration = math.MaxInt64

// A Call is a place in a Line. It belongs to the caller, who may reuse it once
// it has left the Line, and must not change or copy it before then.
type Call[T any] struct {
	Value       T
	Arrived     time.Duration // read only if Cancellable
	Deadline    time.Duration // Never if unknown; read only if Cancellable
	Cancellable bool

	node list.Node[*Call[T]]
}

// Waiting reports whether c is in a Line.
func (c *Call[T]) Waiting() bool { return c.node.Listed() }

// A Line holds waiting calls. It serves them in order of arrival until it learns
// that jobs are being wasted, and then passes over those that are too late.
// Every method takes amortised constant time. The zero value is ready to use.
type Line[T any] struct {
	calls list.List[*Call[T]] // in order of arrival
	// turn is the first call that has not been passed over, or nil if all have.
	// It only moves towards the back, so no call is passed over twice.
	turn        *list.Node[*Call[T]]
	cancellable int
	overload    *overload // nil unless a job was wasted lately
}

// Len returns the number of calls that wait.
func (l *Line[T]) Len() int { return l.calls.Len() }

// Push adds c at the back.
func (l *Line[T]) Push(c *Call[T]) {
	c.node.Value = c
	l.calls.PushBack(&c.node)
	if l.turn == nil {
		l.turn = &c.node
	}
	if c.Cancellable {
		l.cancellable++
	}
}

// Remove takes out c, which must be waiting in l.
func (l *Line[T]) Remove(c *Call[T]) {
	if l.turn == &c.node {
		l.turn = c.node.Next()
	}
	c.node.Remove()
	if c.Cancellable {
		l.cancellable--
	}
}

// Front returns the call that arrived first, passed over or not, or nil.
func (l *Line[T]) Front() *Call[T] {
	if l.Len() == 0 {
		return nil
	}
	return l.calls.Front().Value
}

// NeedsTime reports whether Pop and PassedOver will look at the time they are told.
func (l *Line[T]) NeedsTime() bool { return l.cancellable > 0 && l.overload != nil }

// Pop removes and returns the call to serve, or nil if none waits.
func (l *Line[T]) Pop(now time.Duration) *Call[T] {
	c := l.Front()
	if c == nil {
		return nil
	}
	if l.NeedsTime() && l.Overloaded(now) {
		c = l.choose(now)
	}
	l.Remove(c)
	return c
}

func (l *Line[T]) choose(now time.Duration) *Call[T] {
	if first := l.Front(); !first.Cancellable || l.overload.outwaited(now-first.Arrived) {
		return first
	}
	for ; l.turn != nil; l.turn = l.turn.Next() {
		if c := l.turn.Value; !l.tooLate(c, now) {
			return c
		}
	}
	return l.calls.Back().Value
}

func (l *Line[T]) tooLate(c *Call[T], now time.Duration) bool {
	return c.Cancellable && l.overload.tooLate(now-c.Arrived)
}

// PassedOver removes and returns a call with a deadline that Pop would pass over
// now, or nil if there is no more. It never takes the last call.
func (l *Line[T]) PassedOver(now time.Duration) *Call[T] {
	if !l.NeedsTime() || !l.Overloaded(now) {
		return nil
	}
	for l.turn != nil && l.turn.Next() != nil && l.tooLate(l.turn.Value, now) {
		c := l.turn.Value
		l.turn = l.turn.Next()
		if c.Deadline != Never {
			l.Remove(c)
			return c
		}
	}
	return nil
}

// Overloaded reports whether waste has been seen and not yet forgotten.
func (l *Line[T]) Overloaded(now time.Duration) bool {
	if l.overload != nil && l.overload.faded(now) {
		l.overload = nil
	}
	return l.overload != nil
}

// Learn takes note of how the job of a cancellable call that had waited ended.
func (l *Line[T]) Learn(e Ending) {
	if l.overload == nil {
		if !e.wasted() {
			return
		}
		l.overload = &overload{cutoff: Never}
	}
	l.overload.learn(e)
}
