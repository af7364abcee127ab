package microbatch

import (
	"context"
	"errors"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/intercept"
	"github.com/tunny/tunny/internal/overload"
)

// batch is one call of the pool's Process. It is opened empty, filled once it has
// a worker, and ended when that call returns, which may be before its job does.
type batch[In, Out any] struct {
	batcher *Batcher[In, Out]
	ctx     intercept.Context[[]In, []Out]
	cancel  context.CancelFunc
	preview []In // what the pool takes for the input: the oldest item, for its lane function
	behind  bool // it was opened while other batches of the Batcher ran

	// The Batcher's lock guards these. Nothing changes them once ended is set,
	// except that answer lets go of items and results.
	ended   bool
	calls   []*call[In, Out]
	lone    [1]*call[In, Out] // spares a batch of one an allocation
	callers int               // who have not left
	sample  *overload.Sample  // see drawSample
	discard func([]Out)       // the pool's, or nil
	partial []Out             // see keepPartial
}

// openLocked opens a batch for the calls in line. The caller must send it.
func (b *Batcher[In, Out]) openLocked() *batch[In, Out] {
	oldest := b.line.Front()
	t := &batch[In, Out]{batcher: b, cancel: doNothing, preview: []In{oldest.Value.in}, behind: b.running > 0}
	t.ctx.Context, t.ctx.Job = context.Background(), t
	if oldest.Cancellable { // otherwise the batch is sure to have a caller to the end
		// With no parent to be kept by, the context need not be cancelled when the job
		// returns, and so a result that depends on it stays usable.
		t.ctx.Context, t.cancel = context.WithCancel(context.Background())
	}
	b.open = t
	return t
}

func doNothing() {}

// reopenLocked sees that any calls in line have a batch waiting for them.
func (b *Batcher[In, Out]) reopenLocked() {
	if b.open == nil && b.line.Len() > 0 {
		go b.openLocked().sendUnlabelled()
	}
}

// send takes the batch through the pool, and answers its callers.
func (t *batch[In, Out]) send() {
	var outs []Out
	err := tunny.ErrWorkerClosed // as it stays if an inline job calls runtime.Goexit
	defer func() {
		// The pool recovers a job's panic, but not its lane function's, and this
		// goroutine may have no caller to catch it.
		if value := recover(); value != nil {
			err = &tunny.PanicError{Value: value, Stack: debug.Stack()}
		}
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
	ins := t.fill(discard)
	if len(ins) == 0 { // the callers went as the worker came
		t.cancel()
		return nil, nil // an error would pass for a job cut short, and cost the worker
	}
	outs, err := w.Process(ctx, ins)
	if t.sample != nil {
		t.batcher.learnFrom(t.sample)
	}
	return t.checkAndCopy(len(ins), outs, err)
}

// fill takes the calls that wait, and returns their items in a slice that the job may keep.
func (t *batch[In, Out]) fill(discard func([]Out)) []In {
	b := t.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open != t {
		return nil
	}
	t.discard = discard
	if t.takeLocked(b.maxBatch); t.callers > 0 {
		b.running++
		t.sample = b.drawSample(t.calls)
	}
	b.reopenLocked()
	ins := t.preview
	if len(t.calls) != len(ins) {
		ins = make([]In, len(t.calls))
	}
	for i, c := range t.calls {
		ins[i] = c.in
	}
	return ins
}

// takeLocked closes the open batch on up to limit calls from the line.
func (t *batch[In, Out]) takeLocked(limit int) {
	b := t.batcher
	b.open = nil
	var now time.Duration
	if b.detector.Remembers() {
		now = b.now()
	}
	overloaded := b.detector.Active(now)
	t.calls = slices.Grow(t.lone[:0], min(limit, b.line.Len()))
	for len(t.calls) < limit && b.line.Len() > 0 {
		if c := b.popLocked(overloaded, now); !c.cancelled() {
			c.batch, t.calls = t, append(t.calls, c)
		}
	}
	t.callers = len(t.calls)
}

// end fixes who gets the answer, given the error from the pool's Process.
func (t *batch[In, Out]) end(err error) {
	b := t.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	t.ended = true
	switch {
	case len(t.calls) > 0:
		b.running--
	case b.open != t: // its callers all went before it had a worker
	case t.behind && errors.Is(err, tunny.ErrOverloaded):
		// The Batcher's own batches may be what fills the pool. Its calls wait for the
		// next of those to end, as they would with no limit.
		if b.open = nil; b.running > 0 {
			return
		}
	default: // the pool is closed or full, or can build no worker, for all in line alike
		t.takeLocked(b.line.Len())
	}
	b.reopenLocked()
}
