package tunny

import (
	"context"
	"sync/atomic"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
)

// Go queues a job whose result nobody waits for, blocking while the queue is
// full. It returns ctx.Err(), [ErrPoolNotRunning] or [ErrTooLarge] if the job was
// not accepted.
//
// ctx bounds only that wait: an accepted job runs, with ctx's values, whatever
// becomes of ctx. If it fails, the error handler gets a [*JobError].
//
// A closed pool refuses the jobs that its own jobs add. To wait for those too, use a [Group].
func (p *PoolOf[In, Out]) Go(ctx context.Context, in In) error {
	jobsCtx := ctx
	if ctx != context.Background() {
		mustHaveContext(ctx)
		ctx = jobctx.Inherit(ctx, jobctx.FirstCaller)
		jobsCtx = jobctx.Detach(ctx)
	}
	p.engine.awaitReports(ctx)
	return p.queue(ctx, queued[In, Out]{jobsCtx, in, nil}, nil, waitForRoom)
}

// Submit queues a job, blocking while the queue is full. It returns ctx.Err(),
// [ErrPoolNotRunning] or [ErrTooLarge] if the job was not accepted. Queued jobs start
// in order, except that under overload one may be passed over as a call is.
//
// ctx governs the job as it does in Process: when it ends, the future settles
// with ctx.Err(), and a job that has not started never does. If ctx is another
// job's, the new job outlives that one, and is governed by its caller's context.
func (p *PoolOf[In, Out]) Submit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, in, waitForRoom)
}

// TrySubmit is Submit, but returns [ErrOverloaded] rather than block.
func (p *PoolOf[In, Out]) TrySubmit(ctx context.Context, in In) (*Future[Out], error) {
	return p.submit(ctx, in, giveUp)
}

func (p *typedPool[In, Out]) submit(ctx context.Context, in In, full whenFull) (*Future[Out], error) {
	mustHaveContext(ctx)
	ctx = jobctx.Inherit(ctx, jobctx.FirstCaller)
	e, q := p.engine, queued[In, Out]{ctx, in, new(Future[Out])}
	done, descends := ctx.Done(), e.descends(ctx)
	if done == nil && !descends {
		return futureOf(q, p.queue(ctx, q, nil, full))
	}

	t := p.newQueuedTask(q, nil)
	if descends {
		q.future.nested, t.job.pinned = &nestedJob{e, &t.job, jobctx.Origin(ctx)}, true
	}
	if done != nil {
		if mayLeave, deadline := e.patienceOf(ctx); mayLeave {
			t.job.entry.MayLeave(done, deadline)
		}
		t.inWatch.Value = &t.job
		t.watch = e.watch(ctx, done, &t.inWatch)
	}
	err := e.enqueue(ctx, &t.job, full)
	if err != nil {
		t.release()
	}
	return futureOf(q, err)
}

func futureOf[In, Out any](q queued[In, Out], refusal error) (*Future[Out], error) {
	if refusal != nil {
		return nil, refusal
	}
	return q.future, nil
}

// queued is what Go, Submit, a Group or a Stream gives the queue.
type queued[In, Out any] struct {
	ctx    context.Context
	in     In
	future *Future[Out] // nil if nobody wants the result
}

// queue offers a job, which is in b unless that is nil. ctx bounds the wait for room.
func (p *typedPool[In, Out]) queue(ctx context.Context, q queued[In, Out], b *batch, full whenFull) error {
	if p.joinStreak(ctx, q, b, full) {
		return nil
	}
	return p.engine.enqueue(ctx, &p.newQueuedTask(q, b).job, full)
}

// A queuedTask is the task of a queued job.
type queuedTask[In, Out any] struct {
	pool    *typedPool[In, Out]
	in      In
	out     Out
	future  *Future[Out]
	watch   *watch // nil unless it came by Submit, with a context that can end
	turn    streakTurn[In, Out]
	job     job
	inWatch list.Node[*job]
}

func (p *typedPool[In, Out]) newQueuedTask(q queued[In, Out], b *batch) *queuedTask[In, Out] {
	t, ok := p.queued.Get().(*queuedTask[In, Out])
	if !ok {
		t = &queuedTask[In, Out]{pool: p}
	}
	t.job.init(t, q.ctx, backlog.Queue)
	if b != nil {
		b.add(&t.job)
	}
	t.load(q)
	if p.describesJobs {
		p.describe(q.ctx, &t.job, q.in)
	}
	return t
}

func (t *queuedTask[In, Out]) load(q queued[In, Out]) {
	j := &t.job
	j.ctx, t.in, t.future = q.ctx, q.in, q.future
	j.awaited, j.unwatched = j.batch == nil && q.future != nil, j.batch == nil && q.future == nil
}

func (t *queuedTask[In, Out]) run(ctx context.Context, w *workerWrapper) (err error) {
	t.out, err = w.typed.(*typedWorker[In, Out]).process(ctx, t.in)
	return err
}

func (t *queuedTask[In, Out]) input() any { return t.in }
func (t *queuedTask[In, Out]) discard()   { t.pool.discard(t.out) }

func (t *queuedTask[In, Out]) deliver(r result) {
	var none Out
	switch {
	case t.future == nil && r.err == nil:
		t.discard()
	case t.future != nil && r.source == fromJob:
		t.future.settle(t.out, r.err)
	case t.future != nil:
		t.future.settle(none, r.err)
	}
}

func (t *queuedTask[In, Out]) release() {
	if t.watch != nil {
		t.watch.remove(&t.inWatch)
	}
	t.in, t.out = *new(In), *new(Out)
	t.future, t.watch = nil, nil
	if t.job.ran && t.pool.engine.mayReuse(&t.job) { // which doubles the speed of "Go: a Ready"
		t.job = job{}
		t.pool.queued.Put(t)
	}
}

// Future is the result, now or to come, of a job given to Submit or TrySubmit.
// Any number of goroutines may wait for it, any number of times.
type Future[Out any] struct {
	out    Out
	err    error
	done   atomic.Pointer[chan struct{}] // made only for someone who has to wait
	state  atomic.Uint32
	nested *nestedJob // nil unless it comes from one of the pool's jobs
}

// The bits of a Future's state. Whoever sets the second of the two closes its channel.
const (
	hasResult = 1 << iota
	hasChannel
)

// A nestedJob is what a Future needs in order to tell the engine that it is waited for.
type nestedJob struct {
	engine *engine
	job    *job
	origin *jobctx.Context
}

func (f *Future[Out]) settle(out Out, err error) {
	f.out, f.err = out, err
	if f.state.Or(hasResult) == hasChannel {
		close(*f.done.Load())
	}
}

func (f *Future[Out]) isSettled() bool { return f.state.Load()&hasResult != 0 }

// Wait returns the job's result and error, as Process would have. It returns
// ctx.Err() if ctx ends first, and [ErrDeadlock] if to wait would deadlock a pool
// of [NewOf]. Neither affects the job.
func (f *Future[Out]) Wait(ctx context.Context) (out Out, err error) {
	mustHaveContext(ctx)
	if f.isSettled() {
		return f.out, f.err
	}
	var deadlocked chan struct{}
	if n := f.nested; n != nil {
		if w := n.engine.newWait(n.origin); w != nil {
			deadlocked = make(chan struct{})
			w.job, w.failed = n.job, deadlocked
			n.engine.beginWait(w)
			defer n.engine.endWait(w)
		}
	}
	select {
	case <-f.channel():
	case <-ctx.Done():
		err = ctx.Err()
	case <-deadlocked:
		err = ErrDeadlock
	}
	if f.isSettled() {
		return f.out, f.err
	}
	return out, err
}

// Done returns a channel that is closed once Wait would not block. A job that waits on it
// does not lend its place, as it would in Wait.
func (f *Future[Out]) Done() <-chan struct{} {
	if n := f.nested; n != nil && !f.isSettled() {
		n.engine.watchUntilStart(n.job)
	}
	return f.channel()
}

func (f *Future[Out]) channel() <-chan struct{} {
	if f.done.Load() == nil && f.done.CompareAndSwap(nil, new(make(chan struct{}))) {
		if f.state.Or(hasChannel) == hasResult {
			close(*f.done.Load())
		}
	}
	done := *f.done.Load()
	if f.isSettled() {
		<-done // whoever closes it may be a moment behind
	}
	return done
}
