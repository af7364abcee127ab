package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/jackc/puddle/v2"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/tunny/tunny/internal/loadtest"
)

// A loadGate is one tuning of a limiter. It stands in front of a pool of the given
// size that serves in order of arrival.
type loadGate struct {
	name  string
	guard func(size int, serve loadtest.Server) loadtest.Server
}

type adaptiveBuilder = adaptivelimiter.Builder[struct{}]

func adaptiveGate(name string, tune func(b adaptiveBuilder, size uint)) loadGate {
	return loadGate{"adaptive limiter, " + name, func(size int, serve loadtest.Server) loadtest.Server {
		b := adaptivelimiter.NewBuilder[struct{}]()
		tune(b, uint(size))
		l := b.Build()
		return func(ctx context.Context, job time.Duration) error {
			permit, err := l.AcquirePermit(ctx)
			if err != nil {
				return err
			}
			if err = serve(ctx, job); err != nil {
				permit.Drop()
			} else {
				permit.Record()
			}
			return err
		}
	}}
}

func pinnedAdaptiveGate(from, to float64) loadGate {
	return adaptiveGate(fmt.Sprintf("pinned to the pool's size, queueing %g to %g times that", from, to), func(b adaptiveBuilder, size uint) {
		b.WithLimits(size, size, size).WithQueueing(from, to)
	})
}

func bulkheadGate(maxWait time.Duration) loadGate {
	return loadGate{fmt.Sprint("bulkhead, waiting ", maxWait), func(size int, serve loadtest.Server) loadtest.Server {
		b := bulkhead.New[struct{}](uint(size))
		return func(ctx context.Context, job time.Duration) error {
			if err := b.AcquirePermitWithMaxWait(ctx, maxWait); err != nil {
				return err
			}
			defer b.ReleasePermit()
			return serve(ctx, job)
		}
	}}
}

var failsafeGates = []loadGate{
	adaptiveGate("queueing 2 to 3 times its limit", func(b adaptiveBuilder, _ uint) { b.WithQueueing(2, 3) }),
	adaptiveGate("the same with windows of 100 ms", func(b adaptiveBuilder, _ uint) {
		b.WithQueueing(2, 3).WithRecentWindow(100*time.Millisecond, time.Second, 50)
	}),
	pinnedAdaptiveGate(1, 2),
	pinnedAdaptiveGate(8, 12),
	pinnedAdaptiveGate(15, 20),
	bulkheadGate(10 * time.Millisecond),
	bulkheadGate(70 * time.Millisecond),
	bulkheadGate(time.Minute),
}

var errLimited = errors.New("refused by the limiter")

// limitsGate lets no call wait if backlog is 0.
func limitsGate(name string, newLimit func(size int) core.Limit, order limiter.QueueOrdering, backlog int) loadGate {
	if backlog > 0 {
		name = fmt.Sprintf("%s, %s queue of %d", name, order, backlog)
	}
	return loadGate{name, func(size int, serve loadtest.Server) loadtest.Server {
		const window, shortestJob, samples = int64(100 * time.Millisecond), int64(100 * time.Microsecond), 50
		var l core.Limiter = must(limiter.NewDefaultLimiterWithFactory(newLimit(size), window, window, shortestJob, samples,
			strategy.NewPreciseStrategyFactory(), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance))
		if backlog > 0 {
			l = limiter.NewQueueBlockingLimiterFromConfig(l, limiter.QueueLimiterConfig{
				Ordering: order, MaxBacklogSize: backlog, MaxBacklogTimeout: time.Minute, BacklogEvictDoneCtx: true,
			})
		}
		return func(ctx context.Context, job time.Duration) error {
			permit, ok := l.Acquire(ctx)
			if !ok {
				return errLimited
			}
			err := serve(ctx, job)
			if err != nil {
				permit.OnDropped()
			} else {
				permit.OnSuccess()
			}
			return err
		}
	}}
}

func fixedLimit(size int) core.Limit { return limit.NewFixedLimit("", size, nil) }
func vegasLimit(int) core.Limit      { return limit.NewDefaultVegasLimit("", nil, nil) }
func aimdLimit(int) core.Limit       { return limit.NewDefaultAIMDLimit("", nil) }
func gradientLimit(int) core.Limit   { return limit.NewDefaultGradient2Limit("", nil, nil) }

var limitsGates = []loadGate{
	limitsGate("the pool's size", fixedLimit, limiter.OrderingLIFO, 10_000),
	limitsGate("the pool's size", fixedLimit, limiter.OrderingFIFO, 100),
	limitsGate("the pool's size", fixedLimit, limiter.OrderingFIFO, 10_000),
	limitsGate("Vegas", vegasLimit, "", 0),
	limitsGate("Vegas", vegasLimit, limiter.OrderingLIFO, 10_000),
	limitsGate("AIMD", aimdLimit, "", 0),
	limitsGate("AIMD", aimdLimit, limiter.OrderingLIFO, 10_000),
	limitsGate("Gradient2", gradientLimit, limiter.OrderingLIFO, 10_000),
}

// openPuddle returns a pool whose workers have all been built.
func openPuddle(size int, build func(context.Context) (loadtest.Worker, error)) (loadtest.Server, *puddle.Pool[loadtest.Worker]) {
	p := must(puddle.NewPool(&puddle.Config[loadtest.Worker]{Constructor: build, Destructor: func(loadtest.Worker) {}, MaxSize: int32(size)}))
	for range size {
		check(p.CreateResource(background))
	}
	return func(ctx context.Context, job time.Duration) error {
		worker, err := p.Acquire(ctx)
		if err != nil {
			return err
		}
		defer worker.Release()
		return worker.Value()(ctx, job)
	}, p
}
