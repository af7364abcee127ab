package tunny

import (
	"context"
	"fmt"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/intercept"
)

// This file holds the options that take functions of the pool's own types.

// Lane says where a job waits. See [WithLanes].
type Lane struct {
	// Key names a tenant, an account or the like. Within a priority, keys share
	// worker time by their weights, and one that was idle has saved up none.
	Key string

	// Priority orders lanes strictly: the highest that waits goes first.
	Priority int

	// Limit, unless it is 0, is the most jobs of the key that may hold workers,
	// abandoned ones included. A job that costs its worker counts until another can be
	// built. With 1, a lane's jobs run in the order accepted, each happening before the
	// next. Give all the jobs of a key the same Limit.
	Limit int

	// Weight is the key's share of worker time, relative to the other keys that wait
	// at its priority. 0 means 1.
	Weight int
}

// WithLanes puts each job in the lane that laneOf returns. A lane needs no setting
// up, and takes no memory while it has nothing waiting or running. A flood in one
// leaves room for the others under [WithQueueSize] and [WithMaxWaiting]; the lanes
// of each priority together then stay within twice those bounds.
//
// laneOf runs once for each job, on the goroutine that offers it. The call panics if it
// gives a negative Limit or Weight, and the pool's constructor if In is not its input type.
func WithLanes[In any](laneOf func(context.Context, In) Lane) Option {
	must(laneOf != nil, "WithLanes: laneOf is a nil function")
	return func(c *config) { c.laneOf = laneOf }
}

// WithBudget keeps the costs of running jobs, abandoned ones included, from adding up to
// more than total: bytes of memory, say. A job that costs more alone is refused with
// [ErrTooLarge].
//
// The job whose turn it is waits for room, and holds no worker meanwhile. The next in turn
// passes it if that fits. Those that pass hold at most total less its cost, so it is never starved.
// A child that its parent waits for passes whenever it fits.
//
// cost runs once for each job, on the goroutine that offers it. The call panics if it is
// negative, and the pool's constructor if In is not its input type.
func WithBudget[In any](total int64, cost func(In) int64) Option {
	must(total > 0, "WithBudget: total is not positive")
	must(cost != nil, "WithBudget: cost is a nil function")
	return func(c *config) { c.budget, c.costOf = total, cost }
}

// WithDiscard gives discard each successful result that nobody will receive, so
// that it can release what the result holds: one that comes after its caller has
// gone, those of a Map that fails or a Stream that ends early, and all those of
// Go and Group. A [Future] keeps its result, whether or not anyone waits for it.
// Inputs are never discarded, even if they are the results of another stream.
//
// Calls may overlap. The pool's constructor panics if Out is not its result type.
func WithDiscard[Out any](discard func(Out)) Option {
	must(discard != nil, "WithDiscard: discard is a nil function")
	return func(c *config) { c.discardTo = discard }
}

// typedOptions are those functions. Each is nil without its option.
type typedOptions[In, Out any] struct {
	describesJobs bool // describe has something to do
	laneOf        func(context.Context, In) Lane
	costOf        func(In) int64
	discardTo     func(Out)
}

func newTypedOptions[In, Out any](c *config) typedOptions[In, Out] {
	return typedOptions[In, Out]{
		describesJobs: c.laneOf != nil || c.costOf != nil || len(c.observers) > 0,
		laneOf:        typedOption[func(context.Context, In) Lane]("WithLanes", c.laneOf),
		costOf:        typedOption[func(In) int64]("WithBudget", c.costOf),
		discardTo:     typedOption[func(Out)]("WithDiscard", c.discardTo),
	}
}

func typedOption[F any](name string, given any) F {
	f, ok := given.(F)
	if !ok && given != nil {
		panic(fmt.Errorf("tunny: %s was given a %T, but this pool needs a %T", name, given, f))
	}
	return f
}

// describe gives a new job its lane, unless it has one, its cost and its time of arrival.
func (p *typedPool[In, Out]) describe(ctx context.Context, j *job, in In) {
	if p.laneOf != nil && j.entry.Lane == nil {
		j.entry.Lane = new(p.findLane(ctx, in))
	}
	if p.costOf != nil {
		j.entry.Cost = p.findCost(in)
	}
	if len(p.engine.cfg.observers) > 0 {
		j.arrived = p.engine.now()
	}
}

func (p *typedPool[In, Out]) findLane(ctx context.Context, in In) backlog.Lane {
	lane := p.laneOf(ctx, in)
	must(lane.Limit >= 0, "WithLanes: a Lane's Limit is negative")
	must(lane.Weight >= 0, "WithLanes: a Lane's Weight is negative")
	return backlog.Lane(lane)
}

func (p *typedPool[In, Out]) findCost(in In) int64 {
	cost := p.costOf(in)
	must(cost >= 0, "WithBudget: a job's cost is negative")
	return cost
}

// discard hands over a successful result that nobody will receive.
func (p *typedPool[In, Out]) discard(out Out) {
	if p.discardTo != nil {
		p.engine.hooks.run("WithDiscard", func() { p.discardTo(out) })
	}
}

// discardAll is discard for a caller's goroutine.
func (p *typedPool[In, Out]) discardAll(outs []Out) {
	if p.discardTo == nil || len(outs) == 0 {
		return
	}
	p.engine.hooks.poolGoroutines.Run(func() {
		for _, out := range outs {
			p.discard(out)
		}
	})
}

// discardHook returns discard, or nil if that does nothing.
func (p *typedPool[In, Out]) discardHook() func(Out) {
	if p.discardTo == nil {
		return nil
	}
	return p.discard
}

func init() {
	intercept.SettingsOf = func(pool any) intercept.Settings {
		return pool.(interface{ settings() intercept.Settings }).settings()
	}
}

func (p *typedPool[In, Out]) settings() intercept.Settings {
	c := p.engine.cfg
	s := intercept.Settings{MaxWaiting: c.maxWaiting, HasBudget: c.budget > 0, StrictOrder: c.strictOrder, Closing: p.engine.closing}
	if p.laneOf != nil {
		s.LaneOf = p.findLane
	}
	return s
}
