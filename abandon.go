package tunny

import (
	"errors"
	"time"

	"github.com/tunny/tunny/internal/alarm"
	"github.com/tunny/tunny/internal/jobctx"
)

// interruptPatience is how long a worker waits for Interrupt once the job has ended.
const interruptPatience = time.Second

var errInterruptStalled = errors.New("still blocked a second after the job ended; replacing the worker")

// interrupter is a worker that is told of a cancel by a call, not by a context.
type interrupter interface{ interruptJob() }

// abandonment is the settling of a job that is still running.
type abandonment struct {
	reason      error // valid once settled is closed
	settled     chan struct{}
	interrupted chan struct{} // nil unless the worker is an interrupter
	crashed     bool          // Interrupt did; valid once interrupted is closed
	stall       *stall
}

// inspectLocked reports whether a job is running. If so it cannot end, and may
// be read, until abandonLocked or resumeLocked.
func (w *workerWrapper[In, Out]) inspectLocked() bool { return w.state.move(running, inspected) }

func (w *workerWrapper[In, Out]) resumeLocked() { w.state.set(running) }

// stopRunning is the worker's side of the race to settle its job. It reports
// false if the job was abandoned first.
func (w *workerWrapper[In, Out]) stopRunning(outcome Outcome) bool {
	next := settling
	if outcome == Succeeded {
		next += oneSuccess
	}
	if w.state.move(running, next) {
		return true
	}
	w.pool.mu.Lock() // which waits out an inspection
	defer w.pool.mu.Unlock()
	return w.state.move(running, next)
}

// interrupt abandons the job of the call that waits on retChan, if it is running.
// If not, an answer is on its way: the result, or word from a worker that sees the
// cancel for itself.
func (w *workerWrapper[In, Out]) interrupt(retChan replyChan[In, Out]) {
	w.pool.mu.Lock()
	defer w.pool.unlock()
	switch {
	case !w.inspectLocked():
	case !w.sprints && w.job.owner == owner[In, Out](retChan):
		w.abandonLocked(nil)
	default:
		w.resumeLocked()
	}
}

// startClock notes when the job starts, and applies the job timeout.
func (w *workerWrapper[In, Out]) startClock() {
	p := w.pool
	if w.started = p.now(); p.cfg.jobTimeout == 0 || w.job.exempt {
		return
	}
	w.deadline = min(w.deadline, later(w.started, p.cfg.jobTimeout))
	if !p.recipe.classic { // which never looks at its context
		w.timeout = p.timeouts.With(w.job.ctx, w.deadline)
	}
}

// abandonAt has the running job abandoned if it lasts until the deadline.
func (w *workerWrapper[In, Out]) abandonAt(deadline time.Duration) {
	if w.alarm == nil {
		w.alarm = alarm.New(w.pool.epoch, w.checkDeadline)
	}
	w.alarm.RingBy(deadline)
}

// checkDeadline answers the alarm, which may have been set for an earlier job.
func (w *workerWrapper[In, Out]) checkDeadline() {
	w.pool.mu.Lock()
	defer w.pool.unlock()
	switch {
	case !w.inspectLocked():
	case w.deadline <= w.pool.now():
		w.abandonLocked(ErrJobTimedOut)
	default:
		w.alarm.RingBy(w.deadline)
		w.resumeLocked()
	}
}

// abandonLocked settles the job under inspection with reason or, if that is nil,
// with its context's error.
func (w *workerWrapper[In, Out]) abandonLocked(reason error) {
	worker, _ := w.worker.(interrupter)
	w.abandonWithLocked(reason, worker)
}

func (w *workerWrapper[In, Out]) abandonWithLocked(reason error, toInterrupt interrupter) {
	p := w.pool
	j, bounded, r := w.runningJobLocked(), w.timeout, result[Out]{ran: true, started: w.started}
	if j.context == batchContext {
		bounded = j.ctx.(*jobctx.Bounded)
	}
	w.endSprintLocked()
	if reason != ErrJobTimedOut || w.deadline == j.deadline { //nolint:errorlint // the pool's own, unwrapped
		w.ticket.CallerLeft()
	}
	a := &abandonment{settled: make(chan struct{}), stall: w.watchForStall(&JobError{Input: j.in, Err: ErrStalled})}
	if toInterrupt != nil {
		a.interrupted = make(chan struct{})
	}
	w.abandonment = a
	w.state.set(abandoned)
	p.abandoned++

	p.hooks.spawn(func() {
		defer close(a.settled)
		if a.reason = reason; reason == nil {
			a.reason = cancelReason(j.ctx)
		} else if p.halted.Load() && bounded != nil {
			defer bounded.End(&reason) // last, so that a batch fails with the reason
		}
		if toInterrupt != nil {
			startAndWaitUpTo(hookGrace, func() { p.hooks.interrupt(toInterrupt, a) })
		}
		r.fail(failure{Cancelled, a.reason})
		p.settle(&j, &r, nil)
	})
}

func (h *hooks) interrupt(worker interrupter, a *abandonment) {
	defer close(a.interrupted)
	a.crashed = true
	h.insiders.Run(func() {
		h.run("Interrupt", func() {
			worker.interruptJob()
			a.crashed = false
		})
	})
}

// expired returns the reason why a job that has returned is too late, if it is.
func (w *workerWrapper[In, Out]) expired() error {
	err := w.cancelled()
	if err == nil && w.timeout != nil && w.timeout.SeenToExpire() {
		return ErrJobTimedOut
	}
	return err
}

// missedDeadline finds a job that gave up by a deadline copied from its context,
// such as a connection's, just before the context itself noticed.
func (w *workerWrapper[In, Out]) missedDeadline() bool {
	deadline, ok := w.currentJob().ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

// abandonEnded abandons a job that has just returned, too late, unless someone else has.
func (w *workerWrapper[In, Out]) abandonEnded(reason error) {
	w.pool.mu.Lock()
	defer w.pool.unlock()
	if w.inspectLocked() {
		w.abandonWithLocked(reason, nil)
	}
}

// noteCutShort has a worker with state replaced: a reply to the job may still be
// on its way, and the next caller would get it.
func (w *workerWrapper[In, Out]) noteCutShort() {
	if r := &w.pool.recipe; r.ctor != nil && !r.classic && !w.pool.cfg.reuseAfterCancel {
		w.broken = true
		w.ticket.Lose(time.Duration(w.pool.buildTime.Load()))
	}
}

// finishAbandoned holds the worker, whose job has ended with r, until nothing
// aimed at that job can hit the next one.
func (w *workerWrapper[In, Out]) finishAbandoned(r *result[Out]) step {
	p := w.pool
	a := w.abandonment // stopRunning has been to the lock since it was set
	w.endStall(a.stall)

	if r.outcome == Panicked {
		p.hooks.report(r.err)
	}
	switch {
	case a.interrupted == nil:
	case !closedWithin(a.interrupted, interruptPatience):
		w.broken = true
		p.hooks.reportFrom("Interrupt", errInterruptStalled)
	case a.crashed:
		w.broken = true
	}
	<-a.settled

	p.mu.Lock()
	w.abandonment = nil
	w.state.set(settling)
	p.abandoned--
	p.mu.Unlock()
	if w.sprints {
		w.catchUp()
	}
	if r.outcome == Succeeded {
		p.discard(r.out)
	} else {
		w.noteCutShort()
	}
	r.fail(failure{Cancelled, a.reason})
	return w.moveOn(true)
}
