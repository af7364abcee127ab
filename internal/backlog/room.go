package backlog

import "github.com/tunny/tunny/internal/list"

// This file shares Config.QueueSize and Config.MaxWaiting among the lanes of a priority.
// A lane may hold as much as is left of twice the bound. So one alone gets the bound, and
// any flood leaves room for the next lane.

// An occupancy is what one lane has waiting under a bound.
type occupancy int

// add also keeps the total of the lane's priority. What a lane holds past the bound, by
// some exemption, is not held against the others.
func (o *occupancy) add(n int, total *int, bound int) {
	*total += min(int(*o)+n, bound) - min(int(*o), bound)
	*o += occupancy(n)
}

func (o occupancy) hasRoom(total, bound int) bool { return HasRoom(int(o), total, bound) }

// HasRoom reports whether a lane that holds so many, of its priority's total, may take another.
func HasRoom(held, total, bound int) bool { return held < bound && held-bound < bound-total }

// occupancies returns those of a lane, which need not exist, and its priority.
func (b *Backlog[T]) occupancies(id *Lane) (calls, queued occupancy, v *level[T]) {
	if b.lanes == nil {
		return b.only.calls, b.only.queued, &b.onlyLevel
	}
	if l := b.lanes.find(id); l != nil {
		return l.calls, l.queued, l.level
	}
	if v := b.lanes.levels.Get(id.Priority); v != nil {
		return 0, 0, v
	}
	return 0, 0, &b.onlyLevel // which is empty
}

// HasRoomForCall reports whether a lane may add a waiting call under Config.MaxWaiting.
func (b *Backlog[T]) HasRoomForCall(id *Lane) bool {
	calls, _, v := b.occupancies(id)
	return calls.hasRoom(v.calls, b.cfg.MaxWaiting)
}

// HasRoomInQueue reports whether a lane may queue a job.
func (b *Backlog[T]) HasRoomInQueue(id *Lane) bool {
	_, queued, v := b.occupancies(id)
	return queued.hasRoom(v.queued, b.cfg.QueueSize)
}

// Block says that an entry of the queue, which was just pushed, is not accepted yet. It takes
// no room, but keeps its place in line, so it may start without ever having had any.
func (b *Backlog[T]) Block(e *Entry[T]) {
	l := e.lane
	b.count(e, -1)
	e.blocked = &list.Node[*Entry[T]]{Value: e}
	l.blocked.PushBack(e.blocked)
	if l.blocked.Len() == 1 {
		l.inFull.Value = l
		l.level.full.PushBack(&l.inFull)
	}
}

// Accept accepts a blocked entry, with or without room.
func (b *Backlog[T]) Accept(e *Entry[T]) {
	b.unblock(e)
	b.count(e, 1)
	b.cfg.Accepted(e.Value)
}

func (b *Backlog[T]) unblock(e *Entry[T]) {
	if e.blocked == nil {
		return
	}
	e.blocked.Remove()
	e.blocked = nil
	if e.lane.blocked.Len() == 0 {
		e.lane.inFull.Remove()
	}
}

// acceptBlocked gives room to the lanes that wait for it. They take turns to be looked at,
// so that this is quick however many are full. One that is missed still gets its turns.
func (b *Backlog[T]) acceptBlocked(v *level[T]) {
	const looks = 4
	for misses := 0; misses < min(v.full.Len(), looks); {
		node := v.full.Front()
		node.Remove()
		v.full.PushBack(node)
		if l := node.Value; l.queued.hasRoom(v.queued, b.cfg.QueueSize) {
			b.Accept(l.blocked.Front().Value)
		} else {
			misses++
		}
	}
}
