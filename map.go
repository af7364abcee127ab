package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/backlog"
)

// mapping is one call of Map.
type mapping[In, Out any] struct {
	batch[In, Out]
	ins       []In
	outs      []Out
	succeeded []bool           // only under WithDiscard
	whole     mapPart[In, Out] // its one part, without lanes
}

// A mapPart is the items of a Map that are in one lane, and the owner of their jobs.
type mapPart[In, Out any] struct {
	*mapping[In, Out]
	items   backlog.Batch[job[In, Out], caller[In, Out]]
	lane    Lane
	indexes []int // in ins and outs; nil without lanes
}

// Map runs a job for each input, in any order, and returns the results in the
// order of the inputs. It takes no room in the queue, and shares the workers with
// calls, queued jobs and other Maps by time.
//
// When a job fails or times out, or ctx ends, no other job starts, and those
// running are cancelled and waited for. Map then returns nil and a [*JobError],
// or a bare ctx.Err() or [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Map(ctx context.Context, ins []In) ([]Out, error) {
	mustHaveContext(ctx)
	if len(ins) == 0 {
		return []Out{}, nil
	}
	m := &mapping[In, Out]{ins: ins, outs: make([]Out, len(ins))}
	if p.discardTo != nil {
		m.succeeded = make([]bool, len(ins))
	}
	m.init(ctx, p)
	defer m.finish()

	done := ctx.Done()
	if idle := m.start(done); idle != nil {
		select {
		case <-idle:
		case <-done:
			m.cancel()
			<-idle
		}
	}
	if err := m.err(); err != nil {
		p.hooks.insiders.Run(m.discardResults)
		return nil, err
	}
	return m.outs, nil
}

func (m *mapping[In, Out]) discardResults() {
	for i, ok := range m.succeeded {
		if ok {
			m.pool.discard(m.outs[i])
		}
	}
}

// start has the Map accepted whole, and returns a channel that is closed when its
// jobs have ended. If it is refused, that is nil.
func (m *mapping[In, Out]) start(done <-chan struct{}) <-chan struct{} {
	p := m.pool
	parts := []*mapPart[In, Out]{&m.whole}
	if m.whole.mapping = m; p.laneOf != nil {
		parts = m.splitByLane()
	}
	var observed time.Duration
	if p.cfg.observed() {
		observed = p.now()
	}
	for _, part := range parts {
		j := &part.items.Job
		j.terms = m.terms(part)
		j.arrived, j.lane = observed, &part.lane
	}

	refusal := failure{Cancelled, m.caller.Err()}
	if refusal.err == nil {
		cancellable, arrived, deadline := p.patience(m.caller, done, never)
		p.mu.Lock()
		if !p.closed {
			defer p.unlock()
			for _, part := range parts {
				p.backlog.PushBatch(&part.items, part.len(), backlog.Lane(part.lane), &m.waiting, cancellable, arrived, deadline)
			}
			return m.idleLocked()
		}
		p.mu.Unlock()
		refusal = failure{Rejected, ErrPoolNotRunning}
	}
	for _, part := range parts {
		all := backlog.Dropped[job[In, Out]]{Job: part.items.Job, Items: part.len()}
		p.hooks.insiders.Run(func() { p.settleDropped(&all, refusal) })
	}
	return nil
}

func (m *mapping[In, Out]) splitByLane() (parts []*mapPart[In, Out]) {
	type id struct {
		key      string
		priority int
	}
	byLane := map[id]*mapPart[In, Out]{}
	for i, in := range m.ins {
		lane := m.pool.findLane(m.caller, in)
		part := byLane[id{lane.Key, lane.Priority}]
		if part == nil {
			part = &mapPart[In, Out]{mapping: m}
			byLane[id{lane.Key, lane.Priority}], parts = part, append(parts, part)
		}
		part.lane, part.indexes = lane, append(part.indexes, i)
	}
	return parts
}

func (part *mapPart[In, Out]) len() int {
	if part.indexes == nil {
		return len(part.ins)
	}
	return len(part.indexes)
}

// load makes j the job for an item of the part.
func (part *mapPart[In, Out]) load(j *job[In, Out], item int) {
	if part.indexes != nil {
		item = part.indexes[item]
	}
	if j.owner == nil { // it was cleared for Ready
		j.terms = part.items.Job.terms
	}
	j.item, j.in = item, part.ins[item]
}

func (part *mapPart[In, Out]) deliver(item int, r reply[Out]) {
	if r.err != nil {
		return
	}
	if part.outs[item] = r.out; part.succeeded != nil {
		part.succeeded[item] = true
	}
}

// maySprint reports whether nothing has to happen between a Map's items.
func (w *workerWrapper[In, Out]) maySprint() bool {
	p := w.pool
	return !p.timesJobs && p.laneOf == nil && p.discardTo == nil && w.maxJobs == 0 && !w.hasReady
}

// sprint runs the further items of a worker's streak as if they were one job, and
// leaves the last, or the first that goes wrong, in r for settling. It never
// touches w.job, which whoever abandons the job may be reading.
func (part *mapPart[In, Out]) sprint(w *workerWrapper[In, Out], r *result[Out]) {
	t, ctx, ins, outs := &w.ticket, &part.ctx, part.ins, part.outs
	for item := t.Item; r.err == nil && w.undisturbed() && ctx.Err() == nil && t.NextItem(); item = t.Item {
		outs[item] = r.out
		r.out, r.err = w.worker.Process(ctx, ins[t.Item])
	}
}

// sprintedLocked returns the number of items that a sprint has left behind it.
// They have all succeeded, and are not yet in any tally.
func (w *workerWrapper[In, Out]) sprintedLocked() uint64 {
	first, latest := w.ticket.Streak()
	return uint64(latest - first)
}

func (w *workerWrapper[In, Out]) endSprintLocked() {
	if w.inSprinters.Listed() {
		w.inSprinters.Remove()
		w.pool.counts[Succeeded].Add(w.sprintedLocked())
	}
}
