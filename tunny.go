package tunny

import (
	"context"
	"time"
)

// Pool is the classic pool, whose payloads and results are untyped. It has the
// API of github.com/Jeffail/tunny, and the methods of [PoolOf], with a Process of
// its own. Make one with [New], [NewFunc] or [NewCallback].
type Pool struct {
	*PoolOf[any, any]
}

// Process waits for a worker, runs the job and returns its result.
//
// It has no error to return, so it panics with it: [ErrPoolNotRunning] on a
// closed pool, or an error that wraps the job's [PanicError] and prints its
// stack. For that reason [WithMaxWaiting] and [WithJobTimeout] do not apply.
func (p *Pool) Process(payload any) any {
	var c call[any, any]
	p.send(context.Background(), &c, &payload, exempt)
	c.receive()
	result, err := classicResult(c.out, c.err)
	if err != nil {
		raise(err)
	}
	return result
}

// ProcessTimed is Process with a limit on waiting and running together. When
// the timeout passes it interrupts the job, if that has started, and returns
// [ErrJobTimedOut]. With a timeout of zero or less the job never starts. A job
// that panics gives a [*PanicError].
func (p *Pool) ProcessTimed(payload any, timeout time.Duration) (any, error) {
	var c call[any, any]
	p.send(context.Background(), &c, &payload, max(timeout, 0))
	c.receive()
	return classicResult(c.out, c.err)
}

// ProcessCtx is Process with a context that covers waiting and running. When
// ctx ends it interrupts the job, if that has started, and returns ctx.Err().
// A job that panics gives a [*PanicError].
func (p *Pool) ProcessCtx(ctx context.Context, payload any) (any, error) {
	var c call[any, any]
	p.send(ctx, &c, &payload, never)
	c.receive()
	return classicResult(c.out, c.err)
}

// Process waits for a worker, runs the job and returns its result and its error,
// unchanged. Calls are served in order of arrival, except under overload (see
// [WithStrictOrder]) and between lanes (see [WithLanes]).
//
// When ctx ends, Process returns ctx.Err() at once. A job that has not started
// then never does; one that has keeps its worker until it returns. A job that
// panics gives a [*PanicError], and a closed pool gives [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	var c call[In, Out]
	p.send(ctx, &c, &in, never)
	c.receive()
	return c.out, c.err
}

// exempt is the timeout of the classic Process, which has none of any kind.
const exempt time.Duration = -1

// A call is the caller's side of the exchange: send, and then receive.
type call[In, Out any] struct {
	reply[Out]
	retChan replyChan[In, Out] // nil once it has its reply
}

// send begins the exchange behind every blocking call.
func (p *PoolOf[In, Out]) send(ctx context.Context, c *call[In, Out], in *In, timeout time.Duration) {
	var j terms[In, Out]
	var lane Lane
	if c.err = p.prepareCall(ctx, &j, &lane, in, timeout); c.err != nil {
		return
	}

	// 1. Take the workRequest of an idle worker. If there is none, wait in the
	// backlog for a worker to fetch the job.
	req := p.takeRequest(&lane)
	if req == nil {
		var place *waiter[In, Out]
		if req, place, c.err = p.admitCall(&j, in, &lane); place != nil {
			p.awaitTurn(place, &c.reply)
		}
		if req == nil {
			return
		}
	}
	req.slot.terms = j
	req.slot.in = *in
	if p.cfg.inline {
		req.worker.runInline(&c.reply)
		return
	}

	// 2. Send the job on its jobChan.
	c.retChan = req.retChan // read now: the send gives the request back to its worker
	req.slot.owner, req.slot.plain = c.retChan, !p.timesJobs
	req.jobChan <- req.slot

	// 3. Read the result from its retChan. Timeouts and Shutdown answer there too,
	// so only a context needs a select. The rest is left to receive.
	if done := j.done(); done != nil {
		select {
		case c.reply = <-c.retChan:
			c.retChan = nil
		case <-done:
			req.worker.interrupt(c.retChan)
		}
	}
}

// receive ends the exchange. It is apart from send so that it is inlined: after a
// goroutine switch, the CPU mispredicts the return from every frame.
func (c *call[In, Out]) receive() {
	if c.retChan != nil {
		c.reply = <-c.retChan
	}
}

// takeRequest returns the offer of an idle worker, or nil. It takes no lock. With
// no alert the pool is open and nothing waits, so to take an offer is to be accepted.
func (p *PoolOf[In, Out]) takeRequest(lane *Lane) *workRequest[In, Out] {
	if p.alerts.Load() != 0 || lane.Limit > 0 { // only the backlog can keep a limit
		return nil
	}
	p.calls.add(1)
	req := p.hints.claim()
	if req == nil {
		if req = p.receiveOffer(assigned); req == nil {
			p.calls.add(-1)
		}
	}
	return req
}

// receiveOffer takes the first offer on reqChan that nobody has claimed, or
// returns nil. The workers of those that it skips will offer again.
func (p *PoolOf[In, Out]) receiveOffer(to activity) *workRequest[In, Out] {
	for {
		select {
		case req := <-p.reqChan:
			if req.worker.unlistAndClaim(to) {
				return req
			}
		default:
			return nil
		}
	}
}
