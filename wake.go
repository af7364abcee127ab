package tunny

// This file is for speed alone, and the pool is correct without it. It makes "Go: 1 on 100" four
// times as fast, and "Map, 3 items" twice.
//
// To wake a worker for each queued job or item costs more than a quick job does, and one worker
// could have run them all by the time that the others get a CPU. So such work wakes one worker,
// the runner, with no job. That takes a job when it runs, and wakes the next if any is left.

// wakesInTurnLocked reports whether only work waits that nobody expects to start at once.
func (e *engine) wakesInTurnLocked() bool {
	return e.backlog.Classes()&callsWait == 0 && e.producers.Len() == 0 && e.nested.waits.Len() == 0
}

// wakeRunnerLocked reports whether a runner is on its way.
func (e *engine) wakeRunnerLocked() bool {
	if e.runner == nil {
		e.runner = e.takeIdleLocked()
	}
	if e.runner == nil && e.factory.isFunc() && e.roster.Vacant() > 0 {
		e.runner = e.startWorkerLocked(e.roster.Add(1))
	}
	if w := e.runner; w != nil && !w.woken {
		w.woken = true
		w.send(step{action: doLook})
	}
	return e.runner != nil
}

// takeRunnerLocked claims the runner, which is as good as idle, or returns nil.
func (e *engine) takeRunnerLocked() *workerWrapper {
	w := e.runner
	e.runner = nil
	return w
}

func (w *workerWrapper) lookForWork() step {
	e := w.engine
	e.lock()
	defer e.dispatchAndUnlock()
	w.woken = false
	if e.runner != w { // someone has claimed it since
		return step{action: awaitJob}
	}
	return e.takeRunnerLocked().nextStepLocked()
}
