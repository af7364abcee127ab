package tunny

import "context"

// Lane says where a job waits. See [WithLanes].
type Lane struct {
	// Key names a tenant, an account or the like. Within a priority, keys share
	// worker time equally, and one that was idle has saved up none.
	Key string

	// Priority orders lanes strictly: the highest that waits goes first.
	Priority int

	// Limit, unless it is 0, is the most jobs of the key that may hold workers,
	// abandoned ones included. A job that costs its worker counts until another can be
	// built. With 1, a lane's jobs run in the order accepted, each happening before the
	// next. Give all the jobs of a key the same Limit.
	Limit int
}

// WithLanes puts each job in the lane that laneOf returns. A lane needs no setting
// up, and takes no memory while it has nothing waiting or running. A flood in one
// leaves room for the others under [WithQueueSize] and [WithMaxWaiting]; all lanes
// together then stay within twice those bounds.
//
// laneOf runs once for each job, on the goroutine that offers it. The call panics
// if it gives a negative Limit, and the pool's constructor if In is not its input type.
func WithLanes[In any](laneOf func(context.Context, In) Lane) Option {
	must(laneOf != nil, "WithLanes: laneOf is a nil function")
	return func(c *config) { c.laneOf = laneOf }
}

func (p *PoolOf[In, Out]) findLane(ctx context.Context, in In) Lane {
	lane := p.laneOf(ctx, in)
	must(lane.Limit >= 0, "WithLanes: a Lane's Limit is negative")
	return lane
}

// lendLane returns a copy of lane for a job to keep until it is observed. A Lane
// in every job would slow the pools that have none.
func (p *PoolOf[In, Out]) lendLane(lane Lane) *Lane {
	lent, ok := p.lanes.Get().(*Lane)
	if !ok {
		lent = new(Lane)
	}
	*lent = lane
	return lent
}
