package backlog

import (
	"cmp"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/span"
)

// batchTurn is how long a streak stays on one batch while another waits.
const batchTurn = 50 * time.Microsecond

// A Batch is one job to be run for many items, which take no room in the queue.
// Each ticket takes them from a span of its own. It belongs to the caller.
type Batch[J, W any] struct {
	Job J

	spans span.Set
	lane  *lane[J, W]
	group *Group[J, W]
	seq   uint64

	call           Call[*Batch[J, W]] // its place until it begins
	seat           seat[*Batch[J, W]] // and after
	begun, inGroup list.Node[*Batch[J, W]]

	held, heldSince time.Duration // how long it has had any worker; only if it can be cancelled
	lost            time.Duration // see Ticket.Lose
	inCrowd         bool          // its level is to learn from it too
	unhurried       bool          // its begun node is in the list of that name
}

// A batchSet is the batches of a lane that have items left.
type batchSet[J, W any] struct {
	fresh Line[*Batch[J, W]]
	begun list.List[*Batch[J, W]] // in the order that they began
	// unhurried are begun batches that overload does not threaten. Were they
	// finished first, one long Map in the background would starve all others.
	unhurried list.List[*Batch[J, W]]
	rota      rota[*Batch[J, W]] // begun and unhurried
}

func (s *batchSet[J, W]) len() int { return s.fresh.Len() + s.rota.len() }

func (s *batchSet[J, W]) oldest() *Batch[J, W] {
	if first := cmp.Or(s.unhurried.Front(), s.begun.Front()); first != nil {
		return first.Value
	}
	return s.fresh.Front().Value
}

// oldestInAHurry returns the first begun batch whose caller may soon leave, or nil.
func (s *batchSet[J, W]) oldestInAHurry(now time.Duration) *Batch[J, W] {
	for node := range s.begun.All() {
		m := node.Value
		if m.call.Cancellable && now-m.call.Arrived <= s.fresh.Patience(now) {
			return m
		}
		m.unhurried = true
		node.Remove()
		s.unhurried.PushBack(node)
	}
	return nil
}

// PushBatch adds a batch of n items, n > 0. Arrived and deadline matter only if
// it can be cancelled.
func (b *Backlog[J, W]) PushBatch(m *Batch[J, W], n int, id Lane, g *Group[J, W], cancellable bool, arrived, deadline time.Duration) {
	l := b.laneFor(id)
	if l.batches == nil {
		l.batches = new(batchSet[J, W])
	}
	m.lane, m.group, m.seq = l, g, b.accept(l)
	m.call.Value, m.seat.owner, m.begun.Value, m.inGroup.Value = m, m, m, m
	m.call.Cancellable, m.call.Arrived, m.call.Deadline = cancellable, arrived, deadline
	m.spans.Fill(n)
	g.batches.PushBack(&m.inGroup)
	l.items += n
	b.items += n
	if !b.beginSolo(m) {
		l.batches.fresh.Push(&m.call)
		b.changed(l)
	}
}

// chooseBatch returns the batch whose turn it is, and counts it as begun.
func (b *Backlog[J, W]) chooseBatch(l *lane[J, W]) *Batch[J, W] {
	s := l.batches
	if s.rota.len() > 0 {
		if l.ordered() {
			return s.oldest()
		}
		// Sharing among batches that cannot all finish in time finishes none.
		var hurried *Batch[J, W]
		if s.len() > 1 && s.fresh.Overloaded(b.clock()) {
			hurried = s.oldestInAHurry(b.clock())
		}
		first, newcomer := s.rota.first(), account{used: s.rota.clock.now, turn: s.rota.clock.turns + 1}
		due := first.before(&newcomer)
		switch {
		case hurried != nil && (!due || !first.owner.unhurried):
			return hurried
		case due || s.fresh.Len() == 0:
			return first.owner
		}
	}
	m := pop(b, l, &s.fresh).Value
	s.begin(m)
	return m
}

func (s *batchSet[J, W]) begin(m *Batch[J, W]) {
	s.begun.PushBack(&m.begun)
	s.rota.add(&m.seat)
}

// nextItem gives t an item of the batch whose turn it is, unless streaks have taken them all.
func (b *Backlog[J, W]) nextItem(l *lane[J, W], t *Ticket[J, W], job *J) bool {
	m := b.chooseBatch(l)
	if !b.claimSpan(m, t, job) {
		b.unlist(m)
		return false
	}
	if l.batches.len() > 1 {
		t.started = b.clock()
	}
	empty := m.spans.Empty()
	l.batches.rota.start(&m.seat, !empty)
	if empty {
		b.unlist(m)
	}
	return true
}

// claimSpan gives t a span of m and the first item in it, if m has any left.
func (b *Backlog[J, W]) claimSpan(m *Batch[J, W], t *Ticket[J, W], job *J) bool {
	own, item := m.spans.Claim()
	if own == nil {
		return false
	}
	*job = m.Job
	t.batch, t.span, t.Item, t.first, t.counted = m, own, item, item, item
	t.link.Value, t.lost, t.askAt = t, 0, item
	b.streaks.PushBack(&t.link)
	b.recountItems(t)
	if m.seat.running == 0 && m.call.Cancellable {
		m.heldSince = b.clock()
	}
	return true
}

// recountItems takes note of the items that t has taken.
func (b *Backlog[J, W]) recountItems(t *Ticket[J, W]) {
	next, left := t.span.Progress()
	t.lane.items -= next - t.counted
	b.items -= next - t.counted
	if t.counted = next; left == 0 && t.link.Listed() {
		t.link.Remove()
	}
}

func (b *Backlog[J, W]) finishItem(t *Ticket[J, W], ran time.Duration) {
	m := t.batch
	t.lane.batches.rota.finish(&m.seat, ran)
	b.releaseSpan(t)
	if m.inGroup.Listed() && m.spans.Empty() {
		b.unlist(m)
	}
	b.learnIfOver(m)
}

// releaseSpan undoes claimSpan, once t no longer counts as running in its batch.
func (b *Backlog[J, W]) releaseSpan(t *Ticket[J, W]) {
	m := t.batch
	b.recountItems(t)
	if t.link.Listed() {
		t.link.Remove()
	}
	t.span.Release()
	t.batch, t.span = nil, nil
	m.lost += t.lost
	if m.seat.running == 0 && m.call.Cancellable {
		m.held += b.clock() - m.heldSince
	}
}

// learnIfOver tells the line how a batch that began has ended, if it has.
func (b *Backlog[J, W]) learnIfOver(m *Batch[J, W]) {
	if !m.call.Cancellable || m.inGroup.Listed() || m.seat.running > 0 || b.cfg.Strict {
		return
	}
	now, left := b.clock(), Never
	if m.group.left {
		left = m.group.leftAt
	}
	ending := Ending{Arrived: m.call.Arrived, Started: now - m.held, Ended: now, Left: left, Deadline: m.call.Deadline, Lost: m.lost}
	if m.lane.batches.fresh.Learn(ending); m.inCrowd {
		m.lane.level.crowd.Learn(ending)
	}
}

// unlist takes out a batch that has no item left.
func (b *Backlog[J, W]) unlist(m *Batch[J, W]) {
	s := m.lane.batches
	if m.call.Waiting() {
		s.fresh.Remove(&m.call)
	} else {
		m.begun.Remove()
		s.rota.remove(&m.seat)
	}
	m.inGroup.Remove()
	if m.inCrowd && m.lane.level.hurried == m {
		m.lane.level.hurried = nil
	}
}

func (b *Backlog[J, W]) dropBatch(m *Batch[J, W], dropped []Dropped[J]) []Dropped[J] {
	l, begun := m.lane, !m.call.Waiting()
	n, item := m.spans.Drain()
	l.items -= n
	b.items -= n
	b.unlist(m)
	if begun {
		b.learnIfOver(m)
	}
	b.changed(l)
	if n == 0 {
		return dropped
	}
	return append(dropped, Dropped[J]{m.Job, n, item})
}
