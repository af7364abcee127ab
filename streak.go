package tunny

import (
	"context"
	"runtime"
	"sync/atomic"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/list"
)

// This file is for speed alone, and the pool is correct without it. Its two parts each at least
// double the speed of a row of "Go":
//
//   - A streak is queued jobs that wait side by side, as one entry in the backlog. A worker that
//     is given the first goes on to the next without the lock, for as long as nothing else wants
//     it. It reuses one job for them, and runs and settles each like any other. ("1 on 2")
//   - A producer that finds the queue full lets the workers run before it blocks. ("64 on 2")

// A streak's length doubles with each that is filled, within these bounds.
const (
	shortestStreak = 8
	longestStreak  = 128
)

// A streaker is the typed half of a streak, or of a job that was taken from one.
type streaker interface {
	// advance delivers r and loads the job with the next of its streak, or else reports false.
	advance(w *workerWrapper, r result) bool
	// cancelEachLocked cancels the jobs that are left.
	cancelEachLocked(r result)
	endTurnLocked()
}

type streak[In, Out any] struct {
	streakCount
	pool      *typedPool[In, Out]
	jobs      []queued[In, Out] // the engine's lock guards its length
	inBacklog backlog.Map[*job]
	turn      streakTurn[In, Out] // that of its own job, which is none
	turns     int                 // that have not ended
}

// streakCount is what the engine needs in order to count the jobs that are left.
type streakCount struct {
	job     job // stands for them in the backlog, and never runs
	counted int // taken, and known to the backlog
	node    list.Node[*streakCount]
	_       [64]byte
	taken   atomic.Int32 // whoever raises this has that job
	_       [64]byte
}

// A streakTurn is one worker's hold on a streak.
type streakTurn[In, Out any] struct {
	streak *streak[In, Out]
	jobs   []queued[In, Out] // as of when it began
	task   *queuedTask[In, Out]
}

// joinStreak accepts a job that has room and has to wait anyway, or else reports false.
func (p *typedPool[In, Out]) joinStreak(ctx context.Context, q queued[In, Out], b *batch, full whenFull) bool {
	if p.engine.slowPath.Load()&queueWaits == 0 || p.describesJobs || p.discardTo != nil || ctx.Err() != nil {
		return false
	}
	// A batch of children starts out of turn, and each dispatch recounts every streak that has begun.
	if b != nil && p.engine.isChild(ctx) {
		return false
	}
	joined, hadRoom := p.joinStreakIfRoom(q, b)
	if !hadRoom && full == waitForRoom {
		runtime.Gosched()
		joined, _ = p.joinStreakIfRoom(q, b)
	}
	return joined
}

func (p *typedPool[In, Out]) joinStreakIfRoom(q queued[In, Out], b *batch) (joined, hadRoom bool) {
	e := p.engine
	e.lock()
	if !e.backlog.HasRoomInQueue(nil) {
		e.dispatchLocked() // which counts the room that streaks have made
	}
	last, hadRoom := e.backlog.LastQueued(), e.backlog.HasRoomInQueue(nil)
	if !hadRoom || last == nil || last.Value.batch != b || e.closed || b != nil && b.stopped.Load() {
		e.mu.Unlock()
		return false, hadRoom
	}
	length := shortestStreak
	if turn, ok := last.Value.streak.(*streakTurn[In, Out]); ok {
		s := turn.streak
		if len(s.jobs) < cap(s.jobs) {
			s.jobs = append(s.jobs, q)
			e.backlog.Grow(last, 1)
			if e.roster.Vacant() > 0 && !e.factory.isFunc() { // else it is enough that the streak waits
				e.dispatchLocked()
			}
			e.mu.Unlock()
			return true, true
		}
		length = min(2*cap(s.jobs), longestStreak)
	}
	e.pushLocked(p.newStreak(q, b, length))
	e.dispatchAndUnlock()
	return true, true
}

func (p *typedPool[In, Out]) newStreak(first queued[In, Out], b *batch, length int) *job {
	s, ok := p.streaks.Get().(*streak[In, Out])
	if !ok {
		s = &streak[In, Out]{pool: p, jobs: make([]queued[In, Out], 0, length)}
	} else if cap(s.jobs) < length {
		s.jobs = make([]queued[In, Out], 0, length)
	}
	j := &s.job
	j.init(nil, nil, backlog.Queue) // it never runs
	s.jobs, s.turn.streak, s.node.Value, j.streak = append(s.jobs, first), s, &s.streakCount, &s.turn
	if b != nil {
		b.add(j)
	}
	s.inBacklog.Init(&j.entry, s, 1)
	return j
}

// endTurnLocked keeps a streak that is over for reuse.
func (turn *streakTurn[In, Out]) endTurnLocked() {
	s := turn.streak
	if s == nil {
		return
	}
	*turn = streakTurn[In, Out]{}
	s.turns--
	s.pool.engine.recountStreaksLocked()
	if s.turns == 0 && !s.job.entry.Waiting() {
		*s = streak[In, Out]{pool: s.pool, jobs: s.jobs[:0]}
		s.pool.streaks.Put(s)
	}
}

// take returns the next of jobs that nobody has taken, and leaves nothing of it there.
func (s *streak[In, Out]) take(jobs []queued[In, Out]) (q queued[In, Out], ok bool) {
	for i := s.taken.Load(); int(i) < len(jobs); i = s.taken.Load() {
		if s.taken.CompareAndSwap(i, i+1) {
			q, jobs[i] = jobs[i], q
			return q, true
		}
	}
	return q, false
}

// NextItem begins a turn. The backlog calls it, under the engine's lock.
func (s *streak[In, Out]) NextItem() *backlog.Entry[*job] {
	q, ok := s.take(s.jobs)
	if !ok {
		return nil
	}
	s.counted++
	s.turns++
	if !s.node.Listed() {
		s.pool.engine.streaks.PushBack(&s.node)
	}
	t := s.pool.newQueuedTask(q, s.job.batch)
	t.turn = streakTurn[In, Out]{s, s.jobs, t}
	t.job.streak, t.job.pushed = &t.turn, true
	return &t.job.entry
}

func (turn *streakTurn[In, Out]) advance(w *workerWrapper, r result) bool {
	e, t := w.engine, turn.task
	j := &t.job
	if e.slowPath.Load()&^(queueWaits|poolClosed) != 0 || w.recalled.Load() || w.readier != nil || w.lender != nil || !w.reusable() || !e.mayReuse(j) {
		return false
	}
	q, ok := turn.streak.take(turn.jobs)
	if !ok {
		return false
	}
	// A producer that blocks says so and then counts the jobs taken, and this does the
	// reverse, so one of the two gives it the room that this job has left.
	if e.slowPath.Load()&othersCare != 0 {
		e.lock()
		e.dispatchAndUnlock()
	}
	t.deliver(r)
	t.out = *new(Out)
	t.load(q)
	j.state.Store(pending) // a cancel that found it settled has left a reason for runJob to see
	return true
}

func (turn *streakTurn[In, Out]) cancelEachLocked(r result) {
	s := turn.streak
	for q, ok := s.take(s.jobs); ok; q, ok = s.take(s.jobs) {
		s.pool.engine.cancelLocked(&s.pool.newQueuedTask(q, s.job.batch).job, r)
	}
	if b := s.job.batch; b != nil {
		b.checkIdleLocked()
	}
}

// recountStreaksLocked tells the backlog of the jobs that workers have taken without the lock.
func (e *engine) recountStreaksLocked() {
	for node := range e.streaks.All() {
		s := node.Value
		taken := int(s.taken.Load())
		e.backlog.Took(&s.job.entry, taken-s.counted)
		s.counted = taken
		if !s.job.entry.Waiting() {
			node.Remove()
		}
	}
}
