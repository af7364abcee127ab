package backlog

import (
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
	"github.com/tunny/tunny/internal/table"
)

// A laneSet finds lanes, and keeps those that may start a job in order. It has a lane, a
// key and a priority only while they have work waiting or running.
type laneSet[T any] struct {
	keys   table.Map[string, *key[T]]
	levels table.Map[int, *level[T]]
	ready  ranking[*level[T]] // those with a lane that may start a job
}

// A level is one priority.
type level[T any] struct {
	calls, queued int                 // see occupancy
	full          list.List[*lane[T]] // lanes with blocked entries
	priority      int
	lanes         int
	rank          int

	// A lane that may start a job is in one of these two.
	fair fairQueue[*lane[T]]
	late list.List[*lane[T]] // passed over; see late.go

	detector overload.Detector // of the crowd
	hurried  *Batch[T]         // the latest to have had a turn in the crowd
}

func (v *level[T]) outranks(other *level[T]) bool { return v.priority > other.priority }
func (v *level[T]) position() *int                { return &v.rank }
func (v *level[T]) scheduled() int                { return v.fair.len() + v.late.Len() }

// A key is the lanes that share a Limit. Only its most urgent lane with a job in line
// is scheduled, and none is while the key is at its limit.
type key[T any] struct {
	name             string
	limit, running   int
	stranded         int
	inLine, runnable int // jobs; of those, the ones within the limit

	first     lane[T]          // in use if it has a level; most keys need no other
	others    map[int]*lane[T] // by priority
	waiting   ranking[*lane[T]]
	scheduled *lane[T]
}

func (l *lane[T]) outranks(other *lane[T]) bool { return l.level.outranks(other.level) }
func (l *lane[T]) position() *int               { return &l.rank }

// overdrawn reports whether stranded jobs keep k past its limit.
func (k *key[T]) overdrawn() bool { return k.stranded > 0 && k.limit > 0 && k.running > k.limit }

func (k *key[T]) lane(priority int) *lane[T] {
	if v := k.first.level; v != nil && v.priority == priority {
		return &k.first
	}
	return k.others[priority]
}

func (s *laneSet[T]) find(id *Lane) *lane[T] {
	if k := s.keys.Get(id.Key); k != nil {
		return k.lane(id.Priority)
	}
	return nil
}

// get returns the lane that is about to be given a job, and puts its Limit and Weight in force.
func (s *laneSet[T]) get(id *Lane) *lane[T] {
	k := s.keys.Get(id.Key)
	if k == nil {
		k = &key[T]{name: id.Key}
		s.keys.Put(id.Key, k)
	}
	k.limit = id.Limit
	l := k.lane(id.Priority)
	if l == nil {
		l = s.addLane(k, id.Priority)
	}
	l.level.fair.setWeight(&l.competitor, max(1, id.Weight))
	l.rejoin() // it has another job to offer
	return l
}

func (s *laneSet[T]) addLane(k *key[T], priority int) *lane[T] {
	v := s.levels.Get(priority)
	if v == nil {
		v = &level[T]{priority: priority}
		s.levels.Put(priority, v)
	}
	v.lanes++

	l := &k.first
	if l.level != nil {
		if k.others == nil {
			k.others = map[int]*lane[T]{}
		}
		l = new(lane[T])
		k.others[priority] = l
	}
	l.key, l.level, l.competitor.owner, l.inLate.Value = k, v, l, l
	return l
}

// update follows any change to l, and returns the change in the number of runnable jobs.
func (s *laneSet[T]) update(l *lane[T], now time.Duration) int {
	k := l.key
	k.inLine += l.inLine - l.counted
	l.counted = l.inLine
	switch {
	case l.inLine > 0 && l.rank == 0:
		k.waiting.add(l)
	case l.inLine == 0 && l.rank != 0:
		k.waiting.remove(l)
	}

	before := k.runnable
	k.runnable = k.inLine
	if k.limit > 0 && k.inLine > 0 {
		k.runnable = max(0, min(k.inLine, k.limit-k.running-k.waiting[0].reserved))
	}
	var next *lane[T]
	if k.runnable > 0 {
		next = k.waiting[0]
	}
	if next != k.scheduled {
		s.schedule(k, next, now)
	}
	if l.inLine == 0 && l.competitor.running == 0 {
		s.forget(l)
	}
	return k.runnable - before
}

// schedule makes next, which may be nil, the lane of k that competes for workers.
func (s *laneSet[T]) schedule(k *key[T], next *lane[T], now time.Duration) {
	if last := k.scheduled; last != nil {
		last.inLate.Remove()
		last.level.fair.remove(&last.competitor)
		if last.level.scheduled() == 0 {
			s.ready.remove(last.level)
		}
	}
	k.scheduled = next
	if next != nil {
		next.level.fair.charge(&next.competitor, now)
		next.level.fair.add(&next.competitor)
		if next.level.scheduled() == 1 {
			s.ready.add(next.level)
		}
	}
}

func (s *laneSet[T]) forget(l *lane[T]) {
	k, v := l.key, l.level
	v.lanes--
	if v.lanes == 0 {
		s.levels.Delete(v.priority)
	}
	delete(k.others, v.priority)
	*l = lane[T]{}
	if k.first.level == nil && len(k.others) == 0 {
		s.keys.Delete(k.name)
	}
}
