package backlog

import (
	"math"
	"sync/atomic"

	"github.com/tunny/tunny/internal/list"
)

const maxRunLen = 128

// A run is queued jobs of one lane and group that were accepted one after
// another. They lie side by side, so that a CPU reading what another wrote can
// fetch ahead, and a streak takes them without the lock.
type run[J, W any] struct {
	slots   []slot[J]
	counted int    // taken, and no longer in lane.queued
	tickets int    // that may still read slots
	marks   uint32 // given out to tickets so far
	seq     uint64
	lane    *lane[J, W]
	group   *Group[J, W]

	inLane, inGroup list.Node[*run[J, W]]
}

// A slot is taken by marking it, so that others can tell which job a ticket has.
// Slots are taken in order.
type slot[J any] struct {
	mark atomic.Uint32 // zero while the job waits
	job  J
}

const droppedMark = math.MaxUint32

func (s *slot[J]) take(mark uint32) bool { return s.mark.Load() == 0 && s.mark.CompareAndSwap(0, mark) }

// HasRoom reports whether the lane may queue a job, if the bound is raised by extra.
func (b *Backlog[J, W]) HasRoom(id Lane, extra int) bool {
	if b.queued < b.cfg.QueueSize {
		return true
	}
	b.recountRoom()
	if b.queued-extra < b.cfg.QueueSize {
		return true
	}
	if b.lanes == nil {
		return false
	}
	own := 0
	if l := b.lanes.find(id); l != nil {
		own = l.queued
	}
	return b.lanes.queue.fits(own)
}

// Enqueue adds a job to the queue, with or without room. The group may be nil.
func (b *Backlog[J, W]) Enqueue(job *J, id Lane, g *Group[J, W]) {
	l := b.laneFor(id)
	b.push(l, job, g)
	if b.lanes != nil || l.classes&(1<<queue) == 0 {
		b.changed(l)
	}
}

// Extend is HasRoom and Enqueue for a job that can join the last run of a backlog with
// no lanes, which changes nothing but the counts. It returns a zero job for the caller to
// fill in before it lets go of the lock, or else nil.
func (b *Backlog[J, W]) Extend(g *Group[J, W]) *J {
	last := b.only.runs.Back()
	if last == nil || b.queued >= b.cfg.QueueSize {
		return nil
	}
	r := last.Value
	if r.group != g || len(r.slots) == cap(r.slots) {
		return nil
	}
	b.queued++
	return r.add()
}

func (b *Backlog[J, W]) push(l *lane[J, W], job *J, g *Group[J, W]) {
	var r *run[J, W]
	if last := l.runs.Back(); last != nil {
		r = last.Value
	}
	switch {
	case r == nil || r.group != g || b.lanes != nil && r.seq != l.latest:
		r = b.startRun(l, g, 1)
	case len(r.slots) == cap(r.slots):
		r = b.startRun(l, g, min(4*len(r.slots), maxRunLen))
	}
	b.queued++
	*r.add() = *job
}

func (r *run[J, W]) add() *J {
	r.slots = r.slots[:len(r.slots)+1]
	r.lane.queued++
	if r.group != nil {
		r.group.Queued++
	}
	return &r.slots[len(r.slots)-1].job
}

func (b *Backlog[J, W]) startRun(l *lane[J, W], g *Group[J, W], room int) *run[J, W] {
	r := b.emptyRun(room)
	r.lane, r.group, r.seq = l, g, b.accept(l)
	l.runs.PushBack(&r.inLane)
	if g != nil {
		g.runs.PushBack(&r.inGroup)
	}
	return r
}

// nextQueued gives t the first job of l's queue, unless streaks have taken them all.
func (b *Backlog[J, W]) nextQueued(l *lane[J, W], t *Ticket[J, W], job *J) bool {
	if l.queued == 0 { // a queue of size 0 hands over directly
		b.admit(l.blocked.Front().Value)
	}
	r := l.runs.Front().Value
	r.marks++
	t.known, t.mark, t.slot = r.slots, r.marks, r.counted-1
	ok := t.takeSlot() != nil
	if ok {
		t.run, t.first = r, t.slot
		r.tickets++
		t.MoveJob(job)
	} else {
		t.known = nil
	}
	b.recountQueue(l)
	return ok
}

// recountRoom takes note of the room that streaks have made.
func (b *Backlog[J, W]) recountRoom() {
	b.now = unread
	if b.lanes == nil {
		b.recountQueue(&b.only)
		b.changed(&b.only)
	}
}

// recountQueue takes note of the jobs taken from the first run, the only one that is open.
func (b *Backlog[J, W]) recountQueue(l *lane[J, W]) {
	if first := l.runs.Front(); first != nil {
		b.recountRun(first.Value, 0)
	}
}

// recountRun takes note of the jobs taken from r, which are known to be at least so many.
func (b *Backlog[J, W]) recountRun(r *run[J, W], taken int) {
	taken = max(taken, r.counted)
	for taken < len(r.slots) && r.slots[taken].mark.Load() != 0 {
		taken++
	}
	r.lane.queued -= taken - r.counted
	b.queued -= taken - r.counted
	if r.counted = taken; taken < len(r.slots) {
		return
	}
	r.inLane.Remove()
	if r.group != nil {
		r.inGroup.Remove()
	}
	r.lane, r.group = nil, nil
	b.recycle(r)
}

func (b *Backlog[J, W]) dropRun(r *run[J, W], dropped []Dropped[J]) []Dropped[J] {
	l := r.lane
	for i := r.counted; i < len(r.slots); i++ {
		if s := &r.slots[i]; s.take(droppedMark) {
			var none J
			dropped, s.job = append(dropped, Dropped[J]{Job: s.job}), none
		}
	}
	b.recountRun(r, len(r.slots))
	b.changed(l)
	return dropped
}

// Block adds a producer that waits for room for its Job.
func (b *Backlog[J, W]) Block(w *Waiter[J, W], id Lane, g *Group[J, W]) {
	l := b.laneFor(id)
	b.accepted++
	w.lane, w.group, w.seq, w.producer, w.link.Value = l, g, b.accepted, true, w
	w.mustResume = false
	l.blocked.PushBack(&w.link)
	if l.blocked.Len() == 1 {
		l.full.Value = l
		b.full.PushBack(&l.full)
	}
	b.blocked++
	b.changed(l)
}

func (b *Backlog[J, W]) unblock(w *Waiter[J, W]) {
	w.link.Remove()
	if w.lane.blocked.Len() == 0 {
		w.lane.full.Remove()
	}
	b.blocked--
	w.lane, w.group = nil, nil
}

func (b *Backlog[J, W]) admit(w *Waiter[J, W]) {
	b.push(w.lane, &w.Job, w.group)
	b.unblock(w)
	b.released.PushBack(&w.link)
}

// Admit accepts the job of a producer, if it still waits, with or without room.
func (b *Backlog[J, W]) Admit(w *Waiter[J, W]) {
	if l := w.lane; l != nil {
		b.now = unread
		b.admit(w)
		b.changed(l)
	}
}

// Resume says that a producer that MustResume is running again.
func (b *Backlog[J, W]) Resume() {
	b.waking--
	b.recountRoom()
}

func (b *Backlog[J, W]) mayAdmit() bool { return b.blocked > 0 && b.waking == 0 && b.cfg.QueueSize > 0 }

// admitBlocked admits one producer, if there is room. The next waits until that
// one has resumed: were each job that starts to wake a producer, a full queue
// would cost a goroutine switch for every job, and so stay full.
func (b *Backlog[J, W]) admitBlocked() {
	b.recountRoom()
	// Lanes take turns to be looked at, so that this is quick however many are full.
	// One that is missed loses nothing: Next serves its producer when it is due.
	for range min(b.full.Len(), 4) {
		node := b.full.Front()
		node.Remove()
		b.full.PushBack(node)
		if l := node.Value; b.queued < b.cfg.QueueSize || b.lanes != nil && b.lanes.queue.fits(l.queued) {
			w := l.blocked.Front().Value
			b.admit(w)
			w.mustResume = true
			b.waking++
			b.changed(l)
			return
		}
	}
}
