package tunny

// source is one of the places where work waits. They are served in turn, so
// none starves another.
type source uint8

const (
	fromLine source = iota
	fromQueue
	fromMaps
	sources
)

// assignment is the pool's record of a worker, guarded by its lock.
type assignment[In, Out any] struct {
	phase       phase
	index       int32 // in pool.workers
	abandonment *abandonment
	nextWoken   *workerWrapper[In, Out]

	// Only the worker's goroutine writes these, so it reads them without the lock.
	batch *batch // of its job, held until it checks in
	mapShare[In, Out]
}

// dispatch finds a free, ready worker its next task.
func (p *PoolOf[In, Out]) dispatch(w *workerWrapper[In, Out]) step {
	p.mu.Lock()
	next := p.dispatchLocked(w)
	p.unlock()
	return next
}

func (p *PoolOf[In, Out]) dispatchLocked(w *workerWrapper[In, Out]) step {
	p.checkInLocked(w)
	if w.phase == leaving || p.surplusLocked() > 0 {
		p.setPhaseLocked(w, leaving)
		return leave
	}
	// Even the shortest WithMaxAge must not keep every worker from its first job.
	if w.aged.Load() && (w.jobsRun > 0 || !p.hasWorkLocked()) {
		return leave
	}
	p.setPhaseLocked(w, serving)

	// A job accepted beyond the queue's size was promised a worker, out of turn.
	if p.queue.jobs.Len() > p.cfg.queueSize && p.dequeueLocked(w) {
		return runJob
	}
	if p.hasBacklogLocked() {
		for range sources {
			from := p.turn
			p.turn = (from + 1) % sources
			if from == fromLine && p.line.Len() > 0 {
				break // to serve it below
			}
			if from == fromQueue && p.dequeueLocked(w) || from == fromMaps && p.joinMapLocked(w) {
				return runJob
			}
		}
	}
	w.inbox = w.request.jobChan
	if p.line.Len() == 0 {
		p.offerLocked(w)
	} else if call := p.serveLineLocked(w); !p.cfg.inline {
		w.inbox = call.jobChan
	}
	return awaitJob
}

// checkInLocked lets go of the batch of a worker's last job.
func (p *PoolOf[In, Out]) checkInLocked(w *workerWrapper[In, Out]) {
	if w.batch == nil {
		return
	}
	if w.span != nil {
		p.leaveMapLocked(w)
	}
	w.batch.releaseLocked()
	w.batch = nil
}

// standByLocked records that w's job has ended with f, and that user code must
// run before its next.
func (w *workerWrapper[In, Out]) standByLocked(f failure) step {
	p, next := w.pool, getReady
	if w.started == notStarted {
		next = askForWork
	}
	switch {
	case p.surplusLocked() > 0:
		p.dismissLocked(w)
	case !w.fit():
		p.replaced++
		p.setPhaseLocked(w, leaving)
	case w.hasReady && next == getReady, w.job.isReported(f):
		p.setPhaseLocked(w, readying)
	default:
		// Only an observer is in the way. Count w as available, or its caller's
		// next job could find no worker, and be refused or have one built.
		p.setPhaseLocked(w, returning)
	}
	return next
}

// hasBacklogLocked reports whether any job but a blocking call waits to start.
func (p *PoolOf[In, Out]) hasBacklogLocked() bool {
	return p.queue.jobs.Len() > 0 || p.queue.blocked.Len() > 0 || p.maps.Len() > 0
}

func (p *PoolOf[In, Out]) hasWorkLocked() bool { return p.line.Len() > 0 || p.hasBacklogLocked() }
