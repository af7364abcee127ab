package backlog

import (
	"cmp"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
)

// Items makes the jobs of a Map as workers come for them.
type Items[T any] interface {
	// NextItem returns the entry of the next job, or nil if none is left.
	NextItem() *Entry[T]
}

// A Map is many jobs that wait as one entry. In the class Maps they take no room in the
// queue, and compete with other Maps. In the class Queue they are like any queued jobs.
type Map[T any] struct {
	entry      *Entry[T]
	items      Items[T]
	left       int
	competitor competitor[*Map[T]]
	inBegun    list.Node[*Map[T]]
	unhurried  bool // inBegun is in the list of that name
}

// Init makes e stand for n items. In the class Maps it must be in a Batch.
func (m *Map[T]) Init(e *Entry[T], items Items[T], n int) {
	m.entry, m.items, m.left, m.competitor.owner, m.inBegun.Value = e, items, n, m, m
	e.Map = m
}

func (e *Entry[T]) isMap() bool { return e.Map != nil && e.Map.entry == e }

// begunMaps are the Maps of a lane that have had a worker, and have items left.
type begunMaps[T any] struct {
	fair    fairQueue[*Map[T]]
	hurried list.List[*Map[T]] // in the order that they began
	// Overload does not threaten these. Were they finished first, one long Map in the
	// background would starve all others.
	unhurried list.List[*Map[T]]
}

func (s *begunMaps[T]) oldest() *Map[T] { return cmp.Or(s.unhurried.Front(), s.hurried.Front()).Value }

func (s *begunMaps[T]) remove(m *Map[T]) {
	m.inBegun.Remove()
	s.fair.remove(&m.competitor)
}

// oldestInAHurry returns the first Map whose caller may soon leave, or nil.
func (s *begunMaps[T]) oldestInAHurry(d *overload.Detector, now time.Duration) *Map[T] {
	for node := range s.hurried.All() {
		m := node.Value
		if m.entry.Batch.inAHurry(d, now) {
			return m
		}
		m.unhurried = true
		node.Remove()
		s.unhurried.PushBack(node)
	}
	return nil
}

func (l *lane[T]) mapCount() int { return l.lines[Maps].Len() + l.maps.fair.len() }

// mapTime reads the clock only if l's Maps compete.
func (b *Backlog[T]) mapTime(l *lane[T]) time.Duration {
	if l.mapCount() < 2 {
		return unread
	}
	return b.cfg.Now()
}

// MapsCompete reports whether more than one Map waits, in a backlog with no lanes.
func (b *Backlog[T]) MapsCompete() bool { return b.only.mapCount() > 1 }

func (b *Backlog[T]) chooseMap(l *lane[T]) *Entry[T] {
	begun := &l.maps
	if begun.fair.len() == 0 {
		return b.chooseInLine(l, Maps)
	}
	first := begun.fair.first(unread)
	due := first.before(&share{used: begun.fair.clock.now, turn: begun.fair.clock.turns + 1}) // than a new Map
	// Sharing among Maps that cannot all finish in time finishes none.
	if d := b.activeDetector(l, Maps); d != nil && (!due || !first.owner.unhurried) {
		if m := begun.oldestInAHurry(d, b.cfg.Now()); m != nil {
			return m.entry
		}
	}
	if due || l.lines[Maps].Len() == 0 {
		return first.owner.entry
	}
	return b.chooseInLine(l, Maps)
}

// takeItem splits the next job off m, if it has one.
func (b *Backlog[T]) takeItem(m *Map[T]) *Entry[T] {
	e, l := m.entry, m.entry.lane
	cost := e.Cost
	item := m.items.NextItem()
	if item == nil {
		return nil
	}
	item.Class, item.Batch, item.Lane, item.Cost, item.lane = e.Class, e.Batch, e.Lane, cost, l
	if e.Batch != nil {
		item.inBatch.Value = item
		e.Batch.waiting.PushFront(&item.inBatch)
	}
	m.left--
	l.inLine--
	if e.Class == Maps {
		item.Map = m
		b.startMapTurn(m)
	}
	if m.left == 0 {
		l.leaveLine(e)
		e.inBatch.Remove()
		e.state, e.lane = outside, nil
	}
	return item
}

func (b *Backlog[T]) startMapTurn(m *Map[T]) {
	e, l := m.entry, m.entry.lane
	now := b.mapTime(l)
	if e.place.Waiting() && m.left > 0 {
		l.lines[Maps].Remove(&e.place)
		l.maps.hurried.PushBack(&m.inBegun)
		l.maps.fair.add(&m.competitor)
	}
	l.maps.fair.start(&m.competitor, now)
}

// Took says that workers have taken n of the items of a Map's entry by themselves.
func (b *Backlog[T]) Took(e *Entry[T], n int) {
	switch {
	case n == 0 || !e.Waiting():
	case n == e.Map.left:
		b.Remove(e)
	default:
		b.Grow(e, -n)
		b.update(e.lane)
	}
}

// Grow says that a Map's entry that is Waiting has n more items, in a backlog with no lanes.
func (b *Backlog[T]) Grow(e *Entry[T], n int) {
	e.Map.left += n
	e.lane.inLine += n
	b.runnable += n
	b.count(e, n)
}

// LastQueued returns the newest entry of the queue of a backlog with no lanes, or nil if
// there is none, or it has been passed over.
func (b *Backlog[T]) LastQueued() *Entry[T] {
	if last := b.only.lines[Queue].Newest(); last != nil {
		return last.Value
	}
	return nil
}
