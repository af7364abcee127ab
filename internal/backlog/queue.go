package backlog

import (
	"sync/atomic"

	"github.com/tunny/tunny/internal/list"
)

const (
	maxRunLen    = 64
	maxSpareRuns = 32
)

// A run is queued jobs of one lane and group that were accepted one after
// another. They lie side by side, so that a CPU reading what another wrote can
// fetch ahead, and a streak takes them without the lock.
type run[J, W any] struct {
	next atomic.Int32 // the first job not taken
	_    [60]byte

	jobs    []J
	counted int // taken, and no longer in lane.queued
	tickets int // that may still read jobs
	seq     uint64
	lane    *lane[J, W]
	group   *Group[J, W]

	inLane, inGroup list.Node[*run[J, W]]
}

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

func (b *Backlog[J, W]) push(l *lane[J, W], job *J, g *Group[J, W]) {
	var r *run[J, W]
	if last := l.runs.Back(); last != nil {
		r = last.Value
	}
	switch {
	case r == nil || r.group != g || b.lanes != nil && r.seq != l.latest:
		r = b.startRun(l, g, 1)
	case len(r.jobs) == cap(r.jobs):
		r = b.startRun(l, g, min(4*len(r.jobs), maxRunLen))
	}
	r.jobs = r.jobs[:len(r.jobs)+1]
	r.jobs[len(r.jobs)-1] = *job
	l.queued++
	b.queued++
	if g != nil {
		g.Queued++
	}
}

func (b *Backlog[J, W]) startRun(l *lane[J, W], g *Group[J, W], room int) (r *run[J, W]) {
	if spare := b.spareRuns.Back(); spare != nil {
		spare.Remove()
		r = spare.Value
	} else {
		r = new(run[J, W])
		r.inLane.Value, r.inGroup.Value = r, r
	}
	if cap(r.jobs) < room {
		r.jobs = make([]J, 0, room)
	}
	r.lane, r.group, r.seq = l, g, b.accept(l)
	l.runs.PushBack(&r.inLane)
	if g != nil {
		g.runs.PushBack(&r.inGroup)
	}
	return r
}

// take moves the first job not taken into job, if it is among those known.
func (r *run[J, W]) take(known []J, job *J) bool {
	for {
		i := r.next.Load()
		if int(i) >= len(known) {
			return false
		}
		if r.next.CompareAndSwap(i, i+1) {
			var none J
			*job, known[i] = known[i], none
			return true
		}
	}
}

// nextQueued gives t the first job of l's queue, unless streaks have taken them all.
func (b *Backlog[J, W]) nextQueued(l *lane[J, W], t *Ticket[J, W], job *J) bool {
	if l.queued == 0 { // a queue of size 0 hands over directly
		b.admit(l.blocked.Front().Value)
	}
	r := l.runs.Front().Value
	ok := r.take(r.jobs, job)
	if ok {
		t.run, t.known = r, r.jobs
		r.tickets++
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
		b.countTaken(first.Value, int(first.Value.next.Load()))
	}
}

func (b *Backlog[J, W]) countTaken(r *run[J, W], taken int) {
	r.lane.queued -= taken - r.counted
	b.queued -= taken - r.counted
	if r.counted = taken; taken < len(r.jobs) {
		return
	}
	r.inLane.Remove()
	if r.group != nil {
		r.inGroup.Remove()
	}
	r.lane, r.group = nil, nil
	b.recycle(r)
}

// recycle keeps r for reuse, once it is out of its lane and no ticket can read it.
func (b *Backlog[J, W]) recycle(r *run[J, W]) {
	if r.lane == nil && r.tickets == 0 && b.spareRuns.Len() < maxSpareRuns {
		r.jobs, r.counted = r.jobs[:0], 0
		r.next.Store(0)
		b.spareRuns.PushBack(&r.inLane)
	}
}

func (b *Backlog[J, W]) dropRun(r *run[J, W], dropped []Dropped[J]) []Dropped[J] {
	l, left := r.lane, r.jobs[r.next.Swap(int32(len(r.jobs))):]
	for _, job := range left {
		dropped = append(dropped, Dropped[J]{Job: job})
	}
	clear(left)
	b.countTaken(r, len(r.jobs))
	b.changed(l)
	return dropped
}

// Block adds a producer that waits for room for its Job.
func (b *Backlog[J, W]) Block(w *Waiter[J, W], id Lane, g *Group[J, W]) {
	l := b.laneFor(id)
	b.accepted++
	w.lane, w.group, w.seq, w.producer, w.link.Value = l, g, b.accepted, true, w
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
	b.waking++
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

// Resume says that a producer that was Released is running again.
func (b *Backlog[J, W]) Resume() { b.waking-- }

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
			b.admit(l.blocked.Front().Value)
			b.changed(l)
			return
		}
	}
}
