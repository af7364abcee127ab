package tunny

import (
	"context"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/span"
)

// mapTurn is how long a worker stays on one Map while another waits.
const mapTurn = 50 * time.Microsecond

// mapping is one call of Map. Its items bypass the queue: each worker takes them
// from a span of its own, and needs the pool's lock only to get another.
type mapping[In, Out any] struct {
	batch   batch
	ins     []In
	outs    []Out
	arrived time.Duration
	spans   span.Set // guarded by the pool's mu
}

// mapShare is a worker's part in a Map.
type mapShare[In, Out any] struct {
	mapping   *list.Node[mapping[In, Out]]
	span      *span.Span
	item      int           // the index of its job
	turnEnds  time.Duration // zero if no other Map was waiting when it joined
	uncounted int           // items that it has finished and gone on from, without the lock
}

// Map runs a job for each input, in any order, and returns the results in the
// order of the inputs. It takes no room in the queue, and takes turns with calls
// and queued jobs item by item, and with other Maps a few items at a time.
//
// When a job fails or times out, or ctx ends, no other job starts, and those
// running are cancelled and waited for. Map then returns nil and a [*JobError],
// or a bare ctx.Err() or [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Map(ctx context.Context, ins []In) ([]Out, error) {
	mustHaveContext(ctx)
	if len(ins) == 0 {
		return []Out{}, nil
	}
	node := new(list.Node[mapping[In, Out]])
	m := &node.Value
	m.ins, m.outs = ins, make([]Out, len(ins))
	if p.cfg.observed() {
		m.arrived = p.now()
	}
	m.spans.Fill(len(ins))
	p.openBatch(ctx, &m.batch)
	cancelled := m.batch.ctx.Err()

	p.mu.Lock()
	p.maps.PushBack(node)
	m.batch.holdLocked()
	p.mapItems += len(ins)
	p.asyncJobs += int64(len(ins))
	switch {
	case cancelled != nil:
		p.dropMapLocked(node, failure{Cancelled, cancelled})
	case p.closed:
		p.dropMapLocked(node, failure{Rejected, ErrPoolNotRunning})
	case m.batch.over != nil: // cancelled just now, before there was anything to drop
		p.dropMapLocked(node, failure{Cancelled, m.batch.over})
	}
	p.unlock()

	if err := m.batch.wait(context.Canceled); err != nil {
		return nil, err
	}
	return m.outs, nil
}

// joinMapLocked gives w a span of the Map whose turn it is, and the first job in
// it. It reports whether any Map had an item left.
func (p *PoolOf[In, Out]) joinMapLocked(w *workerWrapper[In, Out]) bool {
	for p.maps.Len() > 0 {
		node := p.maps.Front()
		node.Remove()
		p.maps.PushBack(node)
		m := &node.Value
		own, index := m.spans.Claim()
		if own != nil {
			w.mapShare, w.batch = mapShare[In, Out]{mapping: node, span: own, item: index}, &m.batch
			w.job = job[In, Out]{ctx: m.batch.ctx, in: m.ins[index], batch: &m.batch, arrived: m.arrived, deadline: never, kind: mapJob}
			m.batch.holdLocked()
			p.mapItems--
			if p.maps.Len() > 1 {
				w.turnEnds = p.now() + mapTurn
			}
		}
		p.unlistIfEmptyLocked(node)
		if own != nil {
			return true
		}
	}
	return false
}

func (p *PoolOf[In, Out]) leaveMapLocked(w *workerWrapper[In, Out]) {
	w.span.Release()
	p.unlistIfEmptyLocked(w.mapping)
	p.mapItems -= w.uncounted
	p.countLocked(mapJob, Succeeded, w.uncounted)
	w.mapShare = mapShare[In, Out]{}
}

func (p *PoolOf[In, Out]) unlistIfEmptyLocked(node *list.Node[mapping[In, Out]]) {
	if node.Listed() && node.Value.spans.Empty() {
		node.Remove()
		node.Value.batch.releaseLocked()
	}
}

// dropMapLocked fails the items that have not started, all at once.
func (p *PoolOf[In, Out]) dropMapLocked(node *list.Node[mapping[In, Out]], f failure) {
	m := &node.Value
	if n, index := m.spans.Drain(); n > 0 {
		p.mapItems -= n
		p.countLocked(mapJob, f.outcome, n)
		p.afterUnlockLocked(&m.batch, func() {
			_ = (&job[In, Out]{in: m.ins[index], batch: &m.batch, kind: mapJob}).fail(f)
			for i := 0; i < n && p.cfg.observed(); i++ {
				p.observeUnstarted(m.batch.ctx, f, m.arrived)
			}
		})
	}
	p.unlistIfEmptyLocked(node)
}

// What a Map has to share its workers with.
const (
	noRival = iota
	otherMaps
	otherWork // or a shrink
)

func (p *PoolOf[In, Out]) updateMapRivalLocked() {
	var rival int32
	switch {
	case p.line.Len() > 0 || p.queue.jobs.Len() > 0 || p.queue.blocked.Len() > 0 || p.surplusLocked() > 0:
		rival = otherWork
	case p.maps.Len() > 1:
		rival = otherMaps
	}
	if p.mapRival.Load() != rival { // every worker on a Map reads it for every item
		p.mapRival.Store(rival)
	}
}

// unstartedItemsLocked returns the number of Map items not yet started. It may
// stop counting once it has enough.
func (p *PoolOf[In, Out]) unstartedItemsLocked(enough int) (n int) {
	for m := range p.maps.All() {
		if n += m.Value.spans.Len(enough - n); n >= enough {
			break
		}
	}
	return n
}
