// Package backlog holds all that waits in a pool, and gives the only answer to
// "who runs next?". It chooses in four steps:
//
//	lane    the highest priority, then the fair share (lanes.go, fair.go)
//	class   calls, the queue or Maps, by the fair share (lane.go)
//	entry   the oldest that is not too late (late.go); among Maps, the fair share (maps.go)
//	budget  that entry if it fits, or else the next in turn (budget.go)
//
// An entry goes from Push, through Next, to End and Release, or from Push to Remove.
// The caller guards a Backlog with a lock. T is what an entry stands for.
package backlog

import (
	"iter"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
)

// Lane says where a job waits.
type Lane struct {
	Key                     string
	Priority, Limit, Weight int
}

// A Class is a kind of work. The classes of a lane share its workers by time.
type Class uint8

// The classes.
const (
	Calls Class = iota
	Queue
	Maps
	classCount
)

// An Entry is a job's record, or that of a Map's items in one lane. It belongs to the
// caller, who sets the exported fields before Push.
type Entry[T any] struct {
	place overload.Place[*Entry[T]]
	Value T
	Class Class
	state state
	lane  *lane[T] // from Push until Remove or Release
	order uint64   // of arrival

	Batch   *Batch[T] // nil unless it is in one
	Map     *Map[T]   // nil unless it is a Map's, or an item that came from that
	Lane    *Lane     // nil without Config.Lanes
	Cost    int64     // for a Map's, that of its next item
	blocked *list.Node[*Entry[T]]
	inBatch list.Node[*Entry[T]]

	inCrowd, callerLeft, stranded bool
	usesLimit, usesBudget         bool            // false while it stands in for its parent
	passed                        *reservation[T] // that it started ahead of
	started, left                 time.Duration
}

type state uint8

const (
	outside state = iota
	inLine
	chosen // it has had its turn, and may have to wait for the budget
	running
	ended // but it still counts against its Limit and the budget
)

// Waiting reports whether e has been pushed, and neither started nor removed.
func (e *Entry[T]) Waiting() bool { return e.state == inLine || e.state == chosen }

// Started reports whether e came from Next or StartEarly, and has yet to be released.
func (e *Entry[T]) Started() bool { return e.state >= running }

// Config is the policy of a Backlog.
type Config[T any] struct {
	QueueSize, MaxWaiting int
	Budget                int64 // 0 for none
	Lanes                 bool  // if not, there is one lane
	Now                   func() time.Duration

	// Awaited yields entries that are Waiting, and that running jobs wait for.
	Awaited iter.Seq[*Entry[T]]
	// Accepted is told of a blocked entry that has got room, or has started.
	Accepted func(T)
	// Shed, unless it is nil, must Remove a call that is too near its deadline.
	Shed func(T)
}

// Backlog is the work that waits for a worker. Init prepares it.
type Backlog[T any] struct {
	runnable          int // jobs that are in line, and within their Limit
	calls, queued     int // accepted jobs that wait; queued includes the items of Maps
	running, stranded int
	arrivals          uint64

	only      lane[T]     // without Config.Lanes
	onlyLevel level[T]    // and its priority
	lanes     *laneSet[T] // with it
	budget    budget[T]
	cfg       Config[T]
}

// Init prepares an empty Backlog.
func (b *Backlog[T]) Init(cfg Config[T]) {
	b.cfg = cfg
	b.only.level = &b.onlyLevel
	if cfg.Lanes {
		b.lanes = new(laneSet[T])
	}
}

// Runnable reports whether Next is worth asking. Only a budget can then keep a job from starting.
func (b *Backlog[T]) Runnable() bool { return b.runnable > 0 || len(b.budget.reservations) > 0 }

// Classes returns a bit, 1<<class, for each class that waits. With lanes it returns them all.
func (b *Backlog[T]) Classes() uint8 {
	if b.lanes != nil || b.cfg.Budget > 0 {
		return 1<<classCount - 1
	}
	return b.only.classes
}

// Calls returns the number of blocking calls that wait.
func (b *Backlog[T]) Calls() int { return b.calls }

// Queued returns the number of other accepted jobs that wait.
func (b *Backlog[T]) Queued() int { return b.queued }

// Demand returns the number of jobs that could start now, given workers.
func (b *Backlog[T]) Demand() int {
	if b.cfg.Budget > 0 {
		return b.demandWithinBudget()
	}
	return b.runnable
}

// Drained reports whether no accepted job waits, but for those that stranded jobs hold back.
func (b *Backlog[T]) Drained() bool {
	return b.calls+b.queued == 0 || b.running == b.stranded && b.Demand() == 0
}

// Entries returns all that wait.
func (b *Backlog[T]) Entries() (entries []*Entry[T]) {
	for _, r := range b.budget.reservations {
		entries = append(entries, r.entry)
	}
	if b.lanes == nil {
		return b.only.appendEntries(entries)
	}
	for k := range b.lanes.keys.Values() {
		for _, l := range k.waiting {
			entries = l.appendEntries(entries)
		}
	}
	return entries
}

// Push adds an entry that is accepted.
func (b *Backlog[T]) Push(e *Entry[T]) {
	l := &b.only
	if b.lanes != nil {
		l = b.lanes.get(e.Lane)
	}
	b.arrivals++
	e.lane, e.order, e.state, e.place.Value = l, b.arrivals, inLine, e
	if e.Batch != nil {
		b.joinBatch(e)
	} else if e.place.Cancellable {
		e.place.Arrived = b.cfg.Now()
	}
	l.lines[e.Class].Push(&e.place)
	l.inLine += e.jobs()
	b.count(e, e.jobs())
	b.update(l)
}

// jobs returns the number of jobs that e stands for.
func (e *Entry[T]) jobs() int {
	if e.isMap() {
		return e.Map.left
	}
	return 1
}

// count notes that n more of e's jobs wait.
func (b *Backlog[T]) count(e *Entry[T], n int) {
	switch {
	case e.Class == Calls:
		b.calls += n
		e.lane.calls.add(n, &e.lane.level.calls, b.cfg.MaxWaiting)
	case e.Class == Maps:
		b.queued += n
	case e.blocked == nil:
		b.queued += n
		e.lane.queued.add(n, &e.lane.level.queued, b.cfg.QueueSize)
	}
}

// update follows every change to what l has waiting or running.
func (b *Backlog[T]) update(l *lane[T]) {
	if classes := l.waitingClasses(); classes != l.classes {
		b.setClasses(l, classes)
	}
	if l.level.full.Len() > 0 {
		b.acceptBlocked(l.level)
	}
	if b.lanes == nil {
		b.runnable = l.inLine
	} else {
		b.runnable += b.lanes.update(l, b.cfg.Now())
	}
}

// Remove takes out an entry that is Waiting.
func (b *Backlog[T]) Remove(e *Entry[T]) {
	l := e.lane
	if e.state == chosen {
		b.unreserve(e)
		b.finishTurn(e)
	} else {
		b.countDeparture(e, false)
		l.leaveLine(e)
	}
	b.count(e, -e.jobs())
	b.unblock(e)
	if e.Batch != nil {
		b.leaveBatch(e)
	}
	e.state, e.lane = outside, nil
	b.update(l)
}

// Next starts the job whose turn it is, and returns its entry, or nil if none may start.
func (b *Backlog[T]) Next() *Entry[T] {
	for {
		e, passed := b.chooseWithinBudget()
		if e == nil {
			return nil
		}
		if job := b.takeTurn(e); job != nil {
			job.usesLimit, job.usesBudget, job.passed = true, true, passed
			b.start(job)
			return job
		}
	}
}

// choose returns the entry whose turn it is, budget aside, or nil.
func (b *Backlog[T]) choose() *Entry[T] {
	for b.runnable > 0 {
		l := &b.only
		if b.lanes != nil {
			l = b.chooseLane()
		}
		if b.cfg.Shed == nil || !b.shed(l) {
			return b.chooseIn(l)
		}
	}
	return nil
}

// takeTurn takes e out of its line, and counts its job in the fair shares. For a Map's
// entry that job is its next item, or nil if there turns out to be none.
func (b *Backlog[T]) takeTurn(e *Entry[T]) (job *Entry[T]) {
	if e.state == chosen {
		b.unreserve(e)
		return e
	}
	if e.Batch != nil && !e.Batch.begun {
		e.Batch.begin()
	}
	l := e.lane
	b.countDeparture(e, true)
	if e.isMap() {
		job = b.takeItem(e.Map)
	} else {
		job = e
		l.leaveLine(e)
	}
	if job == nil {
		b.Remove(e)
		return nil
	}
	job.state = chosen
	l.fairClock.start(&l.shares[job.Class], b.classTime(l))
	if b.lanes != nil {
		b.startLaneTurn(l, job)
	}
	return job
}

// finishTurn undoes what takeTurn did to the fair shares.
func (b *Backlog[T]) finishTurn(e *Entry[T]) {
	l := e.lane
	l.fairClock.finish(&l.shares[e.Class], b.classTime(l), int(classCount)-1)
	if e.Map != nil {
		l.maps.fair.finish(&e.Map.competitor, b.mapTime(l))
	}
	if b.lanes != nil {
		l.level.fair.finish(&l.competitor, b.cfg.Now())
	}
}

func (b *Backlog[T]) start(e *Entry[T]) {
	b.count(e, -1)
	if e.blocked != nil {
		b.unblock(e)
		b.cfg.Accepted(e.Value)
	}
	e.state = running
	b.running++
	b.hold(e, 1)
	if e.Batch != nil {
		b.startInBatch(e)
	} else if e.place.Cancellable {
		e.started = b.cfg.Now()
	}
	b.update(e.lane)
}

// hold counts e against its Limit and the budget, or with a sign of -1 undoes that.
func (b *Backlog[T]) hold(e *Entry[T], sign int) {
	if e.usesLimit && b.lanes != nil {
		e.lane.key.running += sign
		if e.stranded {
			e.lane.key.stranded += sign
		}
	}
	if e.usesBudget {
		b.budget.used += int64(sign) * e.Cost
	}
	if e.passed != nil {
		e.passed.passedBy += int64(sign) * e.Cost
	}
}

// Release says that a job which has ended gives back its place.
func (b *Backlog[T]) Release(e *Entry[T]) {
	l := e.lane
	b.finishTurn(e)
	b.hold(e, -1)
	b.running--
	if e.stranded {
		b.stranded--
	}
	e.state, e.lane = outside, nil
	b.update(l)
}

// ReleaseBudget gives back the cost of a job that has ended, ahead of Release.
func (b *Backlog[T]) ReleaseBudget(e *Entry[T]) {
	b.hold(e, -1)
	e.usesBudget, e.passed = false, nil
	b.hold(e, 1)
}

// Strand says that a job may never end, so that Drained does not wait for it.
func (b *Backlog[T]) Strand(e *Entry[T]) {
	if !e.Started() {
		return
	}
	b.hold(e, -1)
	e.stranded = true
	b.stranded++
	if e.state == running { // it may outlast a parent that it stood in for
		e.usesLimit, e.usesBudget = true, true
	}
	b.hold(e, 1)
	b.update(e.lane)
}
