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
	*typedPool[In, Out] // apart, since the runtime keeps each sync.Pool alive for a while
}

// typedPool is the half of a pool that has type parameters. It makes tasks, and keeps them for reuse.
type typedPool[In, Out any] struct {
	engine *engine
	typedOptions[In, Out]
	calls, queued, streaks, mappings, turns sync.Pool
}

func newPool[In, Out any](n int, factory workerFactory, opts []Option) *PoolOf[In, Out] {
	cfg := newConfig(opts)
	return &PoolOf[In, Out]{&typedPool[In, Out]{typedOptions: newTypedOptions[In, Out](cfg), engine: newEngine(n, factory, cfg)}}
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
	c := p.send(context.Background(), payload, exempt)
	out, err := classicResult(c.end(c.receive()))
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
	c := p.send(context.Background(), payload, max(timeout, 0))
	return classicResult(c.end(c.receive()))
}

// ProcessCtx is Process with a context that covers waiting and running. When
// ctx ends it interrupts the job, if that has started, and returns ctx.Err().
// A job that panics gives a [*PanicError].
func (p *Pool) ProcessCtx(ctx context.Context, payload any) (any, error) {
	c := p.send(ctx, payload, never)
	return classicResult(c.end(c.receive()))
}

// Process waits for a worker, runs the job and returns its result and its error,
// unchanged. Calls are served in order of arrival, except under overload (see
// [WithStrictOrder]) and between lanes (see [WithLanes]).
//
// When ctx ends, Process returns ctx.Err() at once. A job that has not started
// then never does; one that has keeps its worker until it returns. A job that
// panics gives a [*PanicError], and a closed pool gives [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	c := p.send(ctx, in, never)
	return c.end(c.receive())
}

// exempt is the timeout of the classic Process, which has none of any kind.
const exempt time.Duration = -1

// send begins the exchange behind every blocking call.
func (p *typedPool[In, Out]) send(ctx context.Context, in In, timeout time.Duration) *call[In, Out] {
	c, e := p.newCall(ctx, in, timeout), p.engine

	// 1. Take the workRequest of an idle worker, and 2. send the job on its jobChan. If there
	// is none, leave the job in the backlog for a worker to fetch.
	switch req := e.takeRequest(&c.caller); {
	case req == nil:
		e.admitCall(&c.caller)
	case !c.job.inline:
		c.retChan = req.retChan // read now: the send gives the request back to its worker
		req.jobChan <- step{doJob, &c.job}
	}
	return c
}

// receive is 3. Read the result from its retChan. Shutdown and the job timeout answer there too.
func (c *caller) receive() result {
	if c.onlyWaits {
		return <-c.retChan
	}
	return c.watchOrRun()
}

// end returns a call's result, and keeps the call for reuse if its worker answered it.
func (c *call[In, Out]) end(r result) (out Out, err error) {
	if c.expired != nil {
		c.timer.Stop()
	}
	if c.wait != nil {
		c.engine.endWait(c.wait)
	}
	if r.source != fromJob { // the job may still be using c
		return out, r.err
	}
	var none In
	out, c.out = c.out, out
	c.in, c.late = none, nil
	if c.engine.mayReuse(&c.job) {
		c.lastWorker = c.job.worker
		c.callState = callState{}
		c.pool.calls.Put(c)
	}
	return out, r.err
}

// A call is the task of a blocking call.
type call[In, Out any] struct {
	caller
	pool *typedPool[In, Out]
	in   In
	out  Out
	late intercept.Job[In, Out] // runs in place of the worker's Process, if it is not nil
}

// A caller is the part of a call that has no type parameters.
type caller struct {
	engine     *engine
	ownChan    chan result // has room for an inline call's turn, and a result
	timer      *time.Timer
	lastWorker *workerWrapper
	callState
}

// callState is what does not last from one call to the next.
type callState struct {
	retChan   chan result      // its worker's, if it sent on a jobChan; otherwise ownChan
	done      <-chan struct{}  // of its context
	expired   <-chan time.Time // timer's, if it has a timeout
	timeout   time.Duration
	terms     intercept.Terms
	onlyWaits bool // it cannot be interrupted, and is not inline
	ranInline bool // and returned err
	err       error
	wait      *wait // nil unless it comes from one of the pool's jobs
	job       job
}

func (p *typedPool[In, Out]) newCall(ctx context.Context, in In, timeout time.Duration) *call[In, Out] {
	c, ok := p.calls.Get().(*call[In, Out])
	if !ok {
		c = &call[In, Out]{pool: p}
		c.engine, c.ownChan = p.engine, make(chan result, 2)
	}
	j := &c.job
	c.in, c.retChan, c.timeout = in, c.ownChan, timeout
	j.init(c, ctx, backlog.Calls)
	j.awaited, j.inline, j.exempt = true, p.engine.cfg.inline, timeout == exempt

	if ctx != context.Background() {
		mustHaveContext(ctx)
		if intercepted, ok := ctx.(*intercept.Context[In, Out]); ok {
			c.late, j.entry.Lane, c.terms = intercepted.Job, intercepted.Lane, intercepted.Terms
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
	c.onlyWaits = c.done == nil && c.expired == nil && !j.inline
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
	if w == nil || !w.claim(j) {
		w = e.receiveOffer(j)
	}
	if w != nil && w.recalled.Load() { // it offered itself just as it was retired
		e.giveBack(w)
		w = nil
	}
	if w == nil {
		e.calls.add(-1)
		return nil
	}
	j.worker, j.tookOffer, j.counted = w, true, true
	return &w.request
}

func (c *caller) watchOrRun() result {
	if c.job.inline {
		return c.runInline()
	}
	return c.receiveOrInterrupt()
}

// receiveOrInterrupt returns the next message for c. If its context ends or its timeout
// passes first, that is from its own cancel, or from whoever beat it.
func (c *caller) receiveOrInterrupt() result {
	select {
	case r := <-c.retChan:
		return r
	case <-c.done:
		c.engine.interrupt(&c.job, c.job.ctx.Err())
	case <-c.expired:
		c.engine.interrupt(&c.job, ErrJobTimedOut)
	}
	return <-c.retChan
}

// runInline waits for a worker, and runs c's job in its place. The worker's own goroutine
// stays parked, unless the job leaves it something to do.
func (c *caller) runInline() result {
	j := &c.job
	if !j.tookOffer {
		if r := c.receiveOrInterrupt(); r.source != yourTurn {
			return r
		}
	} else if c.expired != nil {
		j.deadline = later(c.engine.now(), c.timeout)
	}
	next := step{action: leave} // as it stays if the job or a hook calls runtime.Goexit
	defer func() { j.worker.send(next) }()
	next = j.worker.runJob(j)
	if c.ranInline {
		return result{err: c.err, source: fromJob}
	}
	return <-c.ownChan
}

func (c *caller) deliver(r result) {
	if c.job.inline && r.source == fromJob { // so this is its own goroutine
		c.ranInline, c.err = true, r.err
	} else {
		c.retChan <- r
	}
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

func (c *call[In, Out]) input() any { return c.in }
func (c *call[In, Out]) discard()   { c.pool.discard(c.out) }
func (c *call[In, Out]) release()   {} // c is its caller's
