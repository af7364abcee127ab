package tunny

import (
	"runtime/pprof"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/span"
)

// A sprint is a streak that runs as if it were one job. Between two jobs that
// succeed, with no option or hook that acts on each, there is nothing to do but take
// the second and deliver the first. The last, or the first that goes wrong, is settled
// as any job is.
//
// The worker stays running throughout, and its ticket shows which job it is on.
// Whoever abandons that drops the jobs behind it first, so the ticket stands still.

// sprints counts the jobs that sprints have left behind them. The pool's lock guards it.
type sprints[In, Out any] struct {
	underWay list.List[*workerWrapper[In, Out]]
	earlier  uint64 // the jobs of those that have ended
}

func (w *workerWrapper[In, Out]) maySprint() bool {
	p := w.pool
	return !p.timesJobs && p.laneOf == nil && p.discardTo == nil && w.maxJobs == 0 && w.readier == nil
}

// sprint runs the jobs after the first, whose result is in r, and leaves the last one's there.
func (w *workerWrapper[In, Out]) sprint(r *result[Out]) {
	if w.part != nil {
		w.sprintThroughMap(r, w.ticket.Span())
	} else {
		w.sprintThroughQueue(r)
	}
}

// sprintThroughMap names the type of items so that this package imports span. Otherwise
// Span.Next is not inlined where a user's package instantiates the pool.
func (w *workerWrapper[In, Out]) sprintThroughMap(r *result[Out], items *span.Span) {
	t, process, ctx, ins, outs := &w.ticket, w.process, w.part.ctx, w.part.ins, w.part.outs
	cancellable := w.part.caller.Done() != nil
	out, err := r.out, r.err
	for item := t.Item; err == nil && item+1 < len(ins) && w.undisturbed(); {
		if ctx.Ended() || cancellable && ctx.Err() != nil {
			break
		}
		if took := (t.HasTurn() || t.AskForTurn()) && items.Next(); !took { // Ticket.Continue, inlined
			break
		}
		outs[item] = out
		item++
		t.Item = item
		out, err = process(ctx, ins[item])
	}
	r.out, r.err = out, err
}

func (w *workerWrapper[In, Out]) sprintThroughQueue(r *result[Out]) {
	var none Out
	// The jobs of a streak have one scope, so the last one's context speaks for the next.
	for last := &w.job; r.err == nil && w.undisturbed() && last.err() == nil; {
		j := w.ticket.NextJob()
		if j == nil {
			return
		}
		if _, ofGo := last.owner.(*goJobs[In, Out]); !ofGo { // which would do nothing with it
			last.owner.deliver(0, reply[Out]{out: r.out})
		}
		*last = job[In, Out]{}
		r.out = none
		last, w.sprinting = j, j
		if w.ticket.Contested() {
			w.pool.offerRoom()
		}
		pprof.SetGoroutineLabels(j.labels())
		r.out, r.err = w.process(w.pool.contextFor(&j.terms), j.in)
	}
}

// currentJob returns the job that the worker's own goroutine is on.
func (w *workerWrapper[In, Out]) currentJob() *job[In, Out] {
	if w.sprinting != nil {
		return w.sprinting
	}
	return &w.job
}

// catchUp makes the last job of a sprint w.job, once nobody can inspect it.
func (w *workerWrapper[In, Out]) catchUp() {
	if w.part != nil {
		w.part.load(&w.job, w.ticket.Item)
	} else if w.sprinting != nil {
		w.ticket.MoveJob(&w.job)
		w.sprinting = nil
	}
}

// runningJobLocked returns a copy of the job under inspection.
func (w *workerWrapper[In, Out]) runningJobLocked() (j job[In, Out]) {
	if !w.sprints {
		return w.job
	}
	_, item, queued := w.ticket.Streak()
	if queued != nil {
		return *queued
	}
	if j = w.job; w.part != nil {
		w.part.load(&j, item)
	}
	return j
}

// sprintedLocked returns the number of jobs that a sprint has left behind it.
// They have all succeeded, and are in no tally.
func (w *workerWrapper[In, Out]) sprintedLocked() uint64 {
	more, _, _ := w.ticket.Streak()
	return uint64(more)
}

func (w *workerWrapper[In, Out]) endSprintLocked() {
	if w.inSprinters.Listed() {
		w.inSprinters.Remove()
		w.pool.sprints.earlier += w.sprintedLocked()
	}
}

// countLocked returns the jobs of all sprints so far. One that can take no further job
// is counted for good, so that it need not be looked at again.
func (s *sprints[In, Out]) countLocked() (n uint64) {
	for node := range s.underWay.All() {
		if w := node.Value; w.ticket.Exhausted() {
			w.endSprintLocked()
		} else {
			n += w.sprintedLocked()
		}
	}
	return n + s.earlier
}
