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
	result, err := p.call(context.Background(), payload, exempt)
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
	return p.call(context.Background(), payload, max(timeout, 0))
}

// ProcessCtx is Process with a context that covers waiting and running. When
// ctx ends it interrupts the job, if that has started, and returns ctx.Err().
// A job that panics gives a [*PanicError].
func (p *Pool) ProcessCtx(ctx context.Context, payload any) (any, error) {
	return p.call(ctx, payload, never)
}

// Process waits for a worker, runs the job and returns its result and its error,
// unchanged. Calls are served in order of arrival.
//
// When ctx ends, Process returns ctx.Err() at once. A job that has not started
// then never does; one that has keeps its worker until it returns. A job that
// panics gives a [*PanicError], and a closed pool gives [ErrPoolNotRunning].
func (p *PoolOf[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	return p.call(ctx, in, never)
}

// exempt is the timeout of the classic Process, which has none of any kind.
const exempt time.Duration = -1

// call is the exchange behind every blocking call: take a workRequest, send the
// job on its jobChan, read the result from its retChan.
func (p *PoolOf[In, Out]) call(ctx context.Context, in In, timeout time.Duration) (out Out, err error) {
	j := &job[In, Out]{in: in, deadline: never, exempt: timeout == exempt}
	j.ctx, j.plain = p.contextOf(ctx)
	p.stamp(j)
	req, err := p.takeRequest(j, timeout)
	if err != nil {
		return out, err
	}
	if p.cfg.inline {
		return p.callInline(req, j)
	}

	retChan := req.retChan // read now: the send gives the request back to its worker
	j.to = retChan
	*req.slot = *j
	req.jobChan <- req.slot

	// Timeouts and Shutdown answer on retChan too, so only a context needs a select.
	var ret reply[Out]
	if j.plain {
		ret = <-retChan
	} else {
		ret = p.receive(j.ctx, req, retChan)
	}
	if req.place != nil {
		p.leaveLine(req.place, j)
	}
	return ret.out, ret.err
}

// receive reads the answer to req, and hastens it with interrupt if ctx ends.
func (p *PoolOf[In, Out]) receive(ctx context.Context, req *workRequest[In, Out], retChan replyChan[Out]) reply[Out] {
	if done := ctx.Done(); done != nil {
		select {
		case ret := <-retChan:
			return ret
		case <-done:
			p.interrupt(req, retChan, ctx.Err())
		}
	}
	return <-retChan
}

// takeRequest admits a blocking call and returns the offer of an idle worker
// or, if there is none, a place in line that stands in for the next.
func (p *PoolOf[In, Out]) takeRequest(j *job[In, Out], timeout time.Duration) (*workRequest[In, Out], error) {
	if err := j.err(); err != nil {
		return nil, p.refuse(j, failure{Cancelled, err})
	}
	switch timeout {
	case never, exempt:
	case 0:
		return nil, p.refuse(j, failure{Cancelled, ErrJobTimedOut})
	default:
		j.deadline = later(p.now(), timeout)
	}
	// An offer stands on reqChan only while the pool is open and no call waits,
	// so to take one is to be accepted, and needs no lock.
	select {
	case req := <-p.reqChan:
		return req, nil
	default:
		return p.joinLine(j)
	}
}
