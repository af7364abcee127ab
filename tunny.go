package tunny

import (
	"context"
	"sync"
	"time"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/intercept"
	"github.com/tunny/tunny/internal/jobctx"
)

// PoolOf runs jobs from In to Out on a limited number of workers. Blocking
// calls, queued jobs and batches share those workers and that limit. Make one
// with [NewOf] or [NewFuncOf], and Close it to release the workers. The zero
// value is not usable.
//
// Its methods may be called from any goroutine. They panic on a nil context.
type PoolOf[In, Out any] struct {
	engine *engine
	typedOptions[In, Out]
	calls  sync.Pool // of *call[In, Out]
	queued sync.Pool // of *queuedTask[In, Out]
}

func newPool[In, Out any](n int, factory workerFactory, opts []Option) *PoolOf[In, Out] {
	cfg := newConfig(opts)
	return &PoolOf[In, Out]{typedOptions: newTypedOptions[In, Out](cfg), engine: newEngine(n, factory, cfg)}
}

// Pool is the classic pool, whose payloads and results are untyped. It has the
// API of github.com/Jeffail/tunny, and the methods of [PoolOf], with a Process of
// its own. Make one with [New], [NewFunc] or [NewCallback].
type Pool struct {
	*PoolOf[any, any]
}

// Process waits for a worker, runs the job and returns its result.
//
// It has no error to return, so it panics with it: [ErrPoolNotRunning] on a
// closed pool, [ErrTooLarge], or an error that wraps the job's [PanicError] and prints
// its stack. For that reason [WithMaxWaiting] and [WithJobTimeout] do not apply.
func (p *Pool) Process(payload any) any {
	out, err := classicResult(p.process(context.Background(), payload, exempt))
	if err != nil {
		raise(err)
	}
	return out
}

// ProcessTimed is Process with a limit on waiting and running together. When
// the timeout passes it interrupts the job, if that has started, and returns
// [ErrJobTimedOut]. With a timeout of zero or less the job never starts. A job
// that panics gives a [*PanicError].
func (p *Pool) ProcessTimed(payload any, timeout time.Duration) (any, error) {
	return classicResult(p.process(context.Background(), payload, max(timeout, 0)))
}

// ProcessCtx is Process with a context that covers waiting and running. When
// ctx ends it interrupts the job, if that has started, and returns ctx.Err().
// A job that panics gives a [*PanicError].
func (p *Pool) ProcessCtx(ctx context.Context, payload any) (any, error) {
	return classicResult(p.process(ctx, payload, never))
}

// Process waits for a worker, runs the job and returns its result and its error,
// unchanged. Calls are served in order of arrival, except under overload (see
// [WithStrictOrder]) and between lanes (see [WithLanes]).
//
// When ctx ends, Process returns ctx.Err() at once. A job that has not started
// then never does; one that has keeps its worker until it returns. A job that
// panics gives a [*PanicError], and a closed pool gives [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	return p.process(ctx, in, never)
}

// exempt is the timeout of the classic Process, which has none of any kind.
const exempt time.Duration = -1

// process is the caller's side of the exchange behind every blocking call.
func (p *PoolOf[In, Out]) process(ctx context.Context, in In, timeout time.Duration) (out Out, err error) {
	c, e := p.newCall(ctx, in, timeout), p.engine

	// 1. Take the workRequest of an idle worker, and 2. send the job on its jobChan. If there
	// is none, leave the job in the backlog for a worker to fetch.
	if req := e.takeRequest(&c.caller); req == nil {
		e.admitCall(&c.caller)
	} else if c.job.inline {
		c.turn = req.worker
	} else {
		req.jobChan <- step{runJob, &c.job}
	}

	// 3. Read the result from its retChan, or interrupt the job. Shutdown and the job
	// timeout answer there too.
	var r result
	switch {
	case c.job.inline:
		r = e.runInline(&c.caller)
	case c.done == nil && c.expired == nil:
		r = <-c.retChan
	default:
		r = e.receiveOrInterrupt(&c.caller)
	}
	e.endCall(&c.caller)

	if r.returned {
		out = c.out
		c.recycle()
	}
	return out, r.err
}

// A call is the task of a blocking call.
type call[In, Out any] struct {
	caller
	pool *PoolOf[In, Out]
	in   In
	out  Out
	late intercept.Job[In, Out] // runs in place of the worker's Process, if it is not nil
}

// A caller is the part of a call that has no type parameters.
type caller struct {
	retChan chan result      // its worker's, if it took a workRequest; otherwise ownChan
	done    <-chan struct{}  // of its context
	expired <-chan time.Time // timer's, if it has a timeout
	timeout time.Duration
	turn    *workerWrapper // on which an inline call is to run its job
	wait    *wait          // nil unless it comes from one of the pool's jobs
	job     job

	// These last from one call to the next.
	ownChan    chan result // has room for an inline call's turn, and a result
	timer      *time.Timer
	lastWorker *workerWrapper
}

func (p *PoolOf[In, Out]) newCall(ctx context.Context, in In, timeout time.Duration) *call[In, Out] {
	c, ok := p.calls.Get().(*call[In, Out])
	if !ok {
		c = &call[In, Out]{pool: p}
		c.ownChan = make(chan result, 2)
	}
	j := &c.job
	c.in, c.retChan, c.timeout = in, c.ownChan, timeout
	j.init(c, ctx, backlog.Calls)
	j.awaited, j.inline, j.exempt = true, p.engine.cfg.inline, timeout == exempt

	if ctx != context.Background() {
		mustHaveContext(ctx)
		if intercepted, ok := ctx.(*intercept.Context[In, Out]); ok {
			c.late, j.entry.Lane = intercepted.Job, intercepted.Lane
		}
		c.done = ctx.Done()
		if !p.engine.factory.classic {
			j.ctx = jobctx.Inherit(ctx, jobctx.AsGiven)
			c.wait = p.engine.newWait(jobctx.Origin(j.ctx))
		}
	}
	if p.describesJobs {
		p.describe(ctx, j, in)
	}
	if timeout > 0 && timeout != never {
		c.startTimer()
	}
	return c
}

func (c *caller) startTimer() {
	if c.timer == nil {
		c.timer = time.NewTimer(c.timeout)
	} else {
		c.timer.Reset(c.timeout)
	}
	c.expired = c.timer.C
}

// takeRequest returns the offer of an idle worker, or nil. It takes no lock. Off the slow
// path the pool is open and nothing waits, so to take an offer is to be accepted.
func (e *engine) takeRequest(c *caller) *workRequest {
	j := &c.job
	if e.slowPath.Load() != 0 || c.wait != nil || j.isLimited() || c.timeout == 0 || c.done != nil && j.ctx.Err() != nil {
		return nil
	}
	e.calls.add(1)
	// A sync.Pool gives a call back to the CPU that used it, so its last worker is in that CPU's
	// cache. Claiming that offer where it stands writes nothing that other CPUs write, which
	// doubles the speed of "Process: 64 on 64".
	w := c.lastWorker
	if w == nil || !w.claim(0) {
		w = e.receiveOffer()
	}
	if w == nil {
		e.calls.add(-1)
		return nil
	}
	j.worker, j.tookOffer, j.counted = w, true, true
	if !j.inline {
		c.retChan = w.request.retChan // before Shutdown can find the job, and answer there
	}
	w.current.Store(j)
	return &w.request
}

// receiveOrInterrupt returns the next message for c. If its context ends or its timeout
// passes first, that is from its own cancel, or from whoever beat it.
func (e *engine) receiveOrInterrupt(c *caller) result {
	select {
	case r := <-c.retChan:
		return r
	case <-c.done:
		e.interrupt(&c.job, c.job.ctx.Err())
	case <-c.expired:
		e.interrupt(&c.job, ErrJobTimedOut)
	}
	return <-c.retChan
}

func (e *engine) endCall(c *caller) {
	if c.expired != nil {
		c.timer.Stop()
	}
	if c.wait != nil {
		e.endWait(c.wait)
	}
}

// runInline waits for a worker, and runs c's job in its place. The worker's own goroutine
// stays parked, unless the job leaves it something to do.
func (e *engine) runInline(c *caller) result {
	if c.turn == nil {
		if r := e.receiveOrInterrupt(c); !r.isTurn {
			return r
		}
		c.turn = c.job.worker
	} else if c.expired != nil {
		c.job.deadline = later(e.now(), c.timeout)
	}
	next := step{action: leave} // as it stays if the job or a hook calls runtime.Goexit
	defer func() {
		if next.action != awaitJob {
			c.turn.request.jobChan <- next
		}
	}()
	next = c.turn.runJob(&c.job)
	return <-c.ownChan
}

func (c *call[In, Out]) run(ctx context.Context, w *workerWrapper) (err error) {
	worker := w.typed.(*typedWorker[In, Out])
	if c.late != nil {
		c.out, err = c.late.Run(ctx, worker, c.pool.discardHook())
	} else {
		c.out, err = worker.process(ctx, c.in)
	}
	return err
}

func (c *call[In, Out]) input() any       { return c.in }
func (c *call[In, Out]) discard()         { c.pool.discard(c.out) }
func (c *call[In, Out]) deliver(r result) { c.retChan <- r }
func (c *call[In, Out]) release()         {} // c is its caller's

// recycle keeps a call that its worker has answered for the next caller.
func (c *call[In, Out]) recycle() {
	var none call[In, Out]
	c.in, c.out, c.late = none.in, none.out, nil
	if !c.pool.engine.mayReuse(&c.job) {
		return
	}
	c.lastWorker = c.job.worker
	c.done, c.expired, c.turn, c.wait, c.job = nil, nil, nil, nil, job{}
	c.pool.calls.Put(c)
}
