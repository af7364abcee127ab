package tunny

import (
	"context"
	"sync"

	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
)

// A watch cancels submitted jobs when their context ends. Jobs whose contexts have the same
// Done channel share one if they can, since one for each job would halve the speed of
// "Submit, with a cancellable context". Its lock comes before the engine's.
type watch struct {
	mu   sync.Mutex
	done <-chan struct{} // nil once it has had its last job
	jobs list.List[*job]
	stop func() bool
}

// watch has a job cancelled when ctx, whose channel is done, ends.
func (e *engine) watch(ctx context.Context, done <-chan struct{}, job *list.Node[*job]) *watch {
	w, ok := e.watches.Get().(*watch) // most often the one that this CPU used last
	if !ok || !w.add(done, job) {
		w = &watch{done: done}
		w.jobs.PushBack(job)
		w.stop = jobctx.AfterFunc(ctx, func(err error) { w.cancelAll(e, err) })
	}
	e.watches.Put(w)
	return w
}

func (w *watch) add(done <-chan struct{}, job *list.Node[*job]) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done != done {
		return false
	}
	w.jobs.PushBack(job)
	return true
}

func (w *watch) remove(job *list.Node[*job]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	job.Remove()
	if w.jobs.Len() == 0 {
		w.stop()
		w.done, w.stop = nil, nil
	}
}

func (w *watch) cancelAll(e *engine, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e.lock()
	defer e.dispatchAndUnlock()
	for node := range w.jobs.All() {
		if j := node.Value; j.pushed { // enqueue will refuse the others
			e.cancelLocked(j, callerLeft(err))
		}
	}
}
