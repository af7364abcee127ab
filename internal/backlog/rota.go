package backlog

import (
	"container/heap"
	"slices"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// An account is what one of several rivals has had of the workers.
type account struct {
	running int
	used    time.Duration // on its fairClock
	turn    uint64        // breaks ties, in favour of whoever has waited longer
}

// before needs no guess at how long a job will take: rivals that hold as many
// workers as each other get as much time. Time used evens out what is left.
func (a *account) before(b *account) bool {
	switch {
	case a.running != b.running:
		return a.running < b.running
	case a.used != b.used:
		return a.used < b.used
	}
	return a.turn < b.turn
}

// A fairClock is the time that a rival would have used, had it always waited.
type fairClock struct {
	now   time.Duration
	turns uint64
}

// arrive readies a for a wait. It gets nothing for the time when it was idle.
func (c *fairClock) arrive(a *account) {
	c.turns++
	a.used, a.turn = max(a.used, c.now), c.turns
}

func (c *fairClock) start(a *account) {
	c.turns++
	c.now = max(c.now, a.used)
	a.running, a.turn = a.running+1, c.turns
}

// finish charges a for a job. The clock moves too, or an endless supply of
// newcomers would all go before a.
func (c *fairClock) finish(a *account, ran time.Duration, rivals int) {
	a.running--
	a.used += ran
	c.now += ran / time.Duration(rivals+1)
}

// A seat is a T's account in a rota.
type seat[T any] struct {
	account
	rank  int
	link  list.Node[*seat[T]] // in fresh or passedOver
	late  bool                // it is the latter
	owner T
}

func (s *seat[T]) outranks(other *seat[T]) bool { return s.before(&other.account) }
func (s *seat[T]) position() *int               { return &s.rank }

// A rota shares workers among any number of seats, in logarithmic time.
type rota[T any] struct {
	clock fairClock
	// Seats that arrive with nothing running and no debt come in order, so they
	// need no heap. A flood of one-job lanes is all of this kind.
	fresh  list.List[*seat[T]]
	others ranking[*seat[T]]
	alone  *seat[T] // stays in fresh though it has started, until it has a rival

	passedOver list.List[*seat[T]] // first does not see these
}

func (r *rota[T]) len() int { return r.fresh.Len() + len(r.others) + r.passedOver.Len() }

func (r *rota[T]) add(s *seat[T]) {
	if r.alone != nil {
		r.rank(r.alone)
	}
	r.clock.arrive(&s.account)
	if s.running == 0 && s.used == r.clock.now {
		s.link.Value = s
		r.fresh.PushBack(&s.link)
	} else {
		r.others.add(s)
	}
}

func (r *rota[T]) remove(s *seat[T]) {
	if s.link.Listed() {
		s.link.Remove()
	} else {
		r.others.remove(s)
	}
	if s.late = false; r.alone == s {
		r.alone = nil
	}
}

func (r *rota[T]) rank(s *seat[T]) {
	r.remove(s)
	r.others.add(s)
}

func (r *rota[T]) passOver(s *seat[T]) {
	r.remove(s)
	s.link.Value, s.late = s, true
	r.passedOver.PushBack(&s.link)
}

// first returns the seat whose turn it is. There must be one.
func (r *rota[T]) first() *seat[T] {
	if f := r.fresh.Front(); f != nil && (len(r.others) == 0 || f.Value.outranks(r.others[0])) {
		return f.Value
	}
	return r.others[0]
}

// start counts a job of s, which must be in r, as running. Unless s stays, it
// must be removed before r is asked anything else.
func (r *rota[T]) start(s *seat[T], stays bool) {
	r.clock.start(&s.account)
	switch {
	case !stays:
	case s.link.Listed() && !s.late && r.len() == 1:
		r.alone = s
	case s.link.Listed():
		r.rank(s)
	default:
		r.others.fix(s)
	}
}

func (r *rota[T]) finish(s *seat[T], ran time.Duration) {
	r.clock.finish(&s.account, ran, r.len())
	if s.rank != 0 {
		r.others.fix(s)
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
	var none T
	s, last := *r, len(*r)-1
	*s[last].position() = 0
	s[last], *r = none, s[:last]
	if isSparse(last, cap(s)) {
		*r = slices.Clone(*r)
	}
	return nil
}

// isSparse reports whether what once held peak members should give memory back.
func isSparse(members, peak int) bool { return peak > 256 && members < peak/16 }
