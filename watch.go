package tunny

import (
	"context"

	"github.com/tunny/tunny/internal/list"
)

// maxResting bounds the watches that are kept with no job, for contexts that have
// had several. Without that, a worker that kept up with a producer would make it
// register anew for every job.
const maxResting = 64

// An ending is a context of which only Done matters, and whose methods run no user code.
type ending interface{ context.Context }

// A watch cancels the jobs that were submitted with one Done channel.
type watch[In, Out any] struct {
	scope   scope[In, Out]
	done    <-chan struct{}
	stop    func() bool
	reused  bool
	resting list.Node[*watch[In, Out]]
}

// watches are those of a pool, whose lock guards them.
type watches[In, Out any] struct {
	byDone      map[<-chan struct{}]*watch[In, Out]
	latest      *watch[In, Out] // saves a lookup
	lastRemoved <-chan struct{} // of the last watch to be removed
	resting     list.List[*watch[In, Out]]
}

// scopeLocked returns the scope for a job whose context ends with source.
func (ws *watches[In, Out]) scopeLocked(p *PoolOf[In, Out], source ending, done <-chan struct{}) *scope[In, Out] {
	w := ws.latest
	if w == nil || w.done != done {
		if w = ws.byDone[done]; w == nil {
			return ws.addLocked(p, source, done)
		}
		ws.latest = w
	}
	if w.reused = true; w.resting.Listed() {
		w.resting.Remove()
	}
	return &w.scope
}

func (ws *watches[In, Out]) addLocked(p *PoolOf[In, Out], source ending, done <-chan struct{}) *scope[In, Out] {
	w := &watch[In, Out]{done: done, reused: done == ws.lastRemoved}
	w.scope.pool, w.scope.watch, w.resting.Value = p, w, w
	w.stop = context.AfterFunc(source, func() {
		p.mu.Lock()
		defer p.unlock()
		ws.removeLocked(w)
		w.scope.cancelLocked(false)
	})
	if ws.byDone == nil {
		ws.byDone = map[<-chan struct{}]*watch[In, Out]{}
	}
	ws.byDone[done], ws.latest = w, w
	return &w.scope
}

// restLocked keeps or removes the watch of a scope that has no job.
func (ws *watches[In, Out]) restLocked(s *scope[In, Out]) {
	switch w := s.watch; {
	case !w.reused || s.pool.closed:
		ws.removeLocked(w)
	case !w.resting.Listed():
		ws.resting.PushBack(&w.resting)
		ws.trimLocked(maxResting)
	}
}

func (ws *watches[In, Out]) trimLocked(most int) {
	for ws.resting.Len() > most {
		ws.removeLocked(ws.resting.Front().Value)
	}
}

func (ws *watches[In, Out]) removeLocked(w *watch[In, Out]) {
	if w.scope.watch == nil {
		return
	}
	w.stop()
	delete(ws.byDone, w.done)
	if w.resting.Listed() {
		w.resting.Remove()
	}
	w.scope.watch, ws.latest, ws.lastRemoved = nil, nil, w.done
}
