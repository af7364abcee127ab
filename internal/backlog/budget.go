package backlog

import "slices"

// budget keeps the costs of running jobs within Config.Budget.
type budget[T any] struct {
	used         int64
	reservations []*reservation[T] // the highest priority last, and within one the oldest
}

// A reservation is a job that has had its turn, and waits for room.
type reservation[T any] struct {
	entry    *Entry[T]
	passedBy int64 // the cost of the running jobs that started ahead of it
}

func (b *Backlog[T]) fits(e *Entry[T]) bool { return e.Cost <= b.cfg.Budget-b.budget.used }

// chooseWithinBudget returns the entry to start, or nil, and the reservation that it passes, if any.
func (b *Backlog[T]) chooseWithinBudget() (e *Entry[T], passed *reservation[T]) {
	for {
		next, r := b.choose(), b.budget.first()
		switch {
		case r == nil && next == nil:
			return nil, nil
		case r == nil || next != nil && next.priority() > r.entry.priority():
			if b.fits(next) {
				return next, nil
			}
			b.reserve(next)
		case b.fits(r.entry) && r.entry.lane.underLimit():
			return r.entry, nil
		default:
			if passer := b.choosePasser(next, r); passer != nil {
				return passer, r
			}
			return b.awaitedThatFits(), r
		}
	}
}

// choosePasser returns the entry to start ahead of r, or nil. next is the first in line, or nil.
func (b *Backlog[T]) choosePasser(next *Entry[T], r *reservation[T]) *Entry[T] {
	if all := b.budget.reservations; len(all) > 1 {
		// A lower priority's reserved job is ahead of the others there.
		if lower := all[len(all)-2].entry; next == nil || next.priority() <= lower.priority() {
			if b.mayPass(lower, r) && lower.lane.underLimit() {
				return lower
			}
			return nil
		}
	}
	if next == nil || b.mayPass(next, r) {
		return next
	}
	return b.passerInNextLane(next.lane, r)
}

// mayPass leaves r enough room, so that it waits only for jobs that came before it.
func (b *Backlog[T]) mayPass(e *Entry[T], r *reservation[T]) bool {
	return b.fits(e) && e.Cost <= b.cfg.Budget-r.entry.Cost-r.passedBy
}

// passerInNextLane returns the entry of the lane after stuck if it may pass r, or else nil. A
// lane of large jobs cannot use its share, so its turn would otherwise never end.
func (b *Backlog[T]) passerInNextLane(stuck *lane[T], r *reservation[T]) *Entry[T] {
	fair := &stuck.level.fair
	second := fair.after(&stuck.competitor)
	if second == nil {
		return nil
	}
	e := b.chooseIn(second.owner)
	if !b.mayPass(e, r) {
		return nil
	}
	fair.forfeit(&stuck.competitor, second)
	return e
}

func (g *budget[T]) first() *reservation[T] {
	if len(g.reservations) == 0 {
		return nil
	}
	return g.reservations[len(g.reservations)-1]
}

func (e *Entry[T]) priority() int { return e.lane.level.priority }

// reserve gives e its turn. Only StartInPlaceOf makes a second reservation at one priority.
func (b *Backlog[T]) reserve(e *Entry[T]) {
	if job := b.takeTurn(e); job != nil {
		all, i := b.budget.reservations, 0
		for i < len(all) && all[i].entry.priority() < job.priority() {
			i++
		}
		b.budget.reservations = slices.Insert(all, i, &reservation[T]{entry: job})
		job.lane.reserved++
		b.update(job.lane)
	}
}

func (b *Backlog[T]) unreserve(e *Entry[T]) {
	i := slices.IndexFunc(b.budget.reservations, func(r *reservation[T]) bool { return r.entry == e })
	b.budget.reservations[i].entry = nil // the jobs that passed it keep the reservation
	b.budget.reservations = slices.Delete(b.budget.reservations, i, i+1)
	e.lane.reserved--
}

// demandWithinBudget takes the jobs that wait to cost as much as the first.
func (b *Backlog[T]) demandWithinBudget() int {
	e, _ := b.chooseWithinBudget()
	if e == nil {
		return 0
	}
	room := (b.cfg.Budget - b.budget.used) / max(1, e.Cost)
	return int(max(1, min(room, int64(b.runnable))))
}
