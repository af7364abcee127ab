package backlog

import (
	"container/heap"
	"slices"
	"time"

	"github.com/tunny/tunny/internal/table"
)

// unread stands for the time when nothing competes, so that no clock need be read.
const unread time.Duration = -1

// A share is what one competitor has had of the workers.
type share struct {
	running int
	weight  int           // 0 counts as 1
	used    float64       // worker time over weight, on its fairClock
	since   time.Duration // when used was last brought up to date, or unread
	turn    uint64        // breaks ties, in favour of whoever has waited longer
}

// before needs no guess at how long a job will take: competitors that hold as many
// workers as each other get as much time. Time used evens out what is left.
func (s *share) before(other *share) bool {
	switch {
	case s.running != other.running:
		return s.running < other.running
	case s.used != other.used:
		return s.used < other.used
	}
	return s.turn < other.turn
}

// A fairClock is the time that a competitor would have used, had it always waited.
type fairClock struct {
	now   float64
	turns uint64
}

// arrive readies s for a wait. It gets nothing for the time when it was idle.
func (c *fairClock) arrive(s *share) {
	c.turns++
	s.used, s.turn = max(s.used, c.now), c.turns
}

// charge counts the time that s's jobs have run since the last call. The clock moves too,
// or an endless supply of newcomers would all go before s.
func (c *fairClock) charge(s *share, now time.Duration, competitors int) {
	if now != unread && s.since != unread && s.running > 0 {
		used := float64(now-s.since) * float64(s.running) / float64(max(1, s.weight))
		s.used += used
		c.now += used / float64(competitors+1)
	}
	s.since = now
}

// start counts a job of s, whose turn it is.
func (c *fairClock) start(s *share, now time.Duration) {
	c.now = max(c.now, s.used)
	c.count(s, now, int(classCount)-1)
}

// count counts a job of s, in its turn or out of it.
func (c *fairClock) count(s *share, now time.Duration, competitors int) {
	c.charge(s, now, competitors)
	c.turns++
	s.running++
	s.turn = c.turns
}

func (c *fairClock) finish(s *share, now time.Duration, competitors int) {
	c.charge(s, now, competitors)
	s.running--
}

// A competitor is a T's share in a fairQueue.
type competitor[T any] struct {
	share
	owner T
	queue *fairQueue[T]
	rank  int
}

// outranks goes by time first where weights differ, since whole workers cannot be split 3 to 2.
func (c *competitor[T]) outranks(other *competitor[T]) bool {
	if c.queue.weighted && c.used != other.used {
		return c.used < other.used
	}
	return c.before(&other.share)
}

func (c *competitor[T]) position() *int { return &c.rank }

// A fairQueue shares workers among any number of competitors, in logarithmic time.
type fairQueue[T any] struct {
	clock    fairClock
	ranking  ranking[*competitor[T]]
	weight   int  // the first that it was given
	weighted bool // it has been given another
}

func (q *fairQueue[T]) len() int { return len(q.ranking) }

func (q *fairQueue[T]) setWeight(c *competitor[T], weight int) {
	c.weight = weight
	if q.weight == 0 {
		q.weight = weight
	}
	if weight != q.weight && !q.weighted {
		q.weighted = true
		heap.Init(&q.ranking)
	}
}

func (q *fairQueue[T]) add(c *competitor[T]) {
	c.queue = q
	q.clock.arrive(&c.share)
	q.ranking.add(c)
}

func (q *fairQueue[T]) remove(c *competitor[T]) {
	if c.rank != 0 {
		q.ranking.remove(c)
	}
}

// first returns the competitor whose turn it is. There must be one.
func (q *fairQueue[T]) first(now time.Duration) *competitor[T] {
	// A charge can only move one back, so the first that has nothing to be charged is right.
	for c := q.ranking[0]; q.weighted && c.running > 0 && c.since != now; c = q.ranking[0] {
		q.charge(c, now)
	}
	return q.ranking[0]
}

// after returns the second competitor if c is the first, or else nil.
func (q *fairQueue[T]) after(c *competitor[T]) *competitor[T] {
	switch {
	case c.rank != 1 || q.len() == 1:
		return nil
	case q.len() > 2 && q.ranking[2].outranks(q.ranking[1]):
		return q.ranking[2]
	}
	return q.ranking[1]
}

// forfeit follows a turn that c could not use. It stays ahead of the one that goes instead, but
// saves up only a few jobs' time.
func (q *fairQueue[T]) forfeit(c, instead *competitor[T]) {
	c.used += max(0, instead.used-c.used) / 16
	q.ranking.fix(c)
}

func (q *fairQueue[T]) charge(c *competitor[T], now time.Duration) {
	q.clock.charge(&c.share, now, q.len())
	if c.rank != 0 {
		q.ranking.fix(c)
	}
}

func (q *fairQueue[T]) start(c *competitor[T], now time.Duration) {
	if c.rank == 1 { // a job that goes out of turn does not move the clock
		q.clock.now = max(q.clock.now, c.used)
	}
	q.clock.count(&c.share, now, q.len())
	if c.rank != 0 {
		q.ranking.fix(c)
	}
}

func (q *fairQueue[T]) finish(c *competitor[T], now time.Duration) {
	q.clock.finish(&c.share, now, q.len())
	if c.rank != 0 {
		q.ranking.fix(c)
	}
}

// ranked is a member of a ranking.
type ranked[T any] interface {
	outranks(T) bool
	position() *int // its index plus one, or zero when it is not in one
}

// A ranking is a heap, with the best member first.
type ranking[T ranked[T]] []T

func (r *ranking[T]) add(member T)    { heap.Push(r, member) }
func (r *ranking[T]) remove(member T) { heap.Remove(r, *member.position()-1) }
func (r *ranking[T]) fix(member T)    { heap.Fix(r, *member.position()-1) }

func (r *ranking[T]) Len() int           { return len(*r) }
func (r *ranking[T]) Less(i, j int) bool { return (*r)[i].outranks((*r)[j]) }

func (r *ranking[T]) Swap(i, j int) {
	s := *r
	s[i], s[j] = s[j], s[i]
	*s[i].position(), *s[j].position() = i+1, j+1
}

func (r *ranking[T]) Push(member any) {
	*r = append(*r, member.(T))
	*member.(T).position() = len(*r)
}

func (r *ranking[T]) Pop() any {
	last := len(*r) - 1
	*(*r)[last].position() = 0
	*r = slices.Delete(*r, last, last+1)
	if table.IsSparse(last, cap(*r)) {
		*r = slices.Clone(*r)
	}
	return nil
}
