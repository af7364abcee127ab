package backlog

import (
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/span"
)

// A Ticket is the backlog's record of a job from Next until Finish. While
// nothing else wants its turn, its holder may go on to further jobs of the same
// run or batch without the lock. That is a streak.
type Ticket[J, W any] struct {
	// Item is the index of the job, if it is one of a batch.
	Item int
	// Yield is set by Finish after a long job under overload. Goroutines that go
	// from one such job to the next keep callers that have been answered from a CPU.
	Yield bool

	class    class
	stranded bool
	teaches  bool // it is a call whose ending the line must learn
	inCrowd  bool // and so must its level, since it waited for its lane's turn
	backlog  *Backlog[J, W]
	lane     *lane[J, W]   // nil unless the ticket is held
	started  time.Duration // or unread

	arrived, deadline, answered, left, lost time.Duration // of a call that teaches

	run   *run[J, W]
	known []slot[J] // the run's, as of Next
	slot  int       // the index of its job in known
	mark  uint32

	batch          *Batch[J, W]
	span           *span.Span
	first, counted int // the item from Next; the first that is still in lane.items
	askAt          int // the item after which its turn may be over
	link           list.Node[*Ticket[J, W]]
}

// What a streak has to share its worker with.
const (
	noRival int32 = iota
	otherBatches
	otherWork
)

func (b *Backlog[J, W]) rivalOf(l *lane[J, W]) int32 {
	switch {
	case l.contested() || l.blocked.Len() > 0 && b.waking == 0:
		return otherWork
	case l.classes == 1<<batches && l.batches.len() > 1:
		return otherBatches
	}
	return noRival
}

// Next finishes t, and gives it the job whose turn it is, if any may start. It
// copies that to job, and returns its waiter if it is a call.
func (b *Backlog[J, W]) Next(t *Ticket[J, W], job *J) (call *Waiter[J, W], ok bool) {
	if b.Finish(t); b.solo.batch != nil {
		return nil, b.nextOfSolo(t, job)
	}
	for !ok && b.Runnable() {
		l := &b.only
		if b.lanes != nil {
			l = b.nextLane()
		}
		t.backlog, t.lane, t.class, t.started = b, l, l.nextClass(), unread
		if b.lanes != nil || l.contested() {
			t.started = b.clock()
		}
		switch t.class {
		case calls:
			call, ok = b.nextCall(l, t), true
			*job = call.Job
		case queue:
			ok = b.nextQueued(l, t, job)
		default:
			ok = b.nextItemInCrowd(l, t, job)
		}
		if ok {
			b.start(l, t)
		} else {
			t.lane = nil
		}
		b.changed(l)
	}
	return call, ok
}

func (b *Backlog[J, W]) start(l *lane[J, W], t *Ticket[J, W]) {
	b.running++
	l.clock.start(&l.accounts[t.class])
	if b.lanes != nil {
		b.lanes.start(l)
	}
}

func (b *Backlog[J, W]) nextCall(l *lane[J, W], t *Ticket[J, W]) *Waiter[J, W] {
	t.inCrowd = b.lanes != nil && l.waitsForTurn(b.clock())
	if t.inCrowd && l.level.crowd.Overloaded(b.clock()) {
		defer lend(l.level, &l.calls)()
	}
	for b.cfg.Shedding && !l.ordered() && l.calls.NeedsTime() {
		shed := l.calls.PassedOver(b.clock())
		if shed == nil {
			break
		}
		b.shed(shed.Value)
	}
	c := pop(b, l, &l.calls)
	b.callLeft(c.Value)
	if t.teaches = c.Cancellable && !b.cfg.Strict; t.teaches {
		t.arrived, t.deadline, t.started, t.answered, t.left, t.lost = c.Arrived, c.Deadline, b.clock(), Never, Never, 0
	}
	return c.Value
}

// shed releases a call that has left its line.
func (b *Backlog[J, W]) shed(w *Waiter[J, W]) {
	b.callLeft(w)
	w.link.Value = w
	b.released.PushBack(&w.link)
}

// pop takes the next from one of l's lines.
func pop[T, J, W any](b *Backlog[J, W], l *lane[J, W], line *Line[T]) *Call[T] {
	switch {
	case b.cfg.Strict || l.ordered():
		c := line.Front()
		line.Remove(c)
		return c
	case line.NeedsTime():
		return line.Pop(b.clock())
	}
	return line.Pop(0)
}

// Finish says that t's job has given its worker back, if t is held.
func (b *Backlog[J, W]) Finish(t *Ticket[J, W]) {
	b.now = unread
	l := t.lane
	if l == nil {
		return
	}
	if t.OfBatch() && t.batch == b.solo.batch {
		b.finishSolo(t)
		return
	}
	ran := b.timeToCharge(t)
	switch t.class {
	case calls:
		if t.teaches {
			ending := Ending{Arrived: t.arrived, Started: t.started, Ended: min(t.answered, b.clock()), Left: t.left, Deadline: t.deadline, Lost: t.lost}
			if l.calls.Learn(ending); t.inCrowd {
				l.level.crowd.Learn(ending)
			}
			t.Yield = ran > 100*time.Microsecond && l.calls.Overloaded(b.clock())
		}
	case queue:
		if t.run.lane != nil {
			b.recountRun(t.run, t.slot+1)
		}
		b.recountQueue(l)
		t.run.tickets--
		b.recycle(t.run)
		t.run, t.known = nil, nil
	default:
		b.finishItem(t, ran)
	}

	b.running--
	if t.stranded {
		b.stranded--
	}
	t.lane, t.stranded, t.teaches = nil, false, false
	l.clock.finish(&l.accounts[t.class], ran, int(classes)-1)
	if b.lanes != nil {
		l.key.running--
		l.lastEnded = b.clock()
		l.level.rota.finish(&l.seat, ran)
	}
	b.changed(l)
}

// timeToCharge is never zero, so that jobs too quick for the clock take turns.
func (b *Backlog[J, W]) timeToCharge(t *Ticket[J, W]) time.Duration {
	switch {
	case t.started != unread:
		return max(1, b.clock()-t.started)
	case t.lane.contested():
		return max(1, b.clock()-t.lane.contestedSince)
	}
	return 1
}

// Strand says that t's job may never end, so that Drained does not wait for it.
func (b *Backlog[J, W]) Strand(t *Ticket[J, W]) {
	if t.Held() {
		b.endSolo()
		t.stranded = true
		b.stranded++
	}
}

// The methods of a Ticket are for its holder, and need no lock.

// Held reports whether t has yet to be finished.
func (t *Ticket[J, W]) Held() bool { return t.lane != nil }

// OfBatch reports whether t's job is an item of a batch.
func (t *Ticket[J, W]) OfBatch() bool { return t.batch != nil }

// CallerLeft notes that the job was wasted, if it is the first to.
func (t *Ticket[J, W]) CallerLeft() {
	if t.teaches && t.left == Never {
		t.left = t.backlog.cfg.Now()
	}
}

// Answered notes that the job is over, for a ticket that is finished only later.
func (t *Ticket[J, W]) Answered() {
	if t.teaches {
		t.answered = t.backlog.cfg.Now()
	}
}

// Lose notes worker time that the job will cost after it has ended.
func (t *Ticket[J, W]) Lose(d time.Duration) { t.lost = d }

// Unstarted notes that the job never ran, so that its time teaches nothing.
func (t *Ticket[J, W]) Unstarted() { t.teaches = false }

// Continue takes the next job of the streak, and reports whether there was one.
// It copies a queued job to job, and sets Item for one of a batch.
func (t *Ticket[J, W]) Continue(job *J) bool {
	switch {
	case t.span != nil && (t.HasTurn() || t.AskForTurn()) && t.span.Next():
		t.Item++
		return true
	case t.run != nil && t.NextJob() != nil:
		t.MoveJob(job)
		return true
	}
	return false
}

// NextJob is Continue for a ticket of the queue, but leaves the job where it is, and
// returns that or nil. The caller clears it, or calls MoveJob.
func (t *Ticket[J, W]) NextJob() *J {
	if t.Contested() {
		return nil
	}
	return t.takeSlot()
}

func (t *Ticket[J, W]) takeSlot() *J {
	for i := t.slot + 1; i < len(t.known); i++ {
		if s := &t.known[i]; s.take(t.mark) {
			t.slot = i
			return &s.job
		}
	}
	return nil
}

// MoveJob moves the latest job that t took out of the queue.
func (t *Ticket[J, W]) MoveJob(job *J) {
	var none J
	*job = t.known[t.slot].job
	t.known[t.slot].job = none
}

// HasTurn reports whether a batch is sure to keep its worker for one more item. If not,
// its holder calls AskForTurn. The two are apart so that this one is inlined.
func (t *Ticket[J, W]) HasTurn() bool {
	rival := t.backlog.rival.Load()
	return rival == noRival || rival == otherBatches && t.Item < t.askAt
}

// AskForTurn reports whether a batch that has a rival may keep its worker. It reads the
// clock, so it is due after a turn's first item, and then only every 8 to 32.
func (t *Ticket[J, W]) AskForTurn() bool {
	t.askAt = t.Item + min(max(8, t.Item-t.first), 32)
	return !t.Contested() && t.started != unread && t.backlog.cfg.Now()-t.started < batchTurn
}

// Span returns the items that a ticket of a batch may go on to. A holder that takes
// one from there first sees that it has its turn, and then adds one to Item.
func (t *Ticket[J, W]) Span() *span.Span { return t.span }

// Contested reports whether other work wants the ticket's turn, or its room in the queue.
func (t *Ticket[J, W]) Contested() bool { return t.backlog.rival.Load() == otherWork }

// HasMore reports whether Continue is likely to succeed.
func (t *Ticket[J, W]) HasMore() bool { return !t.Exhausted() && t.backlog.rival.Load() == noRival }

// Exhausted reports whether Continue can never succeed again. It may be called by
// others than the holder, under the lock.
func (t *Ticket[J, W]) Exhausted() bool {
	if t.span != nil {
		_, left := t.span.Progress()
		return left == 0
	}
	return t.run == nil || t.known[len(t.known)-1].mark.Load() != 0
}

// Streak returns the number of jobs that t has taken after its first, and where the
// latest is: an item of a batch, or a job that NextJob left in the queue. It may be
// called by others than the holder, under the lock.
func (t *Ticket[J, W]) Streak() (more, item int, job *J) {
	if t.span != nil {
		next, _ := t.span.Progress()
		return next - 1 - t.first, next - 1, nil
	}
	for i := t.first + 1; i < len(t.known); i++ {
		s := &t.known[i]
		mark := s.mark.Load()
		if mark == 0 {
			break
		}
		if mark == t.mark {
			more, job = more+1, &s.job
		}
	}
	return more, 0, job
}
