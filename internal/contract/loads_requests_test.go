package contract_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

// These loads are of whole requests, which do more than make one call.

type sleeper = tunny.PoolOf[time.Duration, struct{}]

// atEach runs test at each load, on the usual traffic and on other numbers.
func atEach(t *testing.T, loads []float64, test func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64)) {
	for _, load := range loads {
		t.Run(fmt.Sprint(load), func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) { test(t, v, v.traffic(3*time.Second), load) })
		})
		t.Run(fmt.Sprint(load, " on other numbers"), func(t *testing.T) {
			inVariants(t, oneVariant, func(t *testing.T, v loadVariant) {
				tr := v.traffic(80 * time.Second)
				tr.Size, tr.Mean, tr.Patience = 5, 70*time.Millisecond, 2*time.Second
				test(t, v, tr, load)
			})
		})
	}
}

// goodput leaves out the time in which the line first grows, and the pool learns.
func goodput(tr loadtest.Traffic, calls loadtest.Calls) float64 {
	return tr.Goodput(calls, 10*tr.Patience)
}

// then adds work to a request after its call.
func then(serve loadtest.Server, work time.Duration) loadtest.Server {
	return func(ctx context.Context, job time.Duration) error {
		if err := serve(ctx, job); err != nil {
			return err
		}
		return loadtest.Obey(ctx, work)
	}
}

// inSeries splits each request's job evenly among the servers.
func inSeries(servers ...loadtest.Server) loadtest.Server {
	return func(ctx context.Context, job time.Duration) error {
		for _, serve := range servers {
			if err := serve(ctx, job/time.Duration(len(servers))); err != nil {
				return err
			}
		}
		return nil
	}
}

func bySubmitting(p *sleeper) loadtest.Server {
	return func(ctx context.Context, job time.Duration) error {
		future, err := p.Submit(ctx, job)
		if err != nil {
			return err
		}
		return errOf(future.Wait(ctx))
	}
}

const jobsInABatch = 5

// batchWays each run a request's job as a batch of five.
var batchWays = map[string]func(*sleeper) loadtest.Server{
	"Group": func(p *sleeper) loadtest.Server {
		return func(ctx context.Context, job time.Duration) error {
			group := p.Group(ctx)
			for range jobsInABatch {
				_ = group.Go(job / jobsInABatch)
			}
			return group.Wait()
		}
	},
	"Stream": func(p *sleeper) loadtest.Server {
		return func(ctx context.Context, job time.Duration) error {
			for _, err := range p.Stream(ctx, slices.Values(slices.Repeat([]time.Duration{job / jobsInABatch}, jobsInABatch))) {
				if err != nil {
					return err
				}
			}
			return nil
		}
	},
	"Map": func(p *sleeper) loadtest.Server {
		return func(ctx context.Context, job time.Duration) error {
			return errOf(p.Map(ctx, slices.Repeat([]time.Duration{job / jobsInABatch}, jobsInABatch)))
		}
	},
}

func TestLoadAboveCapacityLeavesTimeForTheRestOfTheRequest(t *testing.T) {
	atEach(t, []float64{1.1, 1.5, 3}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		if load < 1.2 { // the line takes long to grow, and until a job is wasted the pool cannot know
			tr.For *= 4
		}
		calls := tr.Steady(load).Offer(then(v.server(t, tr.Size), tr.Patience/5))
		assert.Greater(t, tr.Goodput(calls, tr.For/3), 0.9)
	})
}

func TestLoadAboveCapacityIsAnsweredPromptly(t *testing.T) {
	atEach(t, []float64{1.6, 3}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		answered := tr.Steady(load).Offer(v.server(t, tr.Size)).Where(loadtest.Call.Answered)
		wait := answered.Each(func(c *loadtest.Call) { c.Took -= c.Job }).Took(0.5)
		assert.Less(t, float64(wait)/float64(tr.Patience), map[float64]float64{1.6: 0.5, 3: 0.25}[load])
	})
}

func TestLoadOfTwoCallsInARowIsAnsweredWhole(t *testing.T) {
	atEach(t, []float64{1.4, 2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		serve := v.server(t, tr.Size)
		tr.Mean *= 2
		assert.Greater(t, goodput(tr, tr.Steady(load).Offer(inSeries(serve, serve))), 0.75)
	})
}

func TestLoadThroughTwoOverloadedPoolsIsAnsweredWhole(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		// The second is the smaller, or the first would shield it.
		first, second := v.server(t, tr.Size*5/4), v.server(t, tr.Size)
		calls := tr.Steady(load).Offer(func(ctx context.Context, job time.Duration) error {
			return cmp.Or(first(ctx, tr.Mean), second(ctx, job))
		})
		assert.Greater(t, goodput(tr, calls), 0.7)
	})
}

func TestLoadOfFuturesIsAnsweredAtCapacity(t *testing.T) {
	for _, queueSize := range []int{1024, 16} {
		t.Run(fmt.Sprint("queue of ", queueSize), func(t *testing.T) {
			atEach(t, []float64{1.4, 3}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
				p := sleepingPool(t, tr.Size, append(v.options(), tunny.WithQueueSize(queueSize))...)
				assert.Greater(t, goodput(tr, tr.Steady(load).Offer(bySubmitting(p))), 0.9)
			})
		})
	}
}

func TestLoadOfABatchForEachRequestIsAnsweredWhole(t *testing.T) {
	for way, through := range batchWays {
		t.Run(way, func(t *testing.T) {
			atEach(t, []float64{1.4, 3}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
				tr.Mean *= jobsInABatch
				assert.Greater(t, goodput(tr, tr.Steady(load).Offer(through(sleepingPool(t, tr.Size, v.options()...)))), 0.85)
			})
		})
	}
}

// retrying makes each request again when it fails, with fresh patience, up to so many times.
func retrying(tr loadtest.Traffic, serve loadtest.Server, attempts int) loadtest.Server {
	return func(_ context.Context, job time.Duration) (err error) {
		for range attempts {
			attempt := loadtest.Calls{{Job: job, Patience: tr.Patience, Caller: tr.Caller}}.Offer(serve)[0]
			if err = attempt.Err; err == nil {
				break
			}
		}
		return err
	}
}

func TestLoadOfClientsThatRetryRecoversFromABurst(t *testing.T) {
	for way, through := range map[string]func(*sleeper) loadtest.Server{
		"Submit":  bySubmitting,
		"Process": func(p *sleeper) loadtest.Server { return loadtest.Through(p) },
	} {
		t.Run(way, func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(40 * time.Second)
				tr.Mean, tr.Patience = 50*time.Millisecond, time.Second
				calls := tr.Varying(squareWave(time.Hour, 10*time.Second, 2, 0.7))
				calls = calls.Offer(retrying(tr, through(sleepingPool(t, tr.Size, v.options()...)), 4))
				afterwards := calls.Where(func(c loadtest.Call) bool { return c.At > 25*time.Second })
				assert.Zero(t, afterwards.Failed(), "none needs a second attempt")
			})
		})
	}
}

func TestLoadOfCallersInALoopThatFitRecoversFromASurge(t *testing.T) {
	inVariants(t, everyVariant, func(t *testing.T, v loadVariant) {
		tr := v.traffic(2 * time.Second)
		serve := v.server(t, tr.Size)
		surge := tr
		surge.For, surge.Rand = 500*time.Millisecond, rand.New(rand.NewPCG(*loadsSeed, 1))
		var others sync.WaitGroup
		others.Go(func() { surge.Steady(2).Offer(serve) })
		settled := func(calls loadtest.Calls) loadtest.Calls {
			return calls.Where(func(c loadtest.Call) bool { return c.At > 1200*time.Millisecond })
		}
		calls := settled(tr.Loop(88, serve))
		others.Wait()
		switch v.times {
		case loadtest.Even:
			assert.Zero(t, calls.Failed())
		case loadtest.Exponential: // a few long jobs fit in no order
			assert.LessOrEqual(t, calls.Failed(), settled(tr.Loop(88, strictServer(t, tr.Size))).Failed()+0.005)
		default: // those can keep the policy on until it next tries order of arrival
			assert.Less(t, calls.Failed(), 0.05)
		}
	})
}

func TestLoadOfCallersInALoopThatOnlyJustFitStopsBeingPassedOver(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(12 * time.Second)
		tr.Times, tr.Size, tr.Mean = loadtest.Even, 4, 10*time.Millisecond
		tr.Patience = 200 * time.Millisecond
		serve := v.server(t, tr.Size)
		surge := tr
		surge.For, surge.Rand = time.Second, rand.New(rand.NewPCG(*loadsSeed, 1))
		var others sync.WaitGroup
		others.Go(func() { surge.Steady(2).Offer(serve) })
		calls := tr.Loop(62, serve) // each waits for three quarters of its patience
		others.Wait()
		assert.Zero(t, calls.Where(func(c loadtest.Call) bool { return c.At > 10*time.Second }).Failed())
	})
}

func TestLoadOfARetryStormIsAnsweredAtCapacity(t *testing.T) {
	atEach(t, []float64{1.5}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		calls := tr.Steady(load).Offer(retrying(tr, then(v.server(t, tr.Size), tr.Patience/5), 3))
		assert.Greater(t, goodput(tr, calls.Each(func(c *loadtest.Call) { c.Patience *= 3 })), 0.9)
	})
}

func TestLoadOnAChainOfThreeServicesIsAnsweredWhole(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		// Each holds its own worker while it calls the next, and the last is the smallest.
		serve := v.server(t, tr.Size)
		for _, size := range []int{3 * tr.Size, 6 * tr.Size} {
			next := serve
			p := tunny.NewFuncOf(size, loadtest.Worker(func(ctx context.Context, job time.Duration) error {
				time.Sleep(tr.Mean / 5)
				return next(ctx, job)
			}).Process, v.options()...)
			t.Cleanup(p.Close)
			serve = loadtest.Through(p)
		}
		assert.Greater(t, goodput(tr, tr.Steady(load).Offer(serve)), 0.85)
	})
}

func TestLoadOfSlowClientsIsAnsweredAtCapacity(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		// Each spends up to half its patience on sending its request, and a tenth on reading the answer.
		serve := then(v.server(t, tr.Size), tr.Patience/10)
		calls := tr.Steady(load).Each(func(c *loadtest.Call) { c.Job += time.Duration(tr.Rand.IntN(100)) })
		calls = calls.Offer(func(ctx context.Context, job time.Duration) error {
			time.Sleep(time.Duration(float64(tr.Patience) * float64(job%100) / 200)) // at random, by the last digits
			return serve(ctx, job)
		})
		assert.Greater(t, goodput(tr, calls), 0.85)
	})
}

func TestLoadOfRequestsThatFanOutIsAnsweredWhole(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		serve := v.server(t, tr.Size)
		tr.Mean *= 3
		calls := tr.Steady(load).Offer(func(ctx context.Context, job time.Duration) error {
			errs := make(chan error, 3)
			for range 3 {
				go func() { errs <- serve(ctx, job/3) }()
			}
			return cmp.Or(<-errs, <-errs, <-errs)
		})
		assert.Greater(t, goodput(tr, calls), 0.85)
	})
}

func TestLoadWithSomeCallersWhoLoseInterestIsAnsweredAtCapacity(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		calls := tr.Steady(load).Each(func(c *loadtest.Call) {
			if tr.Rand.IntN(10) == 0 {
				c.Caller, c.Patience = loadtest.HangsUp, time.Duration(tr.Rand.Int64N(int64(tr.Patience)))
			}
		})
		assert.Greater(t, goodput(tr, calls.Offer(then(v.server(t, tr.Size), tr.Patience/5))), 0.85)
	})
}

func TestLoadOfEveryKindOfRequestAtOnceIsAnsweredWhole(t *testing.T) {
	atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
		p := sleepingPool(t, tr.Size, v.options()...)
		ways := []loadtest.Server{loadtest.Through(p), bySubmitting(p), batchWays["Group"](p), batchWays["Stream"](p), batchWays["Map"](p)}
		tr.Mean *= 2
		calls := loadtest.OfferInLanes(tr.Split(load, len(ways)), func(ctx context.Context, i int, job time.Duration) error {
			return then(ways[i], tr.Patience/10)(ctx, job)
		})
		assert.Greater(t, goodput(tr, slices.Concat(calls...)), 0.85)
	})
}

func TestLoadOfAKeyForEachUserIsAnsweredWhole(t *testing.T) {
	for way, through := range map[string]func(*sleeper) loadtest.Server{"Submit": bySubmitting, "Group": batchWays["Group"]} {
		t.Run(way, func(t *testing.T) {
			atEach(t, []float64{2}, func(t *testing.T, v loadVariant, tr loadtest.Traffic, load float64) {
				byUser := tunny.WithLanes(func(ctx context.Context, _ time.Duration) tunny.Lane {
					return tunny.Lane{Key: strconv.Itoa(ctx.Value(callerKey{}).(int))}
				})
				serve := then(through(sleepingPool(t, tr.Size, append(v.options(), byUser)...)), tr.Patience/10)
				tr.Mean *= 2
				calls := loadtest.OfferInLanes(tr.Split(load, 500), func(ctx context.Context, user int, job time.Duration) error {
					return serve(withCaller(ctx, user), job)
				})
				assert.Greater(t, goodput(tr, slices.Concat(calls...)), 0.85)
			})
		})
	}
}
