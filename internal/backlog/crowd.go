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

// batchesWaitForTurn reports whether l has only batches, and more rivals than there are workers.
func (b *Backlog[J, W]) batchesWaitForTurn(l *lane[J, W]) bool {
	return l.classes == 1<<batches && l.seat.running == 0 && l.level.rota.len() > max(fewTurns, b.running)
}

// isTooLate reports whether nothing that l could start is likely to finish in
// time. Its level must be overloaded.
func (b *Backlog[J, W]) isTooLate(l *lane[J, W]) bool {
	if b.batchesWaitForTurn(l) {
		return l.batches.rota.len() == 0 && allLate(&l.batches.fresh, l, b.clock())
	}
	return l.waitsForTurn(b.clock()) && allLate(&l.calls, l, b.clock())
}

func allLate[T, J, W any](line *Line[T], l *lane[J, W], now time.Duration) bool {
	isLate := func(c *Call[T]) bool { return l.level.crowd.overload.prospectOf(c.Arrived, c.Deadline, now) != inTime }
	return line.cancellable == line.Len() && isLate(line.Front()) && (l.ordered() || isLate(line.calls.Back().Value))
}

// lend lets one of a lane's lines choose by what its level knows, until it is given back.
func lend[T, J, W any](v *level[J, W], line *Line[T]) (giveBack func()) {
	own := line.overload
	line.overload = v.crowd.overload
	return func() { line.overload = own }
}

// nextItemInCrowd is nextItem, and makes a batch that begins in a crowd the one to finish first.
func (b *Backlog[J, W]) nextItemInCrowd(l *lane[J, W], t *Ticket[J, W], job *J) bool {
	if b.lanes == nil {
		return b.nextItem(l, t, job)
	}
	v, inCrowd := l.level, b.batchesWaitForTurn(l)
	if (inCrowd || v.hurried != nil && v.hurried.lane == l) && v.crowd.Overloaded(b.clock()) {
		defer lend(v, &l.batches.fresh)()
	}
	ok := b.nextItem(l, t, job)
	if ok && inCrowd && t.batch.call.Cancellable {
		if t.batch.inCrowd = true; t.batch.inGroup.Listed() {
			v.hurried = t.batch
		}
	}
	return ok
}

// nextLane returns the lane whose turn it is. One must be runnable.
func (b *Backlog[J, W]) nextLane() *lane[J, W] {
	v := b.lanes.ready[0]
	r, overloaded := &v.rota, v.crowd.Overloaded(b.clock())
	// Sharing among batches that cannot all finish in time finishes none.
	if m := v.hurried; overloaded && m != nil && m.lane.key.scheduled == m.lane && m.lane.classes == 1<<batches &&
		b.clock()-m.call.Arrived <= v.crowd.Patience(b.clock()) {
		return m.lane
	}
	// A lane that was passed over gets another look once it is at the front.
	if s := r.passedOver.Front(); s != nil && (!overloaded || !b.isTooLate(s.Value.owner)) {
		return s.Value.owner
	}
	for r.len() > r.passedOver.Len() {
		l := r.first().owner
		if !overloaded || r.len() == 1 || !b.isTooLate(l) {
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
