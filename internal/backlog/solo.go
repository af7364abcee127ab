package backlog

// A batch is solo while nothing else waits. It has no turn to wait for and no time to
// share, so it stays out of its lane's line and rota, which would be a sixth of the
// cost of a short one. Any other change to the backlog ends that.
type solo[J, W any] struct {
	batch *Batch[J, W] // nil if none is
	begun bool
}

// beginSolo makes a new batch solo, unless the line has something to decide or to learn.
func (b *Backlog[J, W]) beginSolo(m *Batch[J, W]) bool {
	l := &b.only
	if b.lanes != nil || l.classes != 0 || l.batches.fresh.overload != nil {
		return false
	}
	b.solo = solo[J, W]{batch: m}
	b.classesChanged(l, 1<<batches)
	return true
}

// endSolo puts a solo batch, if there is one, where it would otherwise have been.
func (b *Backlog[J, W]) endSolo() {
	if b.solo.batch != nil {
		b.seatSolo()
	}
}

func (b *Backlog[J, W]) seatSolo() {
	if m := b.solo.batch; b.solo.begun {
		b.only.batches.begin(m)
	} else {
		b.only.batches.fresh.Push(&m.call)
	}
	b.solo.batch = nil
}

// nextOfSolo is Next while a batch is solo.
func (b *Backlog[J, W]) nextOfSolo(t *Ticket[J, W], job *J) bool {
	t.backlog, t.lane, t.class, t.started = b, &b.only, batches, unread
	ok := b.claimSpan(b.solo.batch, t, job)
	if ok {
		b.solo.begun = true
		b.countSolo(1)
	} else {
		t.lane = nil
	}
	b.unlistSoloIfEmpty()
	return ok
}

// finishSolo is Finish for a ticket of the solo batch, whose caller has not left.
func (b *Backlog[J, W]) finishSolo(t *Ticket[J, W]) {
	b.countSolo(-1)
	b.releaseSpan(t)
	t.lane = nil
	b.unlistSoloIfEmpty()
}

func (b *Backlog[J, W]) countSolo(running int) {
	b.running += running
	b.only.accounts[batches].running += running
	b.solo.batch.seat.running += running
}

func (b *Backlog[J, W]) unlistSoloIfEmpty() {
	if m := b.solo.batch; m.spans.Empty() {
		m.inGroup.Remove()
		b.solo.batch, b.only.classes = nil, 0
	}
}
