package tunny

import (
	"context"

	"github.com/tunny/tunny/internal/fifo"
	"github.com/tunny/tunny/internal/list"
)

// queue holds accepted jobs whose callers have moved on.
type queue[In, Out any] struct {
	jobs    fifo.Queue[job[In, Out]]
	blocked list.List[waiter[In, Out]] // producers that wait for room
	waking  int                        // producers answered and not yet running
}

// whenFull says what a producer does about a full queue.
type whenFull bool

const (
	waitForRoom whenFull = true
	giveUp      whenFull = false
)

// Go queues a job whose result nobody waits for, blocking while the queue is
// full. It returns ctx.Err() or [ErrPoolNotRunning] if the job was not accepted.
//
// ctx bounds only that wait: an accepted job runs, with ctx's values, whatever
// becomes of ctx. If it fails, the error handler gets a [*JobError].
func (p *PoolOf[In, Out]) Go(ctx context.Context, in In) error {
	var j job[In, Out]
	j.in, j.kind = in, goJob
	if j.ctx, j.plain = p.contextOf(ctx); !j.plain {
		j.ctx, j.plain = &detachedContext{p.ctx, ctx}, true
	}
	return p.enqueue(ctx, &j, waitForRoom)
}

// enqueue accepts or refuses j. ctx bounds the wait for room.
func (p *PoolOf[In, Out]) enqueue(ctx context.Context, j *job[In, Out], full whenFull) error {
	j.deadline = never
	p.stamp(j)
	if err := ctx.Err(); err != nil {
		return p.refuse(j, failure{Cancelled, err})
	}

	var refusal failure
	p.mu.Lock()
	switch queued := p.queue.jobs.Len(); {
	case p.closed:
		refusal = failure{Rejected, ErrPoolNotRunning}
	case 0 < queued && queued < p.cfg.queueSize && p.cfg.idleTimeout == 0:
		// Whoever could be woken for this job has been, for the one ahead of it.
		if refusal = p.acceptLocked(j); refusal.err == nil {
			p.mu.Unlock()
			return nil
		}
	case p.makeRoomLocked():
		refusal = p.acceptLocked(j)
	case full == giveUp:
		refusal = failure{Rejected, ErrOverloaded}
	default:
		refusal = p.awaitRoomLocked(ctx, j)
	}
	p.unlock()
	if refusal.err != nil {
		return p.refuse(j, refusal)
	}
	return nil
}

// awaitRoomLocked parks, without the lock, until j is accepted or refused.
//
// Blocked producers are admitted in order, but one at a time: each when the one
// before it has woken. Were each job that starts to wake one, a full queue would
// cost a goroutine switch for every job, and so stay full.
func (p *PoolOf[In, Out]) awaitRoomLocked(ctx context.Context, j *job[In, Out]) failure {
	n := p.newWaiter()
	n.Value.producer, n.Value.timed = true, false
	n.Value.job = *j
	p.queue.blocked.PushBack(n)
	j.batch.holdLocked() // a Group waits for this job too, or for its refusal
	p.unlock()

	p.receive(ctx, &n.Value.workRequest, n.Value.retChan)
	refusal := n.Value.refusal
	p.recycle(n)

	p.mu.Lock()
	p.queue.waking--
	if refusal.err != nil && j.kind == groupJob {
		j.batch.note(refusal.err)
	}
	j.batch.releaseLocked()
	return refusal
}

// makeRoomLocked reports whether the queue can take a job. Past its size, each
// job needs a worker of its own on the way, and it wakes an idle one for that.
func (p *PoolOf[In, Out]) makeRoomLocked() bool {
	for {
		coming := p.census[woken] + p.census[returning]
		if p.onDemand {
			coming += p.census[building] + p.census[warming] + max(0, p.size-len(p.workers))
		}
		if p.queue.jobs.Len()-p.cfg.queueSize < max(0, coming-p.line.Len()-p.maps.Len()) {
			return true
		}
		if !p.wakeIdleLocked() {
			return false
		}
	}
}

func (p *PoolOf[In, Out]) acceptLocked(j *job[In, Out]) (refusal failure) {
	if b := j.batch; b != nil {
		if b.over != nil {
			return failure{Cancelled, b.over}
		}
		b.holdLocked()
		b.accepted++
	}
	p.asyncJobs++
	place := p.queue.jobs.Push()
	*place.Value() = *j
	if j.watch != nil {
		j.watch.place, j.watch.queued = place, true
	}
	return failure{}
}

// admitLocked answers the producer that has been blocked the longest.
func (p *PoolOf[In, Out]) admitLocked() {
	n := p.queue.blocked.Front()
	p.answerLocked(n, p.acceptLocked(&n.Value.job))
}

// dequeueLocked gives w the next job, and reports whether there was one.
func (p *PoolOf[In, Out]) dequeueLocked(w *workerWrapper[In, Out]) bool {
	q := &p.queue
	for q.jobs.Len() == 0 {
		if q.blocked.Len() == 0 {
			return false
		}
		p.admitLocked()
	}
	first := q.jobs.Front()
	w.job = *first.Value()
	q.jobs.Remove(first)
	w.batch = w.job.batch // with the hold that the queue had on it
	if w.job.watch != nil {
		*w.job.watch = watch[In, Out]{worker: w}
	}
	return true
}

// dropLocked fails a queued job.
func (p *PoolOf[In, Out]) dropLocked(place fifo.Place[job[In, Out]], f failure) {
	j := *place.Value()
	p.queue.jobs.Remove(place)
	if j.watch != nil {
		*j.watch = watch[In, Out]{}
	}
	p.countLocked(j.kind, f.outcome, 1)
	p.afterUnlockLocked(j.batch, func() { p.deliver(&j, &result[Out]{failure: f}, notStarted, p.now()).wait() })
	j.batch.releaseLocked()
}
