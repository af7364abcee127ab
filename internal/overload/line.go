package overload

import (
	"iter"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// A Place is one caller in a Line. It must not be copied while it is there.
type Place[T any] struct {
	node        list.Node[*Place[T]]
	Value       T
	Cancellable bool // if not, it is never passed over, and Caller does not matter
	passedOver  bool // it is in the Line's list of that name
	Caller
}

// Waiting reports whether p is in a Line.
func (p *Place[T]) Waiting() bool { return p.node.Listed() }

// Verdict returns d's verdict on p. d must be Active.
func (p *Place[T]) Verdict(d *Detector, now time.Duration) Verdict {
	if !p.Cancellable {
		return InTime
	}
	return d.Judge(p.Caller, now)
}

// A Line holds waiting callers in order of arrival. Its methods take amortised
// constant time. The zero value is empty.
type Line[T any] struct {
	waiting, passedOver list.List[*Place[T]]
}

// Len returns the number of callers.
func (l *Line[T]) Len() int { return l.waiting.Len() + l.passedOver.Len() }

// Push adds p at the back.
func (l *Line[T]) Push(p *Place[T]) {
	p.node.Value = p
	l.waiting.PushBack(&p.node)
}

// Remove takes p out.
func (l *Line[T]) Remove(p *Place[T]) {
	p.node.Remove()
	p.passedOver = false
}

// Keep sees that p is not passed over. If it has been, it goes ahead of all that have not.
func (l *Line[T]) Keep(p *Place[T]) {
	p.Cancellable = false
	if p.passedOver {
		l.Remove(p)
		l.waiting.PushFront(&p.node)
	}
}

// Front returns the caller that arrived first. There must be one.
func (l *Line[T]) Front() *Place[T] {
	if l.passedOver.Len() > 0 {
		return l.passedOver.Front().Value
	}
	return l.waiting.Front().Value
}

// Newest returns the last caller that has not been passed over, or nil.
func (l *Line[T]) Newest() *Place[T] {
	if l.waiting.Len() == 0 {
		return nil
	}
	return l.waiting.Back().Value
}

// Next returns the caller to serve, and leaves it in the line: the earliest that is
// in time or, if all are late, the newest. There must be one, and d must be Active.
func (l *Line[T]) Next(d *Detector, now time.Duration) (p *Place[T], inTime bool) {
	// One that was passed over gets another look when it is at the front.
	if p := l.Front(); p.Verdict(d, now) == InTime {
		return p, true
	}
	for node := range l.waiting.All() {
		p := node.Value
		if p.Verdict(d, now) == InTime {
			return p, true
		}
		node.Remove()
		l.passedOver.PushBack(node)
		p.passedOver = true
	}
	return l.passedOver.Back().Value, false
}

// All yields the callers. The loop may remove the one that it is given.
func (l *Line[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, places := range []*list.List[*Place[T]]{&l.passedOver, &l.waiting} {
			for node := range places.All() {
				if !yield(node.Value.Value) {
					return
				}
			}
		}
	}
}
