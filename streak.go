package tunny

// A streak is jobs that a worker runs back to back, with one mark as running
// for them all. Between two that succeed, and with no option or hook that acts
// on each job, there is nothing to do but deliver one and fetch the other.
// Anything else ends the streak, and the last job goes through finish.

// allowsStreaks reports whether nothing has to happen between w's jobs.
func (w *workerWrapper[In, Out]) allowsStreaks() bool {
	return !w.pool.timesJobs && w.pool.cfg.maxJobs == 0 && w.pool.cfg.maxAge == 0 && !w.hasReady
}

// continueMap puts the next item of w's span in w.job. It takes no lock, so the
// success of the last is counted only when w leaves the span.
func (w *workerWrapper[In, Out]) continueMap() bool {
	if rival := w.pool.mapRival.Load(); rival != noRival && w.yieldsTo(rival) || w.job.ctx.Err() != nil {
		return false
	}
	item, ok := w.span.Next()
	if ok {
		w.item, w.job.in = item, w.mapping.Value.ins[item]
		w.uncounted++
	}
	return ok
}

// yieldsTo reads the clock after a turn's first item, and then only now and then.
func (w *workerWrapper[In, Out]) yieldsTo(rival int32) bool {
	return rival == otherWork || w.turnEnds == 0 || w.uncounted%8 == 0 && w.pool.now() >= w.turnEnds
}

// continueQueue settles w.job and replaces it with the next in the queue, if
// that is of the same batch, or like it has a context that cannot be cancelled.
func (w *workerWrapper[In, Out]) continueQueue(r *result[Out]) bool {
	p, j := w.pool, &w.job
	if !j.plain && (j.batch == nil || j.ctx.Err() != nil) {
		return false
	}
	q := &p.queue
	p.mu.Lock()
	if q.jobs.Len() == 0 || p.line.Len() > 0 || p.maps.Len() > 0 || w.abandonment != nil || len(p.workers) > p.size {
		p.mu.Unlock()
		return false
	}
	first := q.jobs.Front()
	next := first.Value()
	if next.plain != j.plain || next.batch != j.batch {
		p.mu.Unlock()
		return false
	}
	p.countLocked(j.kind, Succeeded, 1)
	j.batch.releaseLocked()
	to := j.to
	*j = *next
	q.jobs.Remove(first)
	if q.blocked.Len() > 0 && q.waking == 0 {
		p.unlock()
	} else {
		p.mu.Unlock()
	}
	if to != nil {
		to.deliver(r.out, nil)
	}
	*r = result[Out]{}
	return true
}
