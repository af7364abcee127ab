// Package backlog holds all that waits in a pool, and gives the only answer to
// "who runs next?".
//
// Work waits in lanes, and in a lane as one of three classes: blocking calls,
// queued jobs and batches. Next picks a lane, then a class, then a job:
//
//	lane   the highest priority, then the fair share (lanes.go, rota.go), unless too late (crowd.go)
//	class  the fair share; under a Limit of 1, the order of acceptance (lane.go)
//	call   the oldest that is not too late to finish (line.go, overload.go)
//	queue  the oldest (queue.go)
//	batch  the fair share; under overload, one that has begun (batch.go, solo.go)
//
// The fair share goes to whoever has the fewest jobs running, and then to
// whoever has had the least time.
//
// The caller guards a Backlog with a lock, which only [Ticket.Continue] and the
// methods that say so do without. J is a job, and W what the caller keeps with
// a Waiter.
package backlog

import (
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// Lane says where a job waits.
type Lane struct {
	Key             string
	Priority, Limit int
}

// Config is the policy of a Backlog.
type Config struct {
	QueueSize, MaxWaiting int
	Lanes                 bool // if not, every Lane is taken for the same one
	Strict                bool // no call or batch is passed over
	Shedding              bool // a call with a deadline that is passed over is released
	Now                   func() time.Duration
}

// Backlog is the work that waits for a worker. Init prepares it.
type Backlog[J, W any] struct {
	rival atomic.Int32
	_     [64]byte // streaks read rival for every job, and producers write the rest

	cfg   Config
	only  lane[J, W]     // without Config.Lanes
	lanes *laneSet[J, W] // with it
	solo  solo[J, W]

	counts            // of all lanes
	running, stranded int
	accepted          uint64        // numbers the work in order of acceptance
	now               time.Duration // or unread

	released  list.List[*Waiter[J, W]]
	full      list.List[*lane[J, W]]   // those with blocked producers
	waking    int                      // producers that were released and have yet to Resume
	streaks   list.List[*Ticket[J, W]] // those that may have taken a batch's items unseen
	spareRuns list.List[*run[J, W]]
}

// counts is what waits. Queued jobs and items may include some that a streak
// has taken since they were last counted.
type counts struct{ calls, queued, blocked, items int }

func (c *counts) total() int { return c.calls + c.queued + c.blocked + c.items }

// A Waiter is a goroutine that waits: a blocking call, or a producer that found
// no room. It belongs to the caller, and may be used again once it has left.
type Waiter[J, W any] struct {
	Job    J
	Caller W

	call  Call[*Waiter[J, W]]
	link  list.Node[*Waiter[J, W]] // in its lane's blocked list, and then in released
	lane  *lane[J, W]              // nil unless it waits
	group *Group[J, W]
	seq   uint64

	producer, mustResume bool
}

// Waiting reports whether w has yet to be served, released or removed.
func (w *Waiter[J, W]) Waiting() bool { return w.lane != nil }

// IsProducer reports whether w came by Block.
func (w *Waiter[J, W]) IsProducer() bool { return w.producer }

// MustResume reports whether a producer that was Released holds up the next until it calls Resume.
func (w *Waiter[J, W]) MustResume() bool { return w.mustResume }

// A Group is queued jobs and batches that are dropped together.
type Group[J, W any] struct {
	runs    list.List[*run[J, W]]
	batches list.List[*Batch[J, W]]
	left    bool // its caller has gone, at leftAt
	leftAt  time.Duration

	// Queued is the number of jobs that the queue has ever accepted for it.
	Queued uint64
}

// Empty reports whether nothing of g waits. A job that a streak took counts
// until that ticket is finished.
func (g *Group[J, W]) Empty() bool { return g.runs.Len() == 0 && g.batches.Len() == 0 }

// Init prepares an empty Backlog.
func (b *Backlog[J, W]) Init(cfg Config) {
	b.cfg = cfg
	if cfg.Lanes {
		b.lanes = &laneSet[J, W]{queue: allowance{bound: cfg.QueueSize}, calls: allowance{bound: cfg.MaxWaiting}}
		b.rival.Store(otherWork) // every job changes who is next
	}
}

const unread time.Duration = -1

// clock reads the time at most once for each exported call, which resets b.now.
func (b *Backlog[J, W]) clock() time.Duration {
	if b.now == unread {
		b.now = b.cfg.Now()
	}
	return b.now
}

// laneFor returns the lane that is about to be given work.
func (b *Backlog[J, W]) laneFor(id Lane) *lane[J, W] {
	b.now = unread
	if b.lanes == nil {
		b.endSolo()
		return &b.only
	}
	return b.lanes.get(id)
}

// changed follows every change to what l has waiting or running.
func (b *Backlog[J, W]) changed(l *lane[J, W]) {
	b.endSolo()
	if classes := l.waitingClasses(); classes != l.classes {
		b.classesChanged(l, classes)
	}
	if b.lanes != nil {
		b.lanes.update(l)
	} else if rival := b.rivalOf(l); rival != b.rival.Load() {
		b.rival.Store(rival)
	}
}

// Runnable reports whether Next is worth asking. It may be too hopeful while a
// streak is under way.
func (b *Backlog[J, W]) Runnable() bool {
	if b.lanes != nil {
		return b.lanes.runnable > 0
	}
	return b.only.classes != 0
}

// Demand returns the number of jobs that could start now, given workers.
func (b *Backlog[J, W]) Demand() int {
	if b.lanes != nil {
		return b.lanes.runnable
	}
	b.recount()
	return b.total()
}

// Waiting returns the number of blocking calls that wait.
func (b *Backlog[J, W]) Waiting() int { return b.calls }

// Blocked returns the number of producers that wait for room.
func (b *Backlog[J, W]) Blocked() int { return b.blocked }

// Queued returns the number of other accepted jobs that wait.
func (b *Backlog[J, W]) Queued() int {
	b.recount()
	return b.queued + b.items
}

// Drained reports whether nothing waits, but for jobs held back by stranded ones.
func (b *Backlog[J, W]) Drained() bool {
	if b.recountRoom(); b.Runnable() {
		return false
	}
	b.recount()
	return b.total() == 0 || b.running == b.stranded
}

// recount takes note of the jobs that streaks have taken.
func (b *Backlog[J, W]) recount() {
	if b.lanes == nil {
		for node := range b.streaks.All() {
			b.recountItems(node.Value)
		}
	}
	b.recountRoom()
}

// CallFits reports whether the lane may add a waiting call under Config.MaxWaiting,
// though the pool as a whole is past it.
func (b *Backlog[J, W]) CallFits(id Lane) bool {
	if b.lanes == nil {
		return false
	}
	own := 0
	if l := b.lanes.find(id); l != nil {
		own = l.calls.Len()
	}
	return b.lanes.calls.fits(own)
}

// UnderLimit reports whether the lane's Limit would let one more job start, on
// top of those of its key that run or wait.
func (b *Backlog[J, W]) UnderLimit(id Lane) bool { return b.lanes == nil || b.lanes.underLimit(id) }

// PushCall adds a blocking call. Arrived and deadline matter only if it can be cancelled.
func (b *Backlog[J, W]) PushCall(w *Waiter[J, W], id Lane, cancellable bool, arrived, deadline time.Duration) {
	l := b.laneFor(id)
	w.lane, w.seq, w.producer = l, b.accept(l), false
	w.call.Value, w.call.Cancellable, w.call.Arrived, w.call.Deadline = w, cancellable, arrived, deadline
	l.calls.Push(&w.call)
	b.calls++
	b.changed(l)
}

// accept returns the next number in the order of acceptance, for work that l is
// given outside its last run.
func (b *Backlog[J, W]) accept(l *lane[J, W]) uint64 {
	b.accepted++
	l.latest = b.accepted
	return b.accepted
}

// Remove takes out a waiter that is Waiting.
func (b *Backlog[J, W]) Remove(w *Waiter[J, W]) {
	b.now = unread
	l := w.lane
	if w.producer {
		b.unblock(w)
	} else {
		l.calls.Remove(&w.call)
		b.callLeft(w)
	}
	b.changed(l)
}

func (b *Backlog[J, W]) callLeft(w *Waiter[J, W]) {
	b.calls--
	w.lane = nil
}

// MayRelease reports whether Released is worth asking.
func (b *Backlog[J, W]) MayRelease() bool {
	return b.released.Len() > 0 || b.mayAdmit()
}

// Released returns a waiter that must be told that its wait is over, or nil: a
// producer whose job is now accepted, or a call that was shed.
func (b *Backlog[J, W]) Released() *Waiter[J, W] {
	if b.mayAdmit() {
		b.admitBlocked()
	}
	node := b.released.Front()
	if node == nil {
		return nil
	}
	node.Remove()
	return node.Value
}

// Producers returns those that wait for room.
func (b *Backlog[J, W]) Producers() (waiters []*Waiter[J, W]) {
	for full := range b.full.All() {
		for node := range full.Value.blocked.All() {
			waiters = append(waiters, node.Value)
		}
	}
	return waiters
}

// Calls returns those that wait.
func (b *Backlog[J, W]) Calls() (waiters []*Waiter[J, W]) {
	for _, l := range b.allLanes() {
		for node := range l.calls.calls.All() {
			waiters = append(waiters, node.Value.Value)
		}
	}
	return waiters
}

func (b *Backlog[J, W]) allLanes() []*lane[J, W] {
	if b.lanes == nil {
		return []*lane[J, W]{&b.only}
	}
	return b.lanes.all()
}

// Dropped is a queued job that was dropped, or all that was left of a batch.
type Dropped[J any] struct {
	Job   J
	Items int // of a batch; 0 for a queued job
	Item  int // the index of one of them
}

// Drop takes out all of g that waits. It takes time in proportion to that alone.
func (b *Backlog[J, W]) Drop(g *Group[J, W], callerLeft bool) (dropped []Dropped[J]) {
	b.now = unread
	b.endSolo()
	if callerLeft && !g.left {
		g.left, g.leftAt = true, b.clock()
	}
	for node := range g.batches.All() {
		dropped = b.dropBatch(node.Value, dropped)
	}
	for node := range g.runs.All() {
		dropped = b.dropRun(node.Value, dropped)
	}
	return dropped
}

// DropAll takes out every queued job and batch.
func (b *Backlog[J, W]) DropAll() (dropped []Dropped[J]) {
	b.now = unread
	if b.queued+b.items == 0 {
		return nil
	}
	b.endSolo()
	for _, l := range b.allLanes() {
		for l.waitingClasses()&(1<<batches) != 0 {
			dropped = b.dropBatch(l.batches.oldest(), dropped)
		}
		for node := range l.runs.All() {
			dropped = b.dropRun(node.Value, dropped)
		}
	}
	return dropped
}
