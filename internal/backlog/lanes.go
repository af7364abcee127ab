package backlog

import "maps"

// A laneSet finds lanes, and knows which goes next. It keeps a lane, a key and
// a priority only while they have work waiting or running.
type laneSet[J, W any] struct {
	keys     table[string, *key[J, W]]
	levels   table[int, *level[J, W]]
	ready    ranking[*level[J, W]] // those with a lane in their rota
	runnable int                   // jobs that wait and are not held back by a limit

	queue, calls allowance

	spareKeys  []*key[J, W]
	spareLevel *level[J, W]
}

// An allowance shares a bound on what waits among lanes. A lane may hold as much
// as is left of twice the bound, so one alone gets the bound, and any flood leaves
// room for the next lane. What a lane holds past the bound, by some exemption, is
// not held against the others.
type allowance struct{ bound, used int }

func (a *allowance) fits(own int) bool { return own < a.bound && own-a.bound < a.bound-a.used }

// recount notes that a lane, of which *counted is in used, now holds own.
func (a *allowance) recount(counted *int, own int) {
	own = min(own, max(0, a.bound))
	a.used += own - *counted
	*counted = own
}

// maxSpareKeys bounds the keys kept for reuse, which saves two allocations each.
const maxSpareKeys = 32

// A level is one priority.
type level[J, W any] struct {
	priority int
	rota     rota[*lane[J, W]]
	crowd    Line[*Waiter[J, W]] // holds no call, but learns from those that waited for their lane's turn
	hurried  *Batch[J, W]        // the latest to have had a turn in the crowd, while it has items left
	lanes    int
	rank     int
}

func (v *level[J, W]) outranks(other *level[J, W]) bool { return v.priority > other.priority }
func (v *level[J, W]) position() *int                   { return &v.rank }

// A key is the lanes that share a limit. Only the most urgent that waits is in
// a rota, and none is while the key is at its limit.
type key[J, W any] struct {
	name           string
	limit, running int
	jobs, runnable int // that wait; of those, within the limit

	first     lane[J, W]          // in use if it has a level; most keys need no other
	others    map[int]*lane[J, W] // by priority
	waiting   ranking[*lane[J, W]]
	room      [1]*lane[J, W] // for waiting
	scheduled *lane[J, W]
}

func (l *lane[J, W]) outranks(other *lane[J, W]) bool { return l.level.outranks(other.level) }
func (l *lane[J, W]) position() *int                  { return &l.rank }

func (k *key[J, W]) lane(priority int) *lane[J, W] {
	if v := k.first.level; v != nil && v.priority == priority {
		return &k.first
	}
	return k.others[priority]
}

func (s *laneSet[J, W]) find(id Lane) *lane[J, W] {
	if k := s.keys.values[id.Key]; k != nil {
		return k.lane(id.Priority)
	}
	return nil
}

func (s *laneSet[J, W]) underLimit(id Lane) bool {
	k := s.keys.values[id.Key]
	return k == nil || id.Limit == 0 || k.running+k.jobs < id.Limit
}

// get returns the lane, new if need be, and puts its limit in force.
func (s *laneSet[J, W]) get(id Lane) *lane[J, W] {
	k := s.keys.values[id.Key]
	if k == nil {
		k = s.newKey(id.Key)
	}
	k.limit = id.Limit
	l := k.lane(id.Priority)
	if l != nil {
		return l
	}
	if l = &k.first; l.level != nil {
		if k.others == nil {
			k.others = map[int]*lane[J, W]{}
		}
		l = new(lane[J, W])
		k.others[id.Priority] = l
	}
	l.key, l.level, l.seat.owner = k, s.joinLevel(id.Priority), l
	return l
}

func (s *laneSet[J, W]) newKey(name string) (k *key[J, W]) {
	if last := len(s.spareKeys) - 1; last >= 0 {
		k, s.spareKeys[last], s.spareKeys = s.spareKeys[last], nil, s.spareKeys[:last]
	} else {
		k = new(key[J, W])
	}
	k.name, k.waiting = name, k.room[:0]
	s.keys.put(name, k)
	return k
}

func (s *laneSet[J, W]) joinLevel(priority int) *level[J, W] {
	v := s.levels.values[priority]
	if v == nil {
		if v, s.spareLevel = s.spareLevel, nil; v == nil {
			v = new(level[J, W])
		}
		v.priority, v.rota.clock, v.crowd.overload = priority, fairClock{}, nil
		s.levels.put(priority, v)
	}
	v.lanes++
	return v
}

// start counts a job of the lane from nextLane as running, once it has left the lane.
func (s *laneSet[J, W]) start(l *lane[J, W]) {
	k := l.key
	k.running++
	l.level.rota.start(&l.seat, l.waiting() > 0 && k.running != k.limit)
}

// update follows any change to l.
func (s *laneSet[J, W]) update(l *lane[J, W]) {
	k, waiting := l.key, l.waiting()
	if r := &l.level.rota; l.seat.late && waiting > 0 && waiting != l.counted { // it has another call to offer
		r.remove(&l.seat)
		r.add(&l.seat)
	}
	k.jobs += waiting - l.counted
	l.counted = waiting
	s.queue.recount(&l.countedQueued, l.queued)
	s.calls.recount(&l.countedCalls, l.calls.Len())
	switch {
	case waiting > 0 && l.rank == 0:
		k.waiting.add(l)
	case waiting == 0 && l.rank != 0:
		k.waiting.remove(l)
	}

	runnable := k.jobs
	if k.limit > 0 {
		runnable = max(0, min(runnable, k.limit-k.running))
	}
	s.runnable += runnable - k.runnable
	k.runnable = runnable

	var turn *lane[J, W]
	if runnable > 0 {
		turn = k.waiting[0]
	}
	if turn != k.scheduled {
		s.reschedule(k.scheduled, turn)
		k.scheduled = turn
	}
	if waiting == 0 && l.seat.running == 0 {
		s.forget(l)
	}
}

func (s *laneSet[J, W]) reschedule(out, in *lane[J, W]) {
	if out != nil {
		if out.level.rota.remove(&out.seat); out.level.rota.len() == 0 {
			s.ready.remove(out.level)
		}
	}
	if in != nil {
		if in.level.rota.add(&in.seat); in.level.rota.len() == 1 {
			s.ready.add(in.level)
		}
	}
}

func (s *laneSet[J, W]) forget(l *lane[J, W]) {
	k, v := l.key, l.level
	if v.lanes--; v.lanes == 0 {
		s.levels.delete(v.priority)
		s.spareLevel = v
	}
	delete(k.others, v.priority)
	*l = lane[J, W]{}
	if k.first.level != nil || len(k.others) > 0 {
		return
	}
	s.keys.delete(k.name)
	if len(s.spareKeys) < maxSpareKeys {
		k.name, k.others = "", nil
		s.spareKeys = append(s.spareKeys, k)
	}
}

func (s *laneSet[J, W]) all() (lanes []*lane[J, W]) {
	for _, k := range s.keys.values {
		lanes = append(lanes, k.waiting...)
	}
	return lanes
}

// A table is a map that gives memory back as it empties, which Go's does not.
type table[K comparable, V any] struct {
	values map[K]V
	peak   int
}

func (t *table[K, V]) put(k K, v V) {
	if t.values == nil {
		t.values = map[K]V{}
	}
	t.values[k] = v
	t.peak = max(t.peak, len(t.values))
}

func (t *table[K, V]) delete(k K) {
	delete(t.values, k)
	if isSparse(len(t.values), t.peak) {
		t.values, t.peak = maps.Collect(maps.All(t.values)), len(t.values)
	}
}
