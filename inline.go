package tunny

// runInline runs w.job on the goroutine of the caller that holds w. The worker's
// own goroutine stays parked, unless the job leaves it something to do.
func (w *workerWrapper[In, Out]) runInline(ret *reply[Out]) {
	next := leave // as it stays if the job or a hook calls runtime.Goexit
	defer func() {
		if next != awaitJob {
			w.signal(next)
		}
	}()
	var r result[Out]
	next = w.runJob(&r)
	*ret = r.reply
}
