package tunny

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/backlog"
)

// mapping is one call of Map.
type mapping[In, Out any] struct {
	batch[In, Out]
	ins       []In
	outs      []Out
	succeeded []bool           // only under WithDiscard
	ended     chan struct{}    // receives once its jobs have
	began     time.Duration    // or never, if it is not timed
	whole     mapPart[In, Out] // its one part, without lanes
}

// A Map that takes longer than longMap gains from a second CPU at once. Waking that
// would make a shorter one slower. While they are short, one in timeMapsEvery is timed.
const (
	longMap       = 20 * time.Microsecond
	timeMapsEvery = 32
)

// mapHistory is what a pool expects of its next Map.
type mapHistory struct {
	count uint // guarded by the pool's lock
	long  atomic.Bool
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
	m, ok := p.mappings.Get().(*mapping[In, Out])
	if !ok {
		m = &mapping[In, Out]{ended: make(chan struct{}, 1)}
	}
	m.ins, m.outs = ins, make([]Out, len(ins))
	if p.discardTo != nil {
		m.succeeded = make([]bool, len(ins))
	}
	m.init(ctx, p)

	if done := ctx.Done(); m.start(done) {
		if done == nil || !m.endsBefore(done) {
			<-m.ended
		}
		if m.began != never {
			p.maps.long.Store(p.now()-m.began > longMap)
		}
	}
	m.finish()
	if err := m.err(); err != nil {
		p.hooks.insiders.Run(m.discardResults)
		return nil, err
	}
	outs, ended := m.outs, m.ended
	if !m.outlived && p.laneOf == nil { // no ticket can still point to it
		*m = mapping[In, Out]{} // in place: a literal with a field would be built first, and copied
		m.ended = ended
		p.mappings.Put(m)
	}
	return outs, nil
}

// endsBefore waits for the Map to end, or else cancels it once done is closed.
func (m *mapping[In, Out]) endsBefore(done <-chan struct{}) bool {
	select {
	case <-m.ended:
		return true
	case <-done:
		m.cancel()
		return false
	}
}

// hastenLocked starts two workers at once if the last Map was long.
func (m *mapping[In, Out]) hastenLocked() {
	p := m.pool
	long := p.maps.long.Load()
	if m.began = never; long || p.maps.count%timeMapsEvery == 0 {
		m.began = p.now()
	}
	if p.maps.count++; long {
		p.wakePairLocked()
	}
}

func (m *mapping[In, Out]) discardResults() {
	for i, ok := range m.succeeded {
		if ok {
			m.pool.discard(m.outs[i])
		}
	}
}

// start has the Map accepted whole, and reports whether it was.
func (m *mapping[In, Out]) start(done <-chan struct{}) bool {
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
			m.idle = m.ended
			m.hastenLocked()
			return true
		}
		p.mu.Unlock()
		refusal = failure{Rejected, ErrPoolNotRunning}
	}
	for _, part := range parts {
		all := backlog.Dropped[job[In, Out]]{Job: part.items.Job, Items: part.len()}
		p.hooks.insiders.Run(func() { p.settleDropped(&all, refusal) })
	}
	return false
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
