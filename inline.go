package tunny

// runInline runs w.job on the goroutine of the caller that holds w. The worker's
// own goroutine stays parked, unless the job leaves it something to do.
func (w *workerWrapper[In, Out]) runInline() (Out, error) {
	next := leave // as it stays if the job or a hook calls runtime.Goexit
	defer func() {
		if next != awaitJob {
			w.signal(next)
		}
	}()
	var r result[Out]
	hint := !w.job.waited
	if next = w.runJob(&r); hint {
		w.pool.hints.Put(&w.request)
	}
	return r.out, r.err
}
