package contract_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

var (
	loadsSeed = flag.Uint64("loads.seed", 1, "the seed of the load tests' traffic")
	loadsAll  = flag.Bool("loads.all", false, "run every variant of every load test")
)

// A loadVariant is one way of running a load.
type loadVariant struct {
	times    loadtest.Times
	caller   loadtest.Caller
	shedding bool
}

// How many of a load's twelve variants run without -loads.all.
const (
	everyVariant = 12
	someVariants = 3
	oneVariant   = 1
)

// inVariants runs test on virtual time, in n variants. Any three in a row have
// every kind of job times and of caller, with and without shedding.
func inVariants(t *testing.T, n int, test func(*testing.T, loadVariant)) {
	if *loadsAll {
		n = everyVariant
	} else if raceDetector {
		n = oneVariant
	}
	first := len(t.Name()) // so that loads differ in the variants that they leave out
	for i := first; i < first+n; i++ {
		v := loadVariant{loadtest.AllTimes[i%3], []loadtest.Caller{loadtest.HasDeadline, loadtest.HangsUp}[i%2], i%4 >= 2}
		t.Run(fmt.Sprintf("%s,%s,shedding=%t", v.times, v.caller, v.shedding), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, v) })
		})
	}
}

func (v loadVariant) traffic(length time.Duration) loadtest.Traffic {
	return loadtest.Usual(v.times, v.caller, length, *loadsSeed)
}

func (v loadVariant) options() []tunny.Option {
	if v.shedding {
		return []tunny.Option{tunny.WithShedding()}
	}
	return nil
}

func sleepingPool(t *testing.T, size int, opts ...tunny.Option) *tunny.PoolOf[time.Duration, struct{}] {
	p := tunny.NewFuncOf(size, loadtest.Worker(loadtest.Sleep).Process, opts...)
	t.Cleanup(p.Close)
	return p
}

func (v loadVariant) server(t *testing.T, size int) loadtest.Server {
	return loadtest.Through(sleepingPool(t, size, v.options()...))
}

// costlyPool has jobs that obey their context, and so cost a worker when their caller leaves.
func (v loadVariant) costlyPool(t *testing.T, size int) *tunny.PoolOf[time.Duration, struct{}] {
	p, err := tunny.NewOf(size, loadtest.Worker(loadtest.Obey).BuiltIn(400*time.Millisecond), v.options()...)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func strictServer(t *testing.T, size int) loadtest.Server {
	return loadtest.Through(sleepingPool(t, size, tunny.WithStrictOrder()))
}

func TestLoadAboveCapacityIsAnsweredAtCapacity(t *testing.T) {
	for _, row := range []struct {
		load     float64
		length   time.Duration
		variants int
	}{{1.5, 3 * time.Second, everyVariant}, {3, 2 * time.Second, someVariants}, {10, 1500 * time.Millisecond, someVariants}} {
		t.Run(fmt.Sprint(row.load), func(t *testing.T) {
			inVariants(t, row.variants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(row.length)
				calls := tr.Steady(row.load).Offer(v.server(t, tr.Size))
				assert.Greater(t, tr.Goodput(calls, 5*tr.Patience), 0.95, "once it has learned")
				assert.Greater(t, tr.Goodput(calls, 0), 0.9, "from the start")
			})
		})
	}
}

func TestLoadAboveCapacityIsAnsweredAtAnySizeAndTimeScale(t *testing.T) {
	for _, row := range []struct {
		size           int
		mean, patience time.Duration
		patiences      int // the length of the run
		variants       int
	}{
		{1, 5 * time.Millisecond, 100 * time.Millisecond, 100, someVariants},
		{1000, 5 * time.Millisecond, 20 * time.Millisecond, 8, oneVariant},
		{8, 5 * time.Millisecond, 20 * time.Millisecond, 50, someVariants},
		{2, 5 * time.Millisecond, time.Second, 10, someVariants},
		{4, 20 * time.Microsecond, time.Millisecond, 15, someVariants},
		{4, time.Second, time.Minute, 15, someVariants},
	} {
		t.Run(fmt.Sprintf("%d workers,%v of %v", row.size, row.mean, row.patience), func(t *testing.T) {
			inVariants(t, row.variants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(row.patience * time.Duration(row.patiences))
				tr.Size, tr.Mean, tr.Patience = row.size, row.mean, row.patience
				if raceDetector {
					tr.Size = min(tr.Size, 50)
				}
				want := 0.95
				if row.patience < 10*row.mean {
					// Only short jobs fit: no order saves a job that outlasts its caller.
					want = map[loadtest.Times]float64{loadtest.Even: 0.95, loadtest.Exponential: 0.7, loadtest.Bimodal: 0.38}[v.times]
				}
				assert.Greater(t, tr.Goodput(tr.Steady(2).Offer(v.server(t, tr.Size)), 4*tr.Patience), want)
			})
		})
	}
}

func TestLoadWithABurstThatFitsLosesNoCall(t *testing.T) {
	for _, row := range []struct {
		name     string
		variants int
		before   func(loadtest.Traffic) loadtest.Calls
	}{
		{"on a new pool", everyVariant, func(loadtest.Traffic) loadtest.Calls { return nil }},
		{"an hour after an overload", someVariants, func(tr loadtest.Traffic) loadtest.Calls { return tr.Steady(3) }},
		{"an hour after a job of 30 s", someVariants, func(tr loadtest.Traffic) loadtest.Calls {
			calls := tr.Burst(5*tr.Size, 0)
			calls[4*tr.Size].At, calls[4*tr.Size].Job = time.Microsecond, 30*time.Second
			return calls
		}},
	} {
		t.Run(row.name, func(t *testing.T) {
			inVariants(t, row.variants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(time.Second)
				serve := v.server(t, tr.Size)
				row.before(tr).Offer(serve)
				time.Sleep(time.Hour)
				tr.For, tr.Patience = 2500*time.Millisecond, time.Second
				assert.Zero(t, tr.WithBurst().Offer(serve).Failed())
			})
		})
	}
}

// Order of arrival already fails some of these, so the pool keeps the wait short, and fails more.
func TestLoadOfCallersInALoopThatDoNotFitFailsAboutAFifthAtMost(t *testing.T) {
	inVariants(t, everyVariant, func(t *testing.T, v loadVariant) {
		tr := v.traffic(3 * time.Second)
		calls := tr.Loop(128, v.server(t, tr.Size))
		limit := 0.2
		if v.shedding { // a caller that is refused early comes back early, and so fails more often
			limit += 0.03
		}
		if v.times != loadtest.Bimodal {
			assert.LessOrEqual(t, calls.Failed(), limit)
			return
		}
		// A wait that leaves the long jobs time for the rest of their requests loses a fifth of these
		// callers, give or take. Strict order fails fewer, but most of the long jobs, after running them.
		assert.LessOrEqual(t, calls.Failed(), limit+0.02)
		assert.Greater(t, tr.Goodput(calls, 0), tr.Goodput(tr.Loop(128, strictServer(t, tr.Size)), 0)+0.15)
	})
}

func TestLoadOfQuickCallsAmongSlowOnesFaresAsInStrictOrder(t *testing.T) {
	inVariants(t, everyVariant, func(t *testing.T, v loadVariant) {
		tr := v.traffic(15 * time.Second)
		calls := tr.QuickAmongSlow()
		got, strict := calls.Offer(v.server(t, tr.Size)), calls.Offer(strictServer(t, tr.Size))
		assert.LessOrEqual(t, got.Where(loadtest.Quick).Failed(), strict.Where(loadtest.Quick).Failed()+0.005)
		assert.LessOrEqual(t, got.Failed(), strict.Failed()+0.005)
	})
}

func TestLoadAboveCapacityStarvesNoCallerThatStays(t *testing.T) {
	for caller, patiences := range map[loadtest.Caller]int{loadtest.Uncancellable: 2, loadtest.Stays: 5} {
		t.Run(string(caller), func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(2 * time.Second)
				calls := tr.OneInTen(caller).Offer(v.server(t, tr.Size))
				stayed := calls.Where(func(c loadtest.Call) bool { return c.Caller == caller })
				assert.Zero(t, stayed.Failed())
				waits := stayed.Each(func(c *loadtest.Call) { c.Took -= c.Job })
				assert.LessOrEqual(t, waits.Took(1), tr.Patience*time.Duration(patiences))
				assert.Greater(t, tr.Goodput(calls, 5*tr.Patience), 0.95)
			})
		})
	}
}

func TestLoadAboveCapacityCutsFewCostlyWorkersShort(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(8 * time.Second)
		p := v.costlyPool(t, tr.Size)
		assert.Greater(t, tr.Goodput(tr.Steady(2).Offer(loadtest.Through(p)), 0), 0.85)
	})
}

func offerMaps(tr loadtest.Traffic, load float64, p *tunny.PoolOf[time.Duration, struct{}]) loadtest.Calls {
	calls, itemsOf := tr.Maps(load)
	return calls.Offer(func(ctx context.Context, sum time.Duration) error { return errOf(p.Map(ctx, itemsOf(sum))) })
}

func TestLoadOfMapsAboveCapacityFinishesThoseThatBegin(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(10 * time.Second)
		tr.Patience = 500 * time.Millisecond
		assert.Greater(t, tr.Goodput(offerMaps(tr, 2, sleepingPool(t, tr.Size, v.options()...)), 0), 0.85)
	})
}

func TestLoadOfMapsAboveCapacityCutsFewCostlyWorkersShort(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(10 * time.Second)
		assert.Greater(t, tr.Goodput(offerMaps(tr, 1.2, v.costlyPool(t, tr.Size)), 0), 0.82)
	})
}

func TestLoadOfMapsAboveCapacitySharesWithALongMap(t *testing.T) {
	for name, ctx := range map[string]func(*testing.T) context.Context{
		"cancellable":   (*testing.T).Context,
		"uncancellable": func(*testing.T) context.Context { return background },
	} {
		t.Run(name, func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(3 * time.Second)
				p := sleepingPool(t, tr.Size, v.options()...)
				const items = 4000 // nearly all that the pool could do meanwhile
				long := start(func() ([]struct{}, error) { return p.Map(ctx(t), slices.Repeat([]time.Duration{tr.Mean}, items)) })
				assert.Greater(t, tr.Goodput(offerMaps(tr, 2, p), 0), 0.7, "it starves no short one")
				assert.Less(t, p.Stats().Queued, items-int(tr.For/tr.Mean)/2, "nor is it starved")
				assert.NoError(t, long.wait())
			})
		})
	}
}

func TestLoadOfLightCallsKeepsUpBesideABacklogOfSlowJobs(t *testing.T) {
	const slow = 100 * time.Millisecond
	for _, size := range []int{1, 4} {
		for _, entry := range []string{"Map", "Go"} {
			t.Run(fmt.Sprint(entry, " on ", size), func(t *testing.T) {
				inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
					tr := v.traffic(5 * time.Second)
					tr.Size, tr.Mean, tr.Patience = 1, time.Millisecond, time.Minute
					p := sleepingPool(t, size, v.options()...)
					r := rand.New(rand.NewPCG(*loadsSeed, 1))
					backlog := make([]time.Duration, 100*size)
					for i := range backlog {
						backlog[i] = v.times.Draw(r, slow)
					}
					var producer sync.WaitGroup
					defer producer.Wait()
					producer.Go(func() {
						if entry == "Map" {
							assert.NoError(t, errOf(p.Map(background, backlog)))
							return
						}
						for _, job := range backlog {
							assert.NoError(t, p.Go(background, job))
						}
					})
					calls := tr.Steady(0.1).Offer(loadtest.Through(p))
					assert.LessOrEqual(t, calls.Took(0.5), 3*slow)
					assert.LessOrEqual(t, calls.Took(1), 3*slices.Max(backlog))
				})
			})
		}
	}
}

func TestLoadIsNotDelayedByRenew(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(4500 * time.Millisecond)
		p, err := tunny.NewOf(tr.Size, loadtest.Worker(loadtest.Sleep).BuiltIn(500*time.Millisecond), v.options()...)
		require.NoError(t, err)
		defer p.Close()
		calls := tr.Steady(0.7)
		without := calls.Offer(loadtest.Through(p))
		renewal := start(func() (struct{}, error) { return struct{}{}, p.Renew(background) })
		with := calls.Offer(loadtest.Through(p))
		require.NoError(t, renewal.wait())
		assert.EqualValues(t, tr.Size, p.Stats().Replaced)
		assert.LessOrEqual(t, with.Took(0.99), without.Took(0.99)*21/20)
	})
}
