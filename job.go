package tunny

import (
	"context"
	"time"
)

// job is one input on its way through the pool.
type job[In, Out any] struct {
	terms[In, Out]
	in In
}

// terms is all of a job but its input, which may be costly to copy.
type terms[In, Out any] struct {
	ctx      context.Context
	owner    owner[In, Out]  // nil if whoever runs or refuses the job is its caller
	scope    *scope[In, Out] // the jobs that are cancelled with it; nil for a call
	lane     *Lane           // only if there are lanes and observers
	arrived  time.Duration   // only if observed
	deadline time.Duration   // of ProcessTimed, or never
	item     int             // its index in its part of a Map
	context  contextKind
	call     bool // a blocking one
	inline   bool
	plain    bool // a call that was sent on jobChan, with no observer or job timeout
	lentLane bool // see lendLane
	awaited  bool // its owner may come straight back with another job
	exempt   bool // from WithMaxWaiting and WithJobTimeout
	step     step // anything but runJob means that this is no job, only the next step for a parked worker
}

// contextKind says what a job's ctx is, so that most need not ask it anything.
type contextKind uint8

const (
	noContext       contextKind = iota // the pool's own: no values, and only Shutdown ends it
	detachedContext                    // the same, with a caller's values
	callersContext                     // the job runs under one that Shutdown ends too
	batchContext                       // ends with its batch
)

// setContext gives the job its caller's context.
func (j *terms[In, Out]) setContext(ctx context.Context, p *PoolOf[In, Out]) {
	if ctx == context.Background() || ctx == context.TODO() {
		j.ctx, j.context = p.contexts.Root(), noContext
		return
	}
	mustHaveContext(ctx)
	j.ctx, j.context = ctx, callersContext
}

func (j *terms[In, Out]) err() error {
	if j.context < callersContext {
		return nil
	}
	return j.ctx.Err()
}

// labels returns the context with the job's pprof labels, without a search if it has none.
func (j *terms[In, Out]) labels() context.Context {
	if j.context == noContext {
		return context.Background()
	}
	return j.ctx
}

func (j *terms[In, Out]) done() <-chan struct{} {
	if j.context < callersContext {
		return nil
	}
	return j.ctx.Done()
}

// contextFor returns the context that a job with no timeout runs under.
func (p *PoolOf[In, Out]) contextFor(j *terms[In, Out]) context.Context {
	if j.context == callersContext && !p.recipe.classic {
		return p.contexts.Linked(j.ctx)
	}
	return j.ctx
}

// classify finds a new job's lane, and notes what observers will ask about it.
func (p *PoolOf[In, Out]) classify(ctx context.Context, j *terms[In, Out], in *In) (lane Lane) {
	if p.laneOf != nil {
		lane = p.findLane(ctx, *in)
	}
	if p.cfg.observed() {
		j.arrived = p.now()
		if p.laneOf != nil {
			j.lane, j.lentLane = p.lendLane(lane), true
		}
	}
	return lane
}

// patience returns what the backlog needs to know about a caller that is about
// to wait. It reads the clock only for one that can leave.
func (p *PoolOf[In, Out]) patience(ctx context.Context, done <-chan struct{}, timeout time.Duration) (cancellable bool, arrived, deadline time.Duration) {
	if done == nil && timeout == never || p.cfg.strictOrder {
		return false, 0, never
	}
	if d, ok := ctx.Deadline(); ok {
		timeout = d.Sub(p.epoch)
	}
	return true, p.now(), timeout
}
