package tunny

import (
	"errors"
	"time"

	"github.com/tunny/tunny/internal/alarm"
)

// interruptPatience is how long a worker waits for Interrupt once the job has ended.
const interruptPatience = time.Second

var errInterruptStalled = errors.New("still blocked a second after the job ended; replacing the worker")

// interrupter is a worker that is told of a cancel by a call, not by a context.
type interrupter interface{ interruptJob() }

// abandonment is the settling of a job that is still running.
type abandonment struct {
	reason      error
	settled     chan struct{}
	interrupted chan struct{} // nil unless the worker is an interrupter
	crashed     bool          // Interrupt did; valid once interrupted is closed
}

// interrupt fails whoever waits on retChan, if it is still on a list or its job is
// running. If neither, an answer is on its way: the result, or word from a worker
// that sees the cancel for itself.
func (p *PoolOf[In, Out]) interrupt(req *workRequest[In, Out], retChan replyChan[Out], reason error) {
	p.mu.Lock()
	defer p.unlock()
	if req.place != nil && req.place.Listed() {
		p.answerLocked(req.place, failure{Cancelled, reason})
	} else if w := req.worker; w != nil && w.isRunningForLocked(retChan) {
		w.abandonLocked(reason)
	}
}

func (w *workerWrapper[In, Out]) isRunningLocked() bool { return w.begun.Load() != w.ended }

func (w *workerWrapper[In, Out]) isRunningForLocked(to recipient[Out]) bool {
	return w.isRunningLocked() && w.job.to == to
}

// backOut undoes the start of a job that has not reached Process. It fails if
// the job is abandoned already: it must then run, to meet its Interrupt.
func (w *workerWrapper[In, Out]) backOut() bool {
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	if w.abandonment == nil {
		w.ended, w.started = w.begun.Load(), notStarted
	}
	return w.abandonment == nil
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
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	switch {
	case !w.isRunningLocked():
	case w.deadline <= p.now():
		w.abandonLocked(ErrJobTimedOut)
	default:
		w.alarm.RingBy(w.deadline)
	}
}

// abandonLocked settles the running job with reason.
func (w *workerWrapper[In, Out]) abandonLocked(reason error) {
	p := w.pool
	w.ended++
	p.countLocked(w.job.kind, Cancelled, 1)

	a := &abandonment{reason: reason, settled: make(chan struct{})}
	worker, interruptible := w.worker.(interrupter)
	if interruptible {
		a.interrupted = make(chan struct{})
	}
	w.abandonment = a
	go func() {
		defer close(a.settled)
		now := p.now()
		if interruptible {
			startAndWaitUpTo(hookGrace, func() {
				defer close(a.interrupted)
				guard(func() error {
					worker.interruptJob()
					return nil
				}, func(err error) {
					a.crashed = true
					p.cfg.reportFrom("Interrupt", err)
				})
			})
		}
		p.deliver(&w.job, &result[Out]{failure: failure{Cancelled, reason}}, w.started, now).wait()
	}()
}

// finishAbandoned holds the worker, whose job has ended with r, until nothing
// aimed at that job can hit the next one.
func (w *workerWrapper[In, Out]) finishAbandoned(a *abandonment, r *result[Out]) step {
	p := w.pool
	if r.outcome == Panicked {
		w.report = p.cfg.startReport(r.err)
	}
	switch {
	case a.interrupted == nil:
	case !closedWithin(a.interrupted, interruptPatience):
		w.broken = true
		p.cfg.reportFrom("Interrupt", errInterruptStalled)
	case a.crashed:
		w.broken = true
	}
	<-a.settled
	*r = result[Out]{failure: failure{Cancelled, a.reason}}

	p.mu.Lock()
	w.abandonment = nil
	ctx, next := w.forgetJob(), w.standByLocked(failure{})
	p.unlock()
	ctx.end()
	return next
}
