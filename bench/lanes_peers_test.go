package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/priority"
	pkgz "github.com/go-pkgz/pool"

	"github.com/tunny/tunny"
)

const laneWorkers = 8

// A laneJob sleeps.
type laneJob struct {
	lane  tunny.Lane
	takes time.Duration
}

type laneCall func(context.Context, laneJob) error

// A laneTuning is one setting of a way to share laneWorkers among lanes.
type laneTuning struct {
	name string
	open func() (call laneCall, shut func())
}

type laneContender struct {
	name    string
	tunings []laneTuning
}

func ourLaneTuning(name string, opts ...tunny.Option) laneTuning {
	return laneTuning{name, func() (laneCall, func()) {
		p := tunny.NewFuncOf(laneWorkers, func(_ context.Context, j laneJob) (struct{}, error) {
			time.Sleep(j.takes)
			return struct{}{}, nil
		}, opts...)
		return func(ctx context.Context, j laneJob) error {
			_, err := p.Process(ctx, j)
			return err
		}, p.Close
	}}
}

var (
	ourLanes   = laneContender{ourName, []laneTuning{ourLaneTuning("", tunny.WithLanes(func(_ context.Context, j laneJob) tunny.Lane { return j.lane }))}}
	ourOneLane = laneContender{"ours, no lanes", []laneTuning{ourLaneTuning("")}}
)

// The limits on one lane's jobs that are tried, for lanes and bulkheads alike.
var laneLimits = []int{2, 3, 6, 7, 8}

func ourLimitedLanes() laneContender {
	c := laneContender{name: "ours, with a Limit"}
	for _, limit := range laneLimits {
		c.tunings = append(c.tunings, ourLaneTuning(fmt.Sprintf("%d for each key", limit), tunny.WithLanes(func(_ context.Context, j laneJob) tunny.Lane {
			return tunny.Lane{Key: j.lane.Key, Priority: j.lane.Priority, Limit: limit}
		})))
	}
	return c
}

// failsafeLimiter refuses by priority, and within one by each key's recent use.
// Its limit is pinned to the right one, which it would otherwise have to learn.
func failsafeLimiter(byKey bool) laneContender {
	c := laneContender{name: "failsafe-go limiter"}
	for _, queue := range [][2]float64{{1, 1}, {1, 2}, {2, 3}, {1, 4}, {1, 8}, {4, 16}} {
		for _, interval := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
			name := fmt.Sprintf("queueing %g to %g, calibrated every %v", queue[0], queue[1], interval)
			c.tunings = append(c.tunings, laneTuning{name, func() (laneCall, func()) {
				builder := adaptivelimiter.NewPrioritizerBuilder()
				if byKey {
					builder = builder.WithUsageTracker(priority.NewUsageTracker(time.Second, 100))
				}
				prioritizer := builder.Build()
				limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(laneWorkers, laneWorkers, laneWorkers).
					WithQueueing(queue[0], queue[1]).BuildPrioritized(prioritizer)
				return func(ctx context.Context, j laneJob) error {
					permit, err := limiter.AcquirePermitWithPriority(priority.ContextWithUser(ctx, j.lane.Key), priority.Medium+priority.Priority(j.lane.Priority))
					if err == nil {
						time.Sleep(j.takes)
						permit.Record()
					}
					return err
				}, prioritizer.ScheduleCalibrations(background, interval)
			}})
		}
	}
	return c
}

// failsafeBulkheads puts a bulkhead for each lane in front of one for all.
func failsafeBulkheads() laneContender {
	c := laneContender{name: "failsafe-go bulkheads"}
	for _, perLane := range laneLimits {
		for _, maxWait := range []time.Duration{15 * time.Millisecond, 45 * time.Millisecond} {
			name := fmt.Sprintf("%d for each lane, waiting %v for each bulkhead", perLane, maxWait)
			c.tunings = append(c.tunings, laneTuning{name, func() (laneCall, func()) {
				var byLane sync.Map
				shared := bulkhead.New[struct{}](laneWorkers)
				return func(ctx context.Context, j laneJob) error {
					own, _ := byLane.LoadOrStore(j.lane, bulkhead.New[struct{}](uint(perLane)))
					for _, b := range []bulkhead.Bulkhead[struct{}]{own.(bulkhead.Bulkhead[struct{}]), shared} {
						if err := b.AcquirePermitWithMaxWait(ctx, maxWait); err != nil {
							return err
						}
						defer b.ReleasePermit()
					}
					time.Sleep(j.takes)
					return nil
				}, func() {}
			}})
		}
	}
	return c
}

// pkgzChunks keeps a key's jobs in order by giving them all to one worker.
var pkgzChunks = laneContender{"go-pkgz/pool", []laneTuning{{"no batching, channels that never fill", func() (laneCall, func()) {
	type request struct {
		laneJob
		done chan struct{}
	}
	p := pkgz.New(laneWorkers, pkgz.WorkerFunc[request](func(_ context.Context, r request) error {
		time.Sleep(r.takes)
		close(r.done)
		return nil
	})).WithBatchSize(0).WithWorkerChanSize(1024).WithChunkFn(func(r request) string { return r.lane.Key })
	check(p.Go(background))
	return func(_ context.Context, j laneJob) error {
		r := request{j, make(chan struct{})}
		p.Send(r)
		<-r.done
		return nil
	}, func() { check(p.Close(background)) }
}}}}
