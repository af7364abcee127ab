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
	result, err := classicResult(p.call(context.Background(), &payload, exempt))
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
	return classicResult(p.call(context.Background(), &payload, max(timeout, 0)))
}

// ProcessCtx is Process with a context that covers waiting and running. When
// ctx ends it interrupts the job, if that has started, and returns ctx.Err().
// A job that panics gives a [*PanicError].
func (p *Pool) ProcessCtx(ctx context.Context, payload any) (any, error) {
	return classicResult(p.call(ctx, &payload, never))
}

// Process waits for a worker, runs the job and returns its result and its error,
// unchanged. Calls are served in order of arrival, except under overload (see
// [WithStrictOrder]) and between lanes (see [WithLanes]).
//
// When ctx ends, Process returns ctx.Err() at once. A job that has not started
// then never does; one that has keeps its worker until it returns. A job that
// panics gives a [*PanicError], and a closed pool gives [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	return p.call(ctx, &in, never)
}

// exempt is the timeout of the classic Process, which has none of any kind.
const exempt time.Duration = -1

// call is the exchange behind every blocking call.
func (p *PoolOf[In, Out]) call(ctx context.Context, in *In, timeout time.Duration) (out Out, err error) {
	var j terms[In, Out]
	lane, err := p.prepareCall(ctx, &j, in, timeout)
	if err != nil {
		return out, err
	}

	// 1. Take the workRequest of an idle worker. If there is none, wait in the
	// backlog for a worker to fetch the job.
	req := p.takeRequest(lane)
	if req == nil {
		var place *waiter[In, Out]
		if req, place, err = p.admitCall(&j, in, lane); err != nil {
			return out, err
		}
		if place != nil {
			return p.awaitTurn(place)
		}
	}
	req.slot.terms = j
	req.slot.in = *in
	if p.cfg.inline {
		return req.worker.runInline()
	}

	// 2. Send the job on its jobChan.
	retChan := req.retChan // read now: the send gives the request back to its worker
	req.slot.owner = retChan
	req.jobChan <- req.slot

	// 3. Read the result from its retChan. Timeouts and Shutdown answer there too,
	// so only a context needs a select.
	var ret reply[Out]
	if done := j.done(); done == nil {
		ret = <-retChan
	} else {
		select {
		case ret = <-retChan:
		case <-done:
			req.worker.interrupt(retChan)
			ret = <-retChan
		}
	}
	p.hints.Put(req)
	return ret.out, ret.err
}

// takeRequest returns the offer of an idle worker, or nil. It takes no lock. With
// no alert the pool is open and nothing waits, so to take an offer is to be accepted.
func (p *PoolOf[In, Out]) takeRequest(lane Lane) *workRequest[In, Out] {
	if p.alerts.Load() != 0 || lane.Limit > 0 { // only the backlog can keep a limit
		return nil
	}
	p.calls.add(1)
	// The offer that this CPU used last is in its cache, and claiming that where it
	// stands writes nothing that other CPUs write.
	req, _ := p.hints.Get().(*workRequest[In, Out])
	if req == nil || !req.worker.claim(assigned) {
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
