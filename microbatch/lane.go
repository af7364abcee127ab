package microbatch

import (
	"math"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/table"
)

// A lane holds the calls of one key at one priority, or all calls if the pool has
// no lanes. The Batcher's lock guards it.
//
// While calls are in line, empty batches wait in the pool on their behalf, and a
// worker that gets one fills it. So it is the pool that chooses among lanes.
type lane[In, Out any] struct {
	id      backlog.Lane // that of its latest call
	level   *level
	line    line[In, Out]
	bulk    int64 // of the calls in line
	open    list.List[*batch[In, Out]]
	running int // batches filled and not yet ended
	held    int // items in line or in those batches
}

// A level is what the lanes of one priority have in common.
type level struct {
	lanes int
	held  int
}

type laneKey struct {
	key      string
	priority int
}

func (l *lane[In, Out]) hold(items int) {
	l.held += items
	l.level.held += items
}

func (l *lane[In, Out]) hasBatch() bool { return l.running+l.open.Len() > 0 }

// A laneSet holds the lanes that have items waiting or running.
type laneSet[In, Out any] struct {
	lanes  table.Map[laneKey, *lane[In, Out]]
	levels table.Map[int, *level]
}

// get returns the lane for id, which it makes if need be.
func (s *laneSet[In, Out]) get(id backlog.Lane) *lane[In, Out] {
	key := laneKey{id.Key, id.Priority}
	l := s.lanes.Get(key)
	if l == nil {
		l = &lane[In, Out]{level: s.level(id.Priority)}
		l.level.lanes++
		s.lanes.Put(key, l)
	}
	l.id = id
	return l
}

func (s *laneSet[In, Out]) level(priority int) *level {
	if s.levels.Get(priority) == nil {
		s.levels.Put(priority, new(level))
	}
	return s.levels.Get(priority)
}

// dropIfIdle forgets l if it holds nothing.
func (s *laneSet[In, Out]) dropIfIdle(l *lane[In, Out]) {
	key := laneKey{l.id.Key, l.id.Priority}
	if l.held > 0 || s.lanes.Get(key) != l { // a batch that was given up may outlast its lane
		return
	}
	s.lanes.Delete(key)
	l.level.lanes--
	if l.level.lanes == 0 {
		s.levels.Delete(key.priority)
	}
}

// hasRoomLocked reports whether the pool's WithMaxWaiting lets l take another item.
func (b *Batcher[In, Out]) hasRoomLocked(l *lane[In, Out]) bool {
	if b.maxWaiting < 0 || l.level.held == 0 { // the pool judges a first item, since it knows if it is closed
		return true
	}
	size := b.pool.GetSize()
	if b.maxWaiting > math.MaxInt/b.maxBatch-size {
		return true
	}
	return backlog.HasRoom(l.held, l.level.held, (size+b.maxWaiting)*b.maxBatch)
}

// wantedLocked returns how many empty batches should wait in the pool for l.
func (b *Batcher[In, Out]) wantedLocked(l *lane[In, Out]) int {
	waiting := l.line.len()
	if waiting == 0 || b.laneOf == nil {
		return min(waiting, 1)
	}
	// One is not enough: workers that came free together would go to other lanes
	// while its successor was on its way, whatever their priority or weight.
	byCount := (waiting-1)/b.maxBatch + 1
	byCost := int((l.bulk + fullBulk - 1) / fullBulk)
	workers := b.pool.GetSize()
	if l.id.Limit > 0 {
		workers = min(workers, l.id.Limit)
	}
	return min(max(byCount, byCost), workers+1)
}

// reopenLocked sees that l's calls have enough batches waiting for them.
func (b *Batcher[In, Out]) reopenLocked(l *lane[In, Out]) {
	for range b.wantedLocked(l) - l.open.Len() {
		go b.openLocked(l).sendUnlabelled()
	}
}

// trimLocked gives up the empty batches that l no longer needs, and l itself if it is idle.
func (b *Batcher[In, Out]) trimLocked(l *lane[In, Out]) {
	for range l.open.Len() - b.wantedLocked(l) {
		newest := l.open.Back()
		newest.Remove()
		newest.Value.cancel() // no job has its context yet
	}
	if b.laneOf != nil {
		b.lanes.dropIfIdle(l)
	}
}
