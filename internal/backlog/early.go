package backlog

// This file starts the jobs that other jobs wait for, out of turn.

// StartEarly starts the job of an entry that is Waiting, if it is within its Limit and the
// budget, and returns it. Otherwise it returns nil. No higher priority may be waiting.
func (b *Backlog[T]) StartEarly(e *Entry[T]) *Entry[T] {
	if b.lanes != nil {
		outranked := len(b.lanes.ready) > 0 && b.lanes.ready[0].priority > e.Lane.Priority
		if outranked || e.lane.ordered() {
			return nil
		}
	}
	return b.startOutOfTurn(e, true, true)
}

// StartInPlaceOf is StartEarly for a job that runs in its parent's place, whatever else
// waits. It stands in for its parent under a Limit if their keys match, and under the
// budget if it costs no more. In another key's ordered lane, those before it go first,
// on the same terms.
func (b *Backlog[T]) StartInPlaceOf(e, parent *Entry[T]) *Entry[T] {
	sameKey := b.lanes != nil && parent.Started() && e.lane.key == parent.lane.key
	if !sameKey {
		e = b.firstInOrder(e)
	}
	// A stranded job counts beside the parent that it stood in for, whose share may not be free.
	usesLimit := !sameKey || e.lane.key.overdrawn()
	usesBudget := e.Cost > parent.Cost || e.Cost-parent.Cost > b.cfg.Budget-b.budget.used
	if !usesLimit && !e.lane.underLimit() && usesBudget && !b.fits(e) && e.state == inLine {
		b.reserve(e) // its parent keeps its lane from having a turn, in which it would do this
		return nil
	}
	return b.startOutOfTurn(e, usesLimit, usesBudget)
}

// firstInOrder returns e, unless that has to wait for an earlier entry in an ordered lane.
func (b *Backlog[T]) firstInOrder(e *Entry[T]) *Entry[T] {
	if !e.lane.ordered() {
		return e
	}
	for _, r := range b.budget.reservations {
		if r.entry.lane == e.lane {
			return r.entry
		}
	}
	return b.chooseIn(e.lane)
}

func (b *Backlog[T]) startOutOfTurn(e *Entry[T], usesLimit, usesBudget bool) *Entry[T] {
	if usesLimit && !e.lane.underLimit() || usesBudget && !b.fits(e) {
		return nil
	}
	job := b.takeTurn(e)
	if job == nil {
		return nil
	}
	job.usesLimit, job.usesBudget = usesLimit, usesBudget
	if usesBudget { // or a run of children would keep the job that waits for room from ever having it
		job.passed = b.budget.first()
	}
	b.start(job)
	return job
}

// awaitedThatFits returns an entry that may pass any reservation, or nil. The job that waits
// for it may hold the very room that is reserved.
func (b *Backlog[T]) awaitedThatFits() *Entry[T] {
	for awaited := range b.cfg.Awaited {
		if e := b.firstInOrder(awaited); b.fits(e) && e.lane.underLimit() {
			return e
		}
	}
	return nil
}
