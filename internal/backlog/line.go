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

// Remove takes out c, which must be waiting in l, and counts it as unserved.
func (l *Line[T]) Remove(c *Call[T]) { l.take(c, false) }

func (l *Line[T]) take(c *Call[T], served bool) {
	if l.turn == &c.node {
		l.turn = c.node.Next()
	}
	c.node.Remove()
	if c.Cancellable {
		l.cancellable--
	}
	if l.overload != nil {
		l.overload.count(served)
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

// Pop removes and returns the call to serve: the earliest that is not too late,
// or the newest if all are. It returns nil if none waits.
func (l *Line[T]) Pop(now time.Duration) *Call[T] {
	c := l.Front()
	if c == nil {
		return nil
	}
	if l.NeedsTime() && l.Overloaded(now) {
		if c = l.earliest(inTime, now); c == nil {
			c = l.calls.Back().Value
		}
	}
	l.take(c, true)
	return c
}

// PassedOver removes and returns a call that Pop would now pass over because its
// deadline is too near, or nil if there is no more. It never takes the newest
// call. Nor does it take one that is only expected to hang up: that is a guess
// from other callers, and a refusal cannot be undone.
func (l *Line[T]) PassedOver(now time.Duration) *Call[T] {
	if !l.NeedsTime() || !l.Overloaded(now) {
		return nil
	}
	c := l.earliest(nearDeadline, now)
	if c == nil || c.node.Next() == nil || l.prospectOf(c, now) != nearDeadline {
		return nil
	}
	l.Remove(c)
	return c
}

// earliest passes over calls until it finds one whose prospect is no worse than
// worst. It returns nil if there is none.
func (l *Line[T]) earliest(worst prospect, now time.Duration) *Call[T] {
	// A call that was passed over gets another look once it is at the front.
	if c := l.Front(); l.prospectOf(c, now) <= worst {
		return c
	}
	for ; l.turn != nil; l.turn = l.turn.Next() {
		if c := l.turn.Value; l.prospectOf(c, now) <= worst {
			return c
		}
	}
	return nil
}

func (l *Line[T]) prospectOf(c *Call[T], now time.Duration) prospect {
	if !c.Cancellable {
		return inTime
	}
	return l.overload.prospectOf(c.Arrived, c.Deadline, now)
}

// Overloaded reports whether enough jobs were wasted lately for calls to be passed over.
func (l *Line[T]) Overloaded(now time.Duration) bool {
	if l.overload != nil && l.overload.forgotten(now) {
		l.overload = nil
	}
	return l.overload != nil && l.overload.active(now)
}

// Patience returns how long the callers of wasted jobs stayed. The line must be Overloaded.
func (l *Line[T]) Patience(now time.Duration) time.Duration { return l.overload.patience(now) }

// Learn takes note of how the job of a cancellable call that had waited ended.
func (l *Line[T]) Learn(e Ending) {
	if l.overload == nil {
		if !e.unanswered() || e.waste() == 0 {
			return
		}
		l.overload = new(overload)
	}
	l.overload.learn(e)
}
