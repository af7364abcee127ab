package tunny

import (
	"errors"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// interruptPatience is how long a worker waits for Interrupt once the job has ended.
const interruptPatience = time.Second

var errInterruptStalled = errors.New("still blocked a second after the job ended; replacing the worker")

// A cancellation is the settling of a job by anyone but its worker.
type cancellation struct {
	job    *job
	result result
	jobs   int // more than one for what was left of a Map
	node   list.Node[*cancellation]

	// These are for a job that has a worker, which waits for them.
	abandoned   bool // it was running
	settled     chan struct{}
	interrupted chan struct{} // nil unless Interrupt is called
	interrupter Worker
	crashed     bool // Interrupt did; valid once interrupted is closed
}

// interrupt cancels j because its caller has gone.
func (e *engine) interrupt(j *job, err error) { e.cancel(j, callerLeft(err)) }

func (e *engine) cancel(j *job, r result) {
	e.lock()
	defer e.dispatchAndUnlock()
	e.cancelLocked(j, r)
}

// cancelReturned cancels a job that has just returned, and so needs no Interrupt.
func (w *workerWrapper) cancelReturned(j *job, r result) {
	w.engine.lock()
	defer w.engine.dispatchAndUnlock()
	j.returned = true
	w.engine.cancelLocked(j, r)
}

// cancelLocked has j settled with r, wherever it is, unless it is settled already. Every
// cancel, timeout, refusal and Shutdown comes here. It names a job, so it cannot hit the next.
func (e *engine) cancelLocked(j *job, r result) {
	was := j.state.Swap(settled) // this decides the race with the job's worker
	if was == settled {
		return
	}
	if r.source == fromCaller && j.pushed {
		e.backlog.CallerLeft(&j.entry)
	}
	if j.entry.Waiting() {
		e.backlog.Remove(&j.entry)
		e.unwatchJobLocked(j)
	}
	if j.streak != nil && j.worker == nil {
		j.streak.cancelEachLocked(r)
		return
	}
	if j.producer != nil {
		j.producer.forgetJobLocked()
	}
	if j.worker == nil && j.batch == nil && len(e.cfg.observers) == 0 && (j.isCall() || j.producer != nil) {
		deliverCancelled(j, e.settle(j, r, nil)) // no hook will run, and its caller has room for the result
		return
	}

	c := &cancellation{job: j, result: r, jobs: j.items.dropLocked(), abandoned: was == running}
	if j.worker != nil {
		j.worker.holdForLocked(c)
	}
	if j.batch != nil {
		j.batch.settling++
	}
	c.node.Value = c
	e.cancellations.PushBack(&c.node)
	if e.cancellations.Len() == 1 {
		e.hooks.spawn(e.settleCancelled)
	}
}

// holdForLocked has the worker start nothing more until c is over.
func (w *workerWrapper) holdForLocked(c *cancellation) {
	c.job.cancellation, c.settled = c, make(chan struct{})
	if !c.abandoned {
		return
	}
	w.abandoned = true
	w.engine.abandoned++
	w.watchLocked(&stall{job: c.job})
	if classic, ok := w.hooks.(classicHooks); ok && !c.job.returned {
		c.interrupter, c.interrupted = classic.Worker, make(chan struct{})
	}
}

// settleCancelled settles the first cancelled job. It starts a goroutine for the next before it
// runs any hook, so no job waits for another's, and goroutines pile up only while hooks block.
func (e *engine) settleCancelled() {
	e.lock()
	c := e.cancellations.Front().Value
	c.node.Remove()
	if e.cancellations.Len() > 0 {
		e.hooks.spawn(e.settleCancelled)
	}
	e.mu.Unlock()

	j, r := c.job, c.result
	if c.interrupted != nil {
		startAndWaitUpTo(hookGrace, func() { e.callInterrupt(c) })
	}
	defer func() { e.endCancellation(c, r) }() // even if an observer calls runtime.Goexit
	if len(e.cfg.observers) == 0 {
		if c.jobs > 0 { // a million items are as quick to drop as one
			e.counts[r.outcome].Add(uint64(c.jobs - 1))
			r = e.settle(j, r, nil)
		}
		return
	}
	e.hooks.poolGoroutines.Run(func() {
		for range c.jobs {
			r = e.settle(j, c.result, nil)
		}
	})
}

func (e *engine) callInterrupt(c *cancellation) {
	defer close(c.interrupted)
	c.crashed = true
	e.hooks.poolGoroutines.Run(func() {
		e.hooks.run("Interrupt", func() {
			c.interrupter.Interrupt()
			c.crashed = false
		})
	})
}

// endCancellation delivers r, and lets go of the job.
func (e *engine) endCancellation(c *cancellation, r result) {
	j, b := c.job, c.job.batch
	if c.abandoned && j.timeout != nil && e.halted.Load() { // nothing else tells this context
		j.timeout.life.End(ErrPoolNotRunning)
	}
	accepted := j.producer == nil
	deliverCancelled(j, r)
	if c.settled != nil {
		defer close(c.settled)
	} else if accepted {
		j.task.release()
	}
	if b != nil {
		e.lock()
		defer e.mu.Unlock()
		b.settling--
		b.checkIdleLocked()
	}
}

func deliverCancelled(j *job, r result) {
	if j.producer != nil {
		j.producer.answer <- r.err
	} else {
		j.task.deliver(r)
	}
}

// awaitCancel holds the worker of a job that was cancelled, until nothing aimed at that
// job can hit the next one.
func (w *workerWrapper) awaitCancel(j *job) {
	e := w.engine
	e.lock() // which the cancel holds until it has made its cancellation
	c := j.cancellation
	w.unwatchLocked()
	e.dispatchAndUnlock()

	switch {
	case c.interrupted == nil:
	case !closedWithin(c.interrupted, interruptPatience):
		w.broken = true
		e.hooks.reportFrom("Interrupt", errInterruptStalled)
	case c.crashed:
		w.broken = true
	}
	<-c.settled
	if c.abandoned {
		e.lock()
		defer e.mu.Unlock()
		w.abandoned = false
		e.abandoned--
	}
}
