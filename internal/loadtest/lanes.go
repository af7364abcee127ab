package loadtest

import (
	"context"
	"sync"
	"time"
)

// OfferInLanes offers several schedules at once, and tells serve which one each call is from.
func OfferInLanes(lanes []Calls, serve func(ctx context.Context, lane int, job time.Duration) error) []Calls {
	outcomes := make([]Calls, len(lanes))
	var all sync.WaitGroup
	for i, calls := range lanes {
		all.Go(func() {
			outcomes[i] = calls.Offer(func(ctx context.Context, job time.Duration) error { return serve(ctx, i, job) })
		})
	}
	all.Wait()
	return outcomes
}

// Split returns n steady schedules that come to load between them.
func (t Traffic) Split(load float64, n int) []Calls {
	lanes := make([]Calls, n)
	for _, c := range t.Steady(load) {
		i := t.Rand.IntN(n)
		lanes[i] = append(lanes[i], c)
	}
	return lanes
}
