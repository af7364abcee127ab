package tunny

import (
	"time"

	"github.com/tunny/tunny/internal/list"
)

// waiter is the place of a blocking call in line, or of a producer blocked on a
// full queue. Whoever takes it off its list sees that it gets one answer on
// retChan, however a cancel races with its turn.
//
// To a blocking call, it stands in for the workRequest of the next free worker.
// That worker finds the job already on jobChan, so it goes from one call to the
// next without parking, and each caller wakes once, for its result.
type waiter[In, Out any] struct {
	workRequest[In, Out]              // worker is nil until its turn comes
	job                  job[In, Out] // its slot

	arrived  time.Duration // only with shedding
	deadline time.Duration
	timed    bool // the deadline is the timer's, not a context's
	timer    *time.Timer
	producer bool

	refusal      failure
	nextAnswered *waiter[In, Out]
}

// joinLine is the slow path of takeRequest.
func (p *PoolOf[In, Out]) joinLine(j *job[In, Out]) (*workRequest[In, Out], error) {
	var arrived time.Duration
	deadline := j.deadline
	if p.cfg.shedding {
		arrived, deadline = p.budgetOf(j)
	}
	n := p.newWaiter()

	p.mu.Lock()
	req, refusal := p.admitCallLocked(j)
	if req != nil || refusal != nil {
		p.mu.Unlock()
		p.waiters.Put(n)
		if refusal != nil {
			return nil, p.refuse(j, failure{Rejected, refusal})
		}
		return req, nil
	}
	n.Value.arrived, n.Value.deadline, n.Value.timed = arrived, deadline, j.deadline != never
	p.line.PushBack(n)
	p.unlock()

	j.waited = true
	if j.deadline != never {
		p.withdrawAt(n, j.deadline)
	}
	return &n.Value.workRequest, nil
}

// admitCallLocked refuses a call, or accepts it and returns an offer if any stands.
func (p *PoolOf[In, Out]) admitCallLocked(j *job[In, Out]) (*workRequest[In, Out], error) {
	if p.closed {
		return nil, ErrPoolNotRunning
	}
	req := p.takeOfferLocked()
	// Counting calls, not waiters, spares a caller whose worker is on its way back.
	if req == nil && p.cfg.maxWaiting != unlimited && !j.exempt && int(p.callsLocked())-p.size >= p.cfg.maxWaiting {
		return nil, ErrOverloaded
	}
	p.calls++
	return req, nil
}

// serveLineLocked gives w to the first call in line that is not shed.
func (p *PoolOf[In, Out]) serveLineLocked(w *workerWrapper[In, Out]) *waiter[In, Out] {
	if p.cfg.shedding {
		p.shedLocked()
	}
	first := p.line.Front()
	first.Value.worker = w
	if p.cfg.inline {
		p.answerLocked(first, failure{})
	} else {
		first.Remove()
	}
	return &first.Value
}

// leaveLine follows the answer to a call that had to wait.
func (p *PoolOf[In, Out]) leaveLine(n *list.Node[waiter[In, Out]], j *job[In, Out]) {
	if j.deadline != never {
		n.Value.timer.Stop()
	}
	refusal := n.Value.refusal
	p.recycle(n)
	if refusal.err != nil {
		p.observeUnstarted(j.ctx, refusal, j.arrived)
	}
}

func (p *PoolOf[In, Out]) newWaiter() *list.Node[waiter[In, Out]] {
	n, ok := p.waiters.Get().(*list.Node[waiter[In, Out]])
	if !ok {
		n = new(list.Node[waiter[In, Out]])
		n.Value.workRequest = workRequest[In, Out]{
			slot: &n.Value.job, jobChan: make(chan *job[In, Out], 1), retChan: make(replyChan[Out], 1), place: n,
		}
	}
	return n
}

func (p *PoolOf[In, Out]) recycle(n *list.Node[waiter[In, Out]]) {
	v := &n.Value
	if len(v.jobChan) > 0 { // no worker came for it
		<-v.jobChan
	}
	v.job, v.worker, v.producer, v.refusal = job[In, Out]{}, nil, false, failure{}
	p.waiters.Put(n)
}

// withdrawAt fails the call with ErrJobTimedOut if it is in line at the deadline.
func (p *PoolOf[In, Out]) withdrawAt(n *list.Node[waiter[In, Out]], deadline time.Duration) {
	if n.Value.timer != nil {
		n.Value.timer.Reset(deadline - p.now())
		return
	}
	n.Value.timer = time.AfterFunc(deadline-p.now(), func() {
		p.mu.Lock()
		defer p.unlock()
		// A late timer must not hit the waiter's next use.
		if n.Listed() && n.Value.timed && n.Value.deadline <= p.now() {
			p.answerLocked(n, failure{Cancelled, ErrJobTimedOut})
		}
	})
}

// answerLocked ends a wait without running a job: with a refusal, room in the
// queue, or a worker for an inline call.
func (p *PoolOf[In, Out]) answerLocked(n *list.Node[waiter[In, Out]], refusal failure) {
	if n.Value.producer {
		p.queue.waking++
	} else if refusal.err != nil {
		p.countLocked(blockingCall, refusal.outcome, 1)
	}
	n.Remove()
	n.Value.refusal = refusal
	n.Value.nextAnswered, p.outbox.answered = p.outbox.answered, &n.Value
}

func (p *PoolOf[In, Out]) answerAllLocked(waiters *list.List[waiter[In, Out]], refusal failure) {
	for n := range waiters.All() {
		p.answerLocked(n, refusal)
	}
}
