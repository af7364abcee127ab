package backlog

import "time"

// When a priority has many lanes, as with a key for each user, a call wastes its
// patience waiting for its lane's turn, and its lane has no later call to prefer
// and is gone before it can learn. So the priority learns from such calls, and
// passes over whole lanes. With few lanes a turn comes soon and it learns nothing,
// so one lane's overload never disturbs another.

// fewTurns is how many turns a lane needs, in the time that a call waits, to learn for itself.
const fewTurns = 8

// waitsForTurn reports whether l has only calls that can be cancelled, and seldom gets a worker.
func (l *lane[J, W]) waitsForTurn(now time.Duration) bool {
	return l.classes == 1<<calls && l.calls.cancellable == l.calls.Len() &&
		l.seat.running == 0 && now-l.lastEnded >= (now-l.calls.Front().Arrived)/fewTurns
}

// isTooLate reports whether no call that l could start is likely to finish in
// time. Its level must be overloaded.
func (l *lane[J, W]) isTooLate(now time.Duration) bool {
	isLate := func(c *Call[*Waiter[J, W]]) bool { return l.level.crowd.prospectOf(c, now) != inTime }
	return l.waitsForTurn(now) && isLate(l.calls.Front()) && (l.ordered() || isLate(l.calls.calls.Back().Value))
}

// nextLane returns the lane whose turn it is. One must be runnable.
func (b *Backlog[J, W]) nextLane() *lane[J, W] {
	v := b.lanes.ready[0]
	r, overloaded := &v.rota, v.crowd.Overloaded(b.clock())
	// A lane that was passed over gets another look once it is at the front.
	if s := r.passedOver.Front(); s != nil && (!overloaded || !s.Value.owner.isTooLate(b.clock())) {
		return s.Value.owner
	}
	for r.len() > r.passedOver.Len() {
		l := r.first().owner
		if !overloaded || r.len() == 1 || !l.isTooLate(b.clock()) {
			return l
		}
		r.passOver(&l.seat)
		v.crowd.overload.count(false)
		for b.cfg.Shedding && !l.ordered() && l.calls.Len() > 0 && v.crowd.prospectOf(l.calls.Front(), b.clock()) == nearDeadline {
			late := l.calls.Front()
			l.calls.Remove(late)
			b.shed(late.Value)
		}
		b.changed(l) // v stays first, since it has another lane
	}
	return r.passedOver.Back().Value.owner
}
