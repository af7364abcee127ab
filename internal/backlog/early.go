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
// budget if it costs no more.
func (b *Backlog[T]) StartInPlaceOf(e, parent *Entry[T]) *Entry[T] {
	sameKey := b.lanes != nil && parent.Started() && e.lane.key == parent.lane.key
	return b.startOutOfTurn(e, !sameKey, e.Cost > parent.Cost)
}

func (b *Backlog[T]) startOutOfTurn(e *Entry[T], usesLimit, usesBudget bool) *Entry[T] {
	if usesLimit && !e.lane.underLimit() || usesBudget && !b.fits(e) {
		return nil
	}
	job := b.takeTurn(e)
	if job != nil {
		job.usesLimit, job.usesBudget = usesLimit, usesBudget
		b.start(job)
	}
	return job
}
