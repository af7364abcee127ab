package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/span"
)

// Map runs a job for each input, in any order, and returns the results in the
// order of the inputs. It takes no room in the queue, and shares the workers with
// calls, queued jobs and other Maps by time.
//
// When a job fails or times out, or ctx ends, no other job starts, and those
// running are cancelled and waited for. Map then returns nil and a [*JobError],
// or a bare ctx.Err(), [ErrPoolNotRunning] or [ErrDeadlock].
func (p *PoolOf[In, Out]) Map(ctx context.Context, ins []In) ([]Out, error) {
	mustHaveContext(ctx)
	if len(ins) == 0 {
		return []Out{}, nil
	}
	m, ok := p.mappings.Get().(*mapping[In, Out])
	if !ok {
		m = new(mapping[In, Out])
	}
	outs := make([]Out, len(ins))
	m.pool, m.ins, m.outs = p.typedPool, ins, outs
	if p.discardTo != nil {
		m.succeeded = make([]bool, len(ins))
	}
	ctx = jobctx.Inherit(ctx, jobctx.AsGiven)
	parts, refusal := m.split(ctx)
	m.batch.init(ctx, p.engine, true)
	if err := m.batch.runMap(parts, refusal); err != nil {
		p.discardAll(m.results())
		return nil, err
	}
	// To reuse mappings and their turns makes "Map, 3 items" 1.8 times as fast.
	if !m.batch.pinned && p.laneOf == nil && !p.engine.timesJobs && !p.engine.halted.Load() { // nothing else points to m
		idle := m.batch.idle
		*m = mapping[In, Out]{}
		m.batch.idle = idle
		p.mappings.Put(m)
	}
	return outs, nil
}

// mapping is one call of Map.
type mapping[In, Out any] struct {
	pool      *typedPool[In, Out]
	ins       []In
	outs      []Out
	succeeded []bool  // only under WithDiscard
	costs     []int64 // only under WithBudget
	batch     batch
	whole     mapPart[In, Out] // its one part, without lanes
	oneJob    [1]*job
}

// A mapPart is the items of a Map that are in one lane. They wait as one job, which never
// runs: each worker that comes for it is given a job of its own, a turn.
type mapPart[In, Out any] struct {
	mapTask[In, Out]
	inBacklog backlog.Map[*job]
	spans     span.Set
	indexes   []int // in ins and outs; nil without lanes
}

// A mapTask is the task of a mapPart, or of a turn.
type mapTask[In, Out any] struct {
	pool    *typedPool[In, Out] // nil for a part
	mapping *mapping[In, Out]
	part    *mapPart[In, Out]
	items   mapItems
	job     job
}

// mapItems says which items of its part a job stands for. The engine's lock guards the
// spans, but not the taking of items from one's own.
type mapItems struct {
	countedEarly int // successes counted when its worker was written off

	partsJob *job
	spans    *span.Set  // nil for a turn
	first    int        // of a turn; of a part that was dropped, one that it had left
	span     *span.Span // nil unless the turn may go on to further items
}

// split asks for each item's lane and cost. It returns the parts' jobs, and a reason to refuse them, if any.
func (m *mapping[In, Out]) split(ctx context.Context) (parts []*job, refusal error) {
	p := m.pool
	if p.costOf != nil {
		m.costs = make([]int64, len(m.ins))
		for i, in := range m.ins {
			m.costs[i] = p.findCost(in)
			if m.costs[i] > p.engine.cfg.budget && refusal == nil {
				refusal = &JobError{Input: in, Err: ErrTooLarge}
			}
		}
	}
	if p.laneOf == nil {
		m.oneJob[0] = m.whole.init(ctx, m, len(m.ins))
		return m.oneJob[:], refusal
	}

	var inOrder []*mapPart[In, Out]
	byLane := map[backlog.Lane]*mapPart[In, Out]{}
	for i, in := range m.ins {
		lane := p.findLane(ctx, in)
		id := backlog.Lane{Key: lane.Key, Priority: lane.Priority}
		part := byLane[id]
		if part == nil {
			part = new(mapPart[In, Out])
			part.job.entry.Lane = new(backlog.Lane)
			byLane[id], inOrder = part, append(inOrder, part)
		}
		*part.job.entry.Lane, part.indexes = lane, append(part.indexes, i)
	}
	for _, part := range inOrder {
		parts = append(parts, part.init(ctx, m, len(part.indexes)))
	}
	return parts, refusal
}

func (part *mapPart[In, Out]) init(ctx context.Context, m *mapping[In, Out], n int) *job {
	j := &part.job
	part.mapping, part.part, part.items = m, part, mapItems{partsJob: j, spans: &part.spans}
	j.init(part, ctx, backlog.Maps)
	j.items = &part.items
	m.batch.add(j)
	part.spans.Fill(n)
	part.inBacklog.Init(&j.entry, part, n)
	part.noteCostOf(0)
	if e := m.pool.engine; len(e.cfg.observers) > 0 {
		j.arrived = e.now()
	}
	return j
}

func (part *mapPart[In, Out]) index(item int) int {
	if part.indexes == nil {
		return item
	}
	return part.indexes[item]
}

// noteCostOf tells the backlog what the part's next item costs, if there is one.
func (part *mapPart[In, Out]) noteCostOf(item int) {
	if costs := part.mapping.costs; costs != nil && item < len(costs) && (part.indexes == nil || item < len(part.indexes)) {
		part.job.entry.Cost = costs[part.index(item)]
	}
}

// runMap has a Map's parts accepted or refused together, and waits for them.
func (b *batch) runMap(parts []*job, tooLarge error) error {
	e, w, done := b.engine, b.newWait(), b.ctx.Done()
	var refusal result
	if err := b.ctx.Err(); err != nil {
		refusal = cancelled(err)
	}
	e.lock()
	switch {
	case refusal.err != nil:
	case e.closed:
		refusal = rejected(ErrPoolNotRunning)
	case tooLarge != nil:
		refusal = rejected(ErrTooLarge)
		b.noteLocked(tooLarge)
	}
	for _, j := range parts {
		if refusal.err != nil {
			e.cancelLocked(j, refusal)
		} else {
			e.pushLocked(j)
		}
	}
	return b.waitAndUnlock(w, done)
}

// NextItem makes a turn. The backlog calls it, under the engine's lock.
func (part *mapPart[In, Out]) NextItem() *backlog.Entry[*job] {
	own, first := part.spans.Claim()
	if own == nil {
		return nil
	}
	m := part.mapping
	t, ok := m.pool.turns.Get().(*mapTask[In, Out])
	if !ok {
		t = &mapTask[In, Out]{pool: m.pool}
	}
	t.mapping, t.part, t.items = m, part, mapItems{partsJob: &part.job, first: first, span: own}
	if !m.mayLoop() { // then the items are taken in order
		own.Release()
		t.items.span = nil
		part.noteCostOf(first + 1)
	}
	j := &t.job
	j.init(t, part.job.ctx, backlog.Maps)
	j.items, j.batch, j.arrived, j.pushed = &t.items, &m.batch, part.job.arrived, true
	return &j.entry
}

// mayLoop reports whether nothing need happen between two items on one worker.
func (m *mapping[In, Out]) mayLoop() bool {
	p, e := m.pool, m.pool.engine
	return !p.describesJobs && p.discardTo == nil && !e.timesJobs && e.cfg.maxJobs == 0 && !e.watchdog.hasReady
}

// run takes items in a loop, as one job, while nothing else wants the worker. That is ten times
// as fast as a job for each item in "Map, a million items".
func (t *mapTask[In, Out]) run(ctx context.Context, w *workerWrapper) (err error) {
	process, own := w.typed.(*typedWorker[In, Out]).process, t.items.span
	ins, outs := t.mapping.ins, t.mapping.outs
	caller, slowPath := t.job.ctx, &w.engine.slowPath
	canLeave := caller.Done() != nil
	const byTheClock = mapsCompete | othersCare // the watchdog over nested waits must see jobs end
	clock := turnClock{began: unread}
	if own != nil && slowPath.Load()&byTheClock != 0 {
		clock.began = w.engine.now()
	}
	for i := t.part.index(t.items.first); ; i++ {
		outs[i], err = process(ctx, ins[i])
		if err != nil || own == nil || w.recalled.Load() || canLeave && caller.Err() != nil {
			return err
		}
		if others := slowPath.Load() & (callsWait | queueWaits | shrinking | byTheClock); others != 0 && (others&^byTheClock != 0 || clock.isOver(w.engine)) {
			return nil
		}
		if w.jobCtx != nil && w.jobCtx.HasChildren() || !own.Next() {
			return nil
		}
	}
}

// A turnClock shares a worker among Maps. It reads the time after an item, and after 2, 4 and so on.
type turnClock struct {
	items int
	began time.Duration
}

func (c *turnClock) isOver(e *engine) bool {
	const turn, mostUnread = 50 * time.Microsecond, 32
	if c.began == unread { // it had no competitor when it began
		return true
	}
	c.items++
	return (c.items&(c.items-1) == 0 || c.items%mostUnread == 0) && e.now()-c.began >= turn
}

func (t *mapTask[In, Out]) input() any {
	return t.mapping.ins[t.part.index(t.items.first+t.items.more())]
}
func (t *mapTask[In, Out]) discard() {
	t.mapping.pool.discard(t.mapping.outs[t.part.index(t.items.first)])
}

func (t *mapTask[In, Out]) release() {
	if p := t.pool; p != nil && p.engine.mayReuse(&t.job) {
		*t = mapTask[In, Out]{}
		t.pool = p
		p.turns.Put(t)
	}
}

func (t *mapTask[In, Out]) deliver(r result) {
	if r.err == nil && t.mapping.succeeded != nil {
		t.mapping.succeeded[t.part.index(t.items.first)] = true
	}
}

// results returns those that succeeded, under WithDiscard.
func (m *mapping[In, Out]) results() (outs []Out) {
	for i, ok := range m.succeeded {
		if ok {
			outs = append(outs, m.outs[i])
		}
	}
	return outs
}

// more returns the number of items that a turn has taken after its first. All but its last have succeeded.
func (t *mapItems) more() int {
	if t.span == nil {
		return 0
	}
	next, _ := t.span.Progress()
	return next - 1 - t.first
}

// addToLocked corrects s for the items that the backlog has yet to hear of.
func (t *mapItems) addToLocked(s *Stats) {
	more := t.more()
	s.Succeeded += uint64(more)
	if t.partsJob.entry.Waiting() {
		s.Queued -= more
	}
}

func (t *mapItems) endTurnLocked(j *job) {
	if t.span == nil {
		return
	}
	e, more := j.batch.engine, t.more()
	t.span.Release()
	e.counts[Succeeded].Add(uint64(more - t.countedEarly))
	t.countedEarly = 0
	e.backlog.Took(&t.partsJob.entry, more)
}

// dropLocked returns the number of jobs that a cancel of their job settles. t may be nil.
func (t *mapItems) dropLocked() (jobs int) {
	if t == nil || t.spans == nil {
		return 1
	}
	jobs, t.first = t.spans.Drain()
	return jobs
}
