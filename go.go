package tunny

import "context"

// Go queues a job whose result nobody waits for, blocking while the queue is
// full. It returns ctx.Err() or [ErrPoolNotRunning] if the job was not accepted.
//
// ctx bounds only that wait: an accepted job runs, with ctx's values, whatever
// becomes of ctx. If it fails, the error handler gets a [*JobError].
func (p *PoolOf[In, Out]) Go(ctx context.Context, in In) error {
	// A job with no context, lane or clock is four fields, which are quicker to write in place.
	if ctx == context.Background() && p.laneOf == nil && !p.timesJobs && p.cfg.queueSize > 0 {
		p.mu.Lock()
		if j := p.extendLocked(nil); j != nil {
			j.in, j.owner, j.ctx, j.deadline = in, (*goJobs[In, Out])(p), p.contexts.Root(), never
			p.mu.Unlock()
			return nil
		}
		p.mu.Unlock()
	}
	var j job[In, Out]
	j.in, j.owner = in, (*goJobs[In, Out])(p)
	if j.setContext(ctx, p); j.context != noContext {
		ctx = handedOn(ctx)
		j.ctx, j.context = p.contexts.Detached(ctx), detachedContext
	}
	return p.enqueue(ctx, &j, nil, waitForRoom)
}

// goJobs is the pool as the owner of the jobs from Go.
type goJobs[In, Out any] PoolOf[In, Out]

func (*goJobs[In, Out]) fail(in In, f failure) (bool, error) {
	return false, &JobError{Input: in, Err: f.err}
}

func (g *goJobs[In, Out]) deliver(_ int, r reply[Out]) {
	if r.err == nil && g.discardTo != nil {
		(*PoolOf[In, Out])(g).discard(r.out)
	}
}
