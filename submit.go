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
func (p *PoolOf[In, Out]) Go(ctx context.Context, in In) error {
	jobsCtx := ctx
	if ctx != context.Background() {
		mustHaveContext(ctx)
		ctx = jobctx.Inherit(ctx, jobctx.FirstCaller)
		jobsCtx = jobctx.Detach(ctx)
	}
	t := p.newQueuedTask(jobsCtx, in)
	t.job.unwatched = true
	p.engine.awaitReports(ctx)
	return p.engine.enqueue(ctx, &t.job, waitForRoom)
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

func (p *PoolOf[In, Out]) submit(ctx context.Context, in In, full whenFull) (*Future[Out], error) {
	mustHaveContext(ctx)
	ctx = jobctx.Inherit(ctx, jobctx.FirstCaller)
	e, t, f := p.engine, p.newQueuedTask(ctx, in), new(Future[Out])
	t.future, t.job.awaited = f, true
	if e.descends(ctx) {
		f.nested, t.job.pinned = &nestedJob{e, &t.job, jobctx.Origin(ctx)}, true
	}
	if done := ctx.Done(); done != nil {
		if mayLeave, deadline := e.patienceOf(ctx); mayLeave {
			t.job.entry.MayLeave(done, deadline)
		}
		t.inWatch.Value = &t.job
		t.watch = e.watch(ctx, done, &t.inWatch)
	}
	if err := e.enqueue(ctx, &t.job, full); err != nil {
		t.release()
		return nil, err
	}
	return f, nil
}

// A queuedTask is the task of a job from Go, Submit, a Group or a Stream.
type queuedTask[In, Out any] struct {
	pool    *PoolOf[In, Out]
	in      In
	out     Out
	future  *Future[Out] // nil if nobody wants the result
	watch   *watch       // nil unless it came by Submit, with a context that can end
	job     job
	inWatch list.Node[*job]
}

func (p *PoolOf[In, Out]) newQueuedTask(ctx context.Context, in In) *queuedTask[In, Out] {
	t, ok := p.queued.Get().(*queuedTask[In, Out])
	if !ok {
		t = &queuedTask[In, Out]{pool: p}
	}
	t.in = in
	t.job.init(t, ctx, backlog.Queue)
	if p.describesJobs {
		p.describe(ctx, &t.job, in)
	}
	return t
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
	case t.future != nil && r.returned:
		t.future.settle(t.out, r.err)
	case t.future != nil:
		t.future.settle(none, r.err)
	}
}

func (t *queuedTask[In, Out]) release() {
	if t.watch != nil {
		t.watch.remove(&t.inWatch)
	}
	var none queuedTask[In, Out]
	t.in, t.out, t.future, t.watch = none.in, none.out, nil, nil
	if t.job.ran && t.pool.engine.mayReuse(&t.job) {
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

// Wait returns the job's result and error, as Process would have. If ctx ends
// first it returns ctx.Err(), and the job is not affected. Nor is it if a job of
// a [NewOf] pool waits for that same pool, and gets [ErrDeadlock].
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
