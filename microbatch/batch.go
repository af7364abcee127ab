package microbatch

import (
	"context"
	"errors"
	"runtime/pprof"
	"slices"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/intercept"
	"github.com/tunny/tunny/internal/list"
)

// batch is one call of the pool's Process. It is opened empty, filled once it has
// a worker, and ended when that call returns, which may be before its job does.
type batch[In, Out any] struct {
	batcher     *Batcher[In, Out]
	ctx         intercept.Context[[]In, []Out]
	cancel      context.CancelFunc
	lane        *lane[In, Out]
	preview     []In   // what the pool takes for the input, and names in a report: the oldest item
	lastCall    uint64 // the number of the last call to join before it was opened
	cancellable bool   // if not, it is sure to have a caller to the end

	// The Batcher's lock guards these. Nothing changes them once ended is set,
	// except that answer lets go of items and results.
	inOpen  list.Node[*batch[In, Out]] // listed until it is filled or given up
	ended   bool
	calls   []*call[In, Out]
	lone    [1]*call[In, Out] // spares a batch of one an allocation
	callers int               // who have not left
	sample  *sample           // see drawSample
	discard func([]Out)       // the pool's, or nil
	partial []Out             // see keepPartial
}

// openLocked opens a batch for the calls in l's line. The caller must send it.
func (b *Batcher[In, Out]) openLocked(l *lane[In, Out]) *batch[In, Out] {
	oldest := l.line.oldest()
	t := &batch[In, Out]{batcher: b, cancel: doNothing, lane: l, preview: []In{oldest.in}, lastCall: b.joined}
	t.ctx.Context, t.ctx.Job = context.Background(), t
	// The lane's own batches may be what fills the pool. It is its items that are bounded.
	t.ctx.NeverRefused = l.hasBatch()
	t.ctx.KeepsPlace = !oldest.place.Cancellable
	t.cancellable = oldest.place.Cancellable
	if b.laneOf != nil {
		t.ctx.Lane = new(l.id)
		t.cancellable = true // another of the lane's batches may take the oldest
	}
	if t.cancellable {
		// With no parent to be kept by, the context need not be cancelled when the job
		// returns, and so a result that depends on it stays usable.
		t.ctx.Context, t.cancel = context.WithCancel(context.Background())
	}
	t.inOpen.Value = t
	l.open.PushBack(&t.inOpen)
	return t
}

func doNothing() {}

// send takes the batch through the pool, and answers its callers.
func (t *batch[In, Out]) send() {
	var outs []Out
	err := tunny.ErrWorkerClosed // as it stays if an inline job calls runtime.Goexit
	defer func() {
		t.end(err)
		t.answer(outs, err)
	}()
	outs, err = t.batcher.pool.Process(&t.ctx, t.preview)
}

// sendUnlabelled is send for a new goroutine, which has inherited the profile labels
// of whoever started it. Under WithInline the job would run with them.
func (t *batch[In, Out]) sendUnlabelled() {
	pprof.SetGoroutineLabels(context.Background())
	t.send()
}

// Run is what the pool runs once it has a worker for the batch.
func (t *batch[In, Out]) Run(ctx context.Context, w intercept.Worker[[]In, []Out], discard func([]Out)) ([]Out, error) {
	ins := t.fill(w, discard)
	if len(ins) == 0 { // the callers went as the worker came
		t.cancel()
		return nil, nil // an error would pass for a job cut short, and cost the worker
	}
	outs, err := w.Process(ctx, ins)
	if t.sample != nil {
		t.batcher.learnFrom(t.lane, t.sample)
	}
	return t.checkAndCopy(len(ins), outs, err)
}

// fill takes the calls that wait, and returns their items in a slice that the job may keep.
func (t *batch[In, Out]) fill(w intercept.Worker[[]In, []Out], discard func([]Out)) []In {
	b, l := t.batcher, t.lane
	b.mu.Lock()
	defer b.mu.Unlock()
	if !t.inOpen.Listed() {
		return nil
	}
	t.inOpen.Remove()
	t.discard = discard
	// Asked under the lock: if the worker is not outdated yet, every call in line
	// joined before Renew returned.
	t.takeLocked(b.maxBatch, b.maxCost, w.Outdated())
	if t.callers > 0 {
		l.running++
		t.sample = b.drawSample(t.calls)
	}
	b.trimLocked(l)
	b.reopenLocked(l)
	ins := t.preview
	if len(t.calls) != len(ins) {
		ins = make([]In, len(t.calls))
	}
	for i, c := range t.calls {
		ins[i] = c.in
	}
	return ins
}

// takeLocked moves calls from the line to the batch, up to a number and a total cost.
// An outdated worker gets none that joined after the batch was opened.
func (t *batch[In, Out]) takeLocked(limit int, room int64, outdated bool) {
	b, l := t.batcher, t.lane
	overloaded, now := l.line.overloaded(b.epoch)
	inOrder := outdated || b.strictOrder || l.id.Limit == 1
	t.calls = t.lone[:0]
	if b.costOf == nil { // otherwise far fewer may fit
		t.calls = slices.Grow(t.calls, min(limit, l.line.len()))
	}
	for len(t.calls) < limit && l.line.len() > 0 {
		c := l.line.next(overloaded && !inOrder, now)
		if c.cancelled() {
			b.dropLocked(c)
			continue
		}
		if c.cost > room || outdated && c.number > t.lastCall {
			break
		}
		room -= c.cost
		t.add(c)
	}
	t.callers = len(t.calls)
}

func (t *batch[In, Out]) add(c *call[In, Out]) {
	c.lane.line.serve(c)
	c.lane.bulk -= c.bulk
	c.batch = t
	t.calls = append(t.calls, c)
}

// end fixes who gets the answer, given the error from the pool's Process.
func (t *batch[In, Out]) end(err error) {
	b, l := t.batcher, t.lane
	b.mu.Lock()
	defer b.mu.Unlock()
	t.ended = true
	wasOpen := t.inOpen.Listed()
	t.inOpen.Remove()
	switch {
	case len(t.calls) > 0:
		l.running--
	case !wasOpen: // it was given up, or found nobody to take
		return
	case errors.Is(err, tunny.ErrOverloaded) && l.hasBatch(): // which was opened since, and has its place
	default: // the pool is closed or full, or can build no worker, for all in line alike
		for l.line.len() > 0 {
			t.add(l.line.oldest())
		}
	}
	l.hold(-len(t.calls))
	b.trimLocked(l)
	b.reopenLocked(l)
}
