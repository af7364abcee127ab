package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/backlog"
)

// This file is a blocking call's side of settling, and its way when no worker is idle.

// replyChan is the owner of a blocking call.
type replyChan[In, Out any] chan reply[Out]

func (replyChan[In, Out]) fail(_ In, f failure) (bool, error) { return true, f.err }

func (c replyChan[In, Out]) deliver(_ int, r reply[Out]) { c <- r }

// A waiter is a blocking call in the backlog, or a producer blocked on a full
// queue. Whoever takes it out sees that it gets one answer on its retChan, however
// a cancel races with its turn. A worker takes a call's job from where it waits,
// so it goes from one call to the next without parking, and each caller wakes once.
type waiter[In, Out any] = backlog.Waiter[job[In, Out], caller[In, Out]]

type caller[In, Out any] struct {
	retChan  replyChan[In, Out]
	worker   *workerWrapper[In, Out] // once its turn has come
	refusal  failure                 // if it never will
	deadline time.Duration           // at which timer withdraws it
	timer    *time.Timer
}

// wake ends a wait with no result: with a refusal, room in the queue, or a
// worker for an inline call.
func (c *caller[In, Out]) wake() { c.retChan <- reply[Out]{} }

// prepareCall fills in the terms of a call, and refuses one that is over before it begins.
func (p *PoolOf[In, Out]) prepareCall(ctx context.Context, j *terms[In, Out], lane *Lane, in *In, timeout time.Duration) error {
	j.setContext(ctx, p)
	if p.laneOf != nil || p.timesJobs {
		*lane = p.classify(ctx, j, in)
	}
	j.deadline, j.exempt, j.inline = never, timeout == exempt, p.cfg.inline
	switch err := j.err(); {
	case err != nil:
		return p.refuse(j, failure{Cancelled, err})
	case timeout == 0:
		return p.refuse(j, failure{Cancelled, ErrJobTimedOut})
	case timeout != never && timeout != exempt:
		j.deadline = later(p.now(), timeout)
	}
	j.call, j.awaited = true, true
	return nil
}

// admitCall is the slow path of takeRequest. It returns an offer after all, or a
// place in the backlog, or the reason for refusing the call.
func (p *PoolOf[In, Out]) admitCall(j *terms[In, Out], in *In, lane *Lane) (*workRequest[In, Out], *waiter[In, Out], error) {
	cancellable, arrived, deadline := p.patience(j.ctx, j.done(), j.deadline)
	n := p.newWaiter()
	n.Job.terms = *j
	n.Job.in = *in
	if !j.inline {
		n.Job.owner = n.Caller.retChan
	}

	p.mu.Lock()
	var w *workerWrapper[In, Out]
	if p.isNextLocked(lane) {
		w = p.takeFreeWorkerLocked()
	}
	if refusal := p.refusalLocked(j, lane); w == nil && refusal != nil {
		p.mu.Unlock()
		p.recycle(n)
		j.call = false // it was never counted as one
		return nil, nil, p.refuse(j, failure{Rejected, refusal})
	}
	p.calls.add(1)
	if w != nil && lane.Limit == 0 {
		w.state.set(assigned)
		p.unlock()
		p.recycle(n)
		return &w.request, nil, nil
	}
	n.Caller.deadline = j.deadline
	p.backlog.PushCall(n, backlog.Lane(*lane), cancellable, arrived, deadline)
	if w != nil {
		w.assignLocked()
	}
	p.unlock()
	return nil, n, nil
}

// isNextLocked reports whether a new call may take a free worker. It never
// barges past another call, nor past a job in any lane.
func (p *PoolOf[In, Out]) isNextLocked(lane *Lane) bool {
	switch {
	case p.alerts.Load()&^alertWaiting != 0:
		return false
	case p.laneOf != nil:
		return !p.backlog.Runnable() && p.backlog.UnderLimit(backlog.Lane(*lane))
	}
	return p.backlog.Waiting() == 0
}

// refusalLocked returns the reason why a call may not wait, if there is one.
func (p *PoolOf[In, Out]) refusalLocked(j *terms[In, Out], lane *Lane) error {
	switch bound := p.cfg.maxWaiting; {
	case p.closed:
		return ErrPoolNotRunning
	case bound == unlimited || j.exempt:
	// Counting calls, not waiters, spares a caller whose worker is on its way back.
	case int(p.calls.value.Load())-p.roster.Size() < bound:
	case !p.backlog.CallFits(backlog.Lane(*lane)):
		return ErrOverloaded
	}
	return nil
}

// awaitTurn is the rest of a call that has a place in the backlog.
func (p *PoolOf[In, Out]) awaitTurn(n *waiter[In, Out], ret *reply[Out]) {
	timed := n.Job.deadline != never
	if timed {
		p.withdrawAt(n, n.Job.deadline)
	}
	*ret = p.awaitAnswer(n.Job.ctx, n, n.Job.done())
	if timed {
		n.Caller.timer.Stop()
	}
	if refusal := n.Caller.refusal; refusal.err != nil {
		defer p.recycle(n)
		ret.err = p.refuse(&n.Job.terms, refusal)
		return
	}
	w := n.Caller.worker
	p.recycle(n)
	if p.cfg.inline {
		w.runInline(ret)
	}
}

// awaitAnswer reads a waiter's answer, and hastens it if done is closed first.
func (p *PoolOf[In, Out]) awaitAnswer(ctx context.Context, n *waiter[In, Out], done <-chan struct{}) reply[Out] {
	retChan := n.Caller.retChan
	if done == nil {
		return <-retChan
	}
	select {
	case ret := <-retChan:
		return ret
	case <-done:
	}
	reason := cancelReason(ctx)
	p.mu.Lock()
	w := n.Caller.worker
	if n.Waiting() {
		p.withdrawLocked(n, failure{Cancelled, reason})
	}
	p.unlock()
	if w != nil {
		w.interrupt(retChan)
	}
	return <-retChan
}

// withdrawLocked refuses a waiter that is in the backlog.
func (p *PoolOf[In, Out]) withdrawLocked(n *waiter[In, Out], refusal failure) {
	p.backlog.Remove(n)
	n.Caller.refusal = refusal
	n.Caller.wake()
}

// withdrawAt fails the call with ErrJobTimedOut if it still waits at the deadline.
func (p *PoolOf[In, Out]) withdrawAt(n *waiter[In, Out], deadline time.Duration) {
	if n.Caller.timer != nil {
		n.Caller.timer.Reset(deadline - p.now())
		return
	}
	n.Caller.timer = time.AfterFunc(deadline-p.now(), func() {
		p.mu.Lock()
		defer p.unlock()
		// A late timer must not hit the waiter's next use.
		if n.Waiting() && !n.IsProducer() && n.Caller.deadline <= p.now() {
			p.withdrawLocked(n, failure{Cancelled, ErrJobTimedOut})
		}
	})
}

func (p *PoolOf[In, Out]) newWaiter() *waiter[In, Out] {
	n, ok := p.waiters.Get().(*waiter[In, Out])
	if !ok {
		n = new(waiter[In, Out])
		n.Caller.retChan = make(replyChan[In, Out], 1)
	}
	return n
}

func (p *PoolOf[In, Out]) recycle(n *waiter[In, Out]) {
	n.Job = job[In, Out]{}
	n.Caller.worker, n.Caller.refusal = nil, failure{}
	p.waiters.Put(n)
}
