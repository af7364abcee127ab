package tunny

// callInline is the rest of call, under WithInline. A place in line is answered
// when it has a worker, not a result.
func (p *PoolOf[In, Out]) callInline(req *workRequest[In, Out], j *job[In, Out]) (Out, error) {
	if req.place == nil {
		return req.worker.runInline(j)
	}
	ret := p.receive(j.ctx, req, req.retChan)
	w := req.worker
	p.leaveLine(req.place, j)
	if ret.err != nil {
		return ret.out, ret.err
	}
	return w.runInline(j)
}

// runInline runs a job on the goroutine of the caller that took w's offer. The
// worker's own goroutine stays parked, unless the job leaves it something to do.
func (w *workerWrapper[In, Out]) runInline(j *job[In, Out]) (Out, error) {
	next := getReady // as it stays if the job calls runtime.Goexit
	defer func() {
		if next != awaitJob {
			w.signal(next)
		}
	}()
	w.job = *j
	w.job.kind = inlineCall
	var r result[Out]
	next = w.runJob(&r)
	return r.out, r.err
}

// takeBackLocked is dispatch for a worker whose goroutine is parked.
func (p *PoolOf[In, Out]) takeBackLocked(w *workerWrapper[In, Out]) {
	switch {
	case p.hasBacklogLocked() || p.surplusLocked() > 0:
		p.wakeLocked(w)
	case p.line.Len() > 0:
		p.serveLineLocked(w)
	default:
		p.offerLocked(w)
	}
}
