package tunny

import (
	"context"
	"runtime"

	"github.com/tunny/tunny/internal/backlog"
)

// whenFull says what a producer does about a full queue.
type whenFull bool

const (
	waitForRoom whenFull = true
	giveUp      whenFull = false
)

// A noter is an owner that must know of a blocked producer's refusal before its scope is idle.
type noter interface{ note(error) }

// enqueue accepts or refuses j. ctx bounds the wait for room. If source is not
// nil, j is cancelled when that ends.
func (p *PoolOf[In, Out]) enqueue(ctx context.Context, j *job[In, Out], source ending, full whenFull) error {
	var lane backlog.Lane
	if j.deadline = never; p.laneOf != nil || p.timesJobs {
		lane = backlog.Lane(p.classify(ctx, &j.terms, &j.in))
	}
	if err := ctx.Err(); err != nil {
		return p.refuse(&j.terms, failure{Cancelled, err})
	}

	var refusal failure
	p.mu.Lock()
	if source != nil {
		j.scope = p.watches.scopeLocked(p, source, source.Done())
	}
	if place := p.extendLocked(j.scope); place != nil {
		*place = *j
		p.mu.Unlock()
		return nil
	}
	switch {
	case j.scope != nil && j.scope.over:
		refusal.outcome = Cancelled
	case p.closed:
		refusal = failure{Rejected, ErrPoolNotRunning}
	case p.backlog.HasRoom(lane, 0):
		p.backlog.Enqueue(j, lane, j.scope.group())
	case (full == giveUp || !p.scoutWillMakeRoomLocked()) && p.squeezeInLocked(j, lane):
	case full == giveUp:
		refusal = failure{Rejected, ErrOverloaded}
	default:
		return p.awaitRoomAndUnlock(ctx, j, lane)
	}
	if refusal.outcome == Succeeded {
		p.unlock()
		return nil
	}
	j.scope.checkIdleLocked()
	p.unlock()
	if refusal.err == nil {
		refusal.err = cancelReason(ctx)
	}
	return p.refuse(&j.terms, refusal)
}

// extendLocked accepts a job behind one that waits already, if there is nobody more to
// wake or hire, so that no invariant needs restoring. It returns the job's place, or nil.
func (p *PoolOf[In, Out]) extendLocked(s *scope[In, Out]) *job[In, Out] {
	if p.closed || s != nil && s.over || p.scout == nil && p.roster.Vacant() > 0 {
		return nil
	}
	return p.backlog.Extend(s.group())
}

// scoutWillMakeRoomLocked reports whether a lone producer had better park and give the
// scout its CPU. A quick producer would otherwise wake every worker, for one job each.
// The scout may take other work, so this is not for a pool that builds workers on demand.
func (p *PoolOf[In, Out]) scoutWillMakeRoomLocked() bool {
	return p.scout != nil && p.backlog.Blocked() == 0 && p.cfg.idleTimeout == 0
}

// squeezeInLocked accepts j into a full queue if free workers can make room at
// once, by taking the jobs ahead of it or j itself, or if workers will be built.
func (p *PoolOf[In, Out]) squeezeInLocked(j *job[In, Out], lane backlog.Lane) bool {
	for !p.backlog.HasRoom(lane, 0) {
		direct := !p.backlog.Runnable()
		if direct && !p.backlog.UnderLimit(lane) {
			return false
		}
		w := p.recallScoutLocked()
		if w == nil && p.roster.Surplus() == 0 {
			w = p.takeFreeWorkerLocked()
		}
		if w == nil {
			coming := min(p.roster.Coming(), maxBuilt) - p.backlog.Waiting()
			if coming <= 0 || !p.backlog.HasRoom(lane, coming) {
				return false
			}
			break
		}
		if direct {
			p.backlog.Enqueue(j, lane, j.scope.group())
			w.assignLocked()
			return true
		}
		w.assignLocked()
	}
	p.backlog.Enqueue(j, lane, j.scope.group())
	return true
}

// awaitRoomAndUnlock parks until j is accepted or refused.
func (p *PoolOf[In, Out]) awaitRoomAndUnlock(ctx context.Context, j *job[In, Out], lane backlog.Lane) error {
	n, s := p.newWaiter(), j.scope
	n.Job = *j
	p.backlog.Block(n, lane, s.group())
	s.holdLocked() // a Group waits for this job too, or for its refusal
	p.unlock()

	// The pool's own job or hook would wait for itself.
	if p.isInsiderAtFullQueue(n) {
		p.mu.Lock()
		p.backlog.Admit(n)
		p.unlock()
	}
	p.awaitAnswer(ctx, n, ctx.Done())
	refusal, mustResume := n.Caller.refusal, n.MustResume()
	p.recycle(n)
	if refusal.err != nil {
		defer p.release(s)
		if o, ok := j.owner.(noter); ok {
			o.note(refusal.err)
		}
		return p.refuse(&j.terms, refusal)
	}

	if s == nil && !mustResume {
		return nil
	}
	p.mu.Lock()
	defer p.unlock()
	if mustResume {
		p.backlog.Resume()
	}
	if s != nil && s.over { // it was cancelled before this job was in it
		s.cancelLocked(false)
	}
	s.releaseLocked()
	return nil
}

// isInsiderAtFullQueue finds out whether a blocked producer is the pool's own job or
// hook. That costs more than a job, and with no queue every job would pay it. So
// unless the last to ask was one, it first gives a worker a moment to take the job.
func (p *PoolOf[In, Out]) isInsiderAtFullQueue(n *waiter[In, Out]) bool {
	if p.cfg.queueSize == 0 && !p.hooks.insiderBlocked.Load() {
		if runtime.Gosched(); len(n.Caller.retChan) > 0 {
			return false
		}
	}
	insider := p.hooks.insiders.HasCurrent()
	p.hooks.insiderBlocked.Store(insider)
	return insider
}
