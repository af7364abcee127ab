package contract_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

// A costedJob is a task with a cost and a lane.
type costedJob struct {
	cost int64
	lane tunny.Lane
	run  task
}

// A budgetTrial is a pool with lanes and a budget of 10, and one way into it.
type budgetTrial struct {
	*tunny.PoolOf[costedJob, int]
	way       string
	begin     time.Time
	used      meter
	costCalls atomic.Int64
}

var budgetWays = []string{"Process", "inline", "Submit", "TrySubmit", "Go", "Group", "Map", "Stream", "Stream2"}

func newBudgetTrial(t *testing.T, way string, size int, opts ...tunny.Option) *budgetTrial {
	b := &budgetTrial{way: way, begin: time.Now()}
	if way == "inline" {
		b.way = "Process"
		opts = append(opts, tunny.WithInline())
	}
	cost := func(j costedJob) int64 {
		b.costCalls.Add(1)
		b.Stats() // which would deadlock under the pool's lock
		return j.cost
	}
	laneOf := func(_ context.Context, j costedJob) tunny.Lane { return j.lane }
	opts = append(opts, quiet(), tunny.WithBudget(10, cost), tunny.WithLanes(laneOf))
	b.PoolOf = tunny.NewFuncOf(size, func(ctx context.Context, j costedJob) (int, error) { return j.run(ctx) }, opts...)
	t.Cleanup(b.Close)
	return b
}

func (b *budgetTrial) enter(ctx context.Context, j costedJob) error {
	run, returned := j.run, make(chan error, 1)
	j.run = func(ctx context.Context) (out int, err error) {
		defer func() { returned <- err }()
		return run(ctx)
	}
	return entryPoints[costedJob, int](func() error { return <-returned })[b.way](ctx, b.PoolOf, j)
}

// offer adds a job that takes some seconds. Its result is the second at which it started.
func (b *budgetTrial) offer(ctx context.Context, lane tunny.Lane, cost int64, seconds int) *pending[int] {
	return start(func() (int, error) {
		var started atomic.Int64
		err := b.enter(ctx, costedJob{cost, lane, b.used.around(cost, func(context.Context) (int, error) {
			started.Store(int64(time.Since(b.begin) / time.Second))
			time.Sleep(time.Duration(seconds) * time.Second)
			return 0, nil
		})})
		return int(started.Load()), err
	})
}

func (b *budgetTrial) add(cost int64, seconds int) *pending[int] {
	return b.offer(background, tunny.Lane{}, cost, seconds)
}

func startsOf(t *testing.T, jobs ...*pending[int]) (seconds []int) {
	t.Helper()
	for _, j := range jobs {
		require.NoError(t, j.wait())
		seconds = append(seconds, j.out)
	}
	return seconds
}

func onEachBudget(t *testing.T, size int, test func(*testing.T, *budgetTrial), opts ...tunny.Option) {
	throughEach(t, budgetWays, func(t *testing.T, way string) { test(t, newBudgetTrial(t, way, size, opts...)) })
}

func TestJobsRunTogetherUpToTheBudgetOnEveryKindOfPool(t *testing.T) {
	test := func(t *testing.T, r *route) {
		var used meter
		var calls []*pending[int]
		for range 6 {
			calls = append(calls, r.start(background, used.around(5, sleep(time.Second))))
		}
		assert.Equal(t, 3*time.Second, timeTaken(func() { startsOf(t, calls...) }))
		assert.EqualValues(t, 10, used.peak())
	}
	routes{kinds: typedKinds, size: 4, opts: []tunny.Option{tunny.WithBudget(10, func(task) int64 { return 5 })}}.each(t, test)
	routes{kinds: classicKinds, size: 4, opts: []tunny.Option{tunny.WithBudget(10, func(any) int64 { return 5 })}}.each(t, test)
}

func TestAJobThatCostsMoreThanTheBudgetIsRefused(t *testing.T) {
	onEachBudget(t, 1, func(t *testing.T, b *budgetTrial) {
		require.ErrorIs(t, b.add(11, 1).wait(), tunny.ErrTooLarge)
		require.ErrorIs(t, b.add(math.MaxInt64, 1).wait(), tunny.ErrTooLarge)
		require.NoError(t, b.add(10, 1).wait())
		b.Close()
		assert.Equal(t, tunny.Stats{Succeeded: 1, Rejected: 2}, b.Stats())
	})
}

func TestAnItemThatIsTooLargeFailsInItsPlaceAndTheStreamGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudgetTrial(t, "Stream", 2)
		outs, errs := collect(b.Stream(background, func(yield func(costedJob) bool) {
			_ = yield(costedJob{cost: 1, run: give(1)}) && yield(costedJob{cost: 11}) && yield(costedJob{cost: 1, run: give(3)})
		}))
		require.Equal(t, []int{1, 0, 3}, outs)
		var failed *tunny.JobError
		require.ErrorAs(t, errs[1], &failed)
		assert.ErrorIs(t, failed, tunny.ErrTooLarge)
	})
}

func TestANegativeCostOrWeightPanicsAndLeavesThePoolUsable(t *testing.T) {
	onEachBudget(t, 1, func(t *testing.T, b *budgetTrial) {
		assert.Contains(t, panicText(func() { _ = b.enter(background, costedJob{cost: -1}) }), "cost")
		assert.Contains(t, panicText(func() { _ = b.enter(background, costedJob{lane: tunny.Lane{Weight: -1}}) }), "Weight")
		assert.NoError(t, b.add(10, 1).wait())
	})
}

func TestASenselessBudgetPanicsAndNamesTheArgument(t *testing.T) {
	free := func(string) int64 { return 0 }
	assert.Contains(t, panicText(func() { tunny.WithBudget(0, free) }), "total")
	assert.Contains(t, panicText(func() { tunny.WithBudget(-1, free) }), "total")
	assert.Contains(t, panicText(func() { tunny.WithBudget[string](1, nil) }), "cost")
	assert.Contains(t, panicText(func() { tunny.NewFuncOf(1, runTask, tunny.WithBudget(1, free)) }), "WithBudget")
}

func TestTheCostFunctionRunsOnceForEachJob(t *testing.T) {
	onEachBudget(t, 2, func(t *testing.T, b *budgetTrial) {
		startsOf(t, b.add(6, 1), b.add(6, 1), b.add(1, 1), b.add(10, 1))
		assert.EqualValues(t, 4, b.costCalls.Load())
	})
}

func TestAnAbandonedJobKeepsItsCostUntilItEnds(t *testing.T) {
	onEachBudget(t, 2, func(t *testing.T, b *budgetTrial) {
		b.offer(timeout(t, time.Second), tunny.Lane{}, 6, 5)
		assert.Equal(t, []int{5}, startsOf(t, b.add(6, 1)))
	})
}

func TestAJobOnAWrittenOffWorkerKeepsItsCostUntilItEnds(t *testing.T) {
	onEachBudget(t, 2, func(t *testing.T, b *budgetTrial) {
		b.offer(timeout(t, time.Second), tunny.Lane{}, 6, 5)
		assert.Equal(t, []int{5}, startsOf(t, b.add(6, 1)))
	}, tunny.WithStallTimeout(time.Second))
}

func TestAJobThatWaitsForRoomHoldsNoWorkerAndTheNextPassesIt(t *testing.T) {
	onEachBudget(t, 2, func(t *testing.T, b *budgetTrial) {
		assert.Equal(t, []int{0, 5, 0, 1}, startsOf(t, b.add(5, 5), b.add(8, 1), b.add(2, 1), b.add(2, 1)))
	})
}

func TestJobsThatPassLeaveRoomForTheOneWhoseTurnItIs(t *testing.T) {
	onEachBudget(t, 8, func(t *testing.T, b *budgetTrial) {
		assert.Equal(t, []int{0, 5, 0, 6}, startsOf(t, b.add(5, 5), b.add(8, 1), b.add(2, 100), b.add(1, 100)))
	})
}

func TestNoJobPassesAnotherForRoomInALaneOfLimitOne(t *testing.T) {
	onEachBudget(t, 4, func(t *testing.T, b *budgetTrial) {
		serial := tunny.Lane{Key: "serial", Limit: 1}
		assert.Equal(t, []int{0, 5, 6}, startsOf(t, b.add(5, 5), b.offer(background, serial, 8, 1), b.offer(background, serial, 1, 1)))
	})
}

func TestAHigherPriorityTakesOverTheTurnForRoom(t *testing.T) {
	onEachBudget(t, 4, func(t *testing.T, b *budgetTrial) {
		assert.Equal(t, []int{0, 6, 5}, startsOf(t, b.add(5, 5), b.add(8, 1), b.offer(background, tunny.Lane{Priority: 1}, 8, 1)))
	})
}

func TestAJobThatLeavesWhileItWaitsForRoomGivesUpItsTurn(t *testing.T) {
	onEachBudget(t, 4, func(t *testing.T, b *budgetTrial) {
		if b.way == "Go" {
			b.way = "Submit" // a Go job never leaves
		}
		b.add(5, 5)
		b.offer(timeout(t, 2*time.Second), tunny.Lane{}, 10, 1)
		assert.Equal(t, []int{2}, startsOf(t, b.add(5, 1)))
	})
}

func TestCloseFinishesTheJobsThatWaitForRoom(t *testing.T) {
	onEachBudget(t, 4, func(t *testing.T, b *budgetTrial) {
		jobs := []*pending[int]{b.add(6, 1), b.add(6, 1), b.add(6, 1)}
		assert.Equal(t, 3*time.Second, timeTaken(b.Close))
		assert.Equal(t, []int{0, 1, 2}, startsOf(t, jobs...))
	})
}

func TestWorkersStartOnDemandForTheJobsThatFitTheBudget(t *testing.T) {
	onEachBudget(t, 8, func(t *testing.T, b *budgetTrial) {
		advance(10 * time.Second)
		jobs := []*pending[int]{b.add(10, 5), b.add(6, 1), b.add(1, 1), b.add(1, 1), b.add(1, 1), b.add(1, 1)}
		assert.Equal(t, []int{10, 15, 15, 15, 15, 15}, startsOf(t, jobs...))
	}, tunny.WithIdleTimeout(time.Second, 0))
}

func TestAChildThatCostsNoMoreStandsInForItsParent(t *testing.T) {
	for _, size := range []int{1, 4} {
		onEachBudget(t, size, func(t *testing.T, b *budgetTrial) {
			if b.way == "Go" {
				b.way = "Submit" // nothing waits for a Go job
			}
			parent := func(ctx context.Context) (int, error) { return 0, b.enter(ctx, costedJob{cost: 8, run: give(1)}) }
			assert.NoError(t, b.enter(timeout(t, time.Second), costedJob{cost: 8, run: parent}))
		})
	}
}

func TestAChildThatCostsMoreThanItsParentMustFit(t *testing.T) {
	onEachBudget(t, 2, func(t *testing.T, b *budgetTrial) {
		b.add(5, 5)
		parent := func(ctx context.Context) (int, error) { return 0, b.enter(ctx, costedJob{cost: 6, run: give(1)}) }
		assert.Equal(t, 5*time.Second, timeTaken(func() {
			require.NoError(t, b.enter(timeout(t, time.Minute), costedJob{cost: 2, run: parent}))
		}))
	})
}

func TestAMapOfMixedCostsFillsTheBudgetAndKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudgetTrial(t, "Map", 8)
		var jobs []costedJob
		var want []int
		for i := range 200 {
			cost := int64(i * 7 % 11)
			jobs = append(jobs, costedJob{cost: cost, run: b.used.around(cost, after(time.Second, give(i)))})
			want = append(want, i)
		}
		got, err := b.Map(background, jobs)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.EqualValues(t, 10, b.used.peak())
	})
}

func TestUnderAFloodOfLargeImagesTheBudgetHoldsAndASmallOneIsPrompt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total, small = 256 << 20, 50_000
		p := tunny.NewFuncOf(16, func(ctx context.Context, j costedJob) (int, error) { return j.run(ctx) },
			tunny.WithBudget(total, func(j costedJob) int64 { return j.cost }),
			tunny.WithLanes(func(_ context.Context, j costedJob) tunny.Lane { return j.lane }))
		defer p.Close()
		var used meter
		var answered atomic.Int64
		var clients sync.WaitGroup
		defer clients.Wait()
		r := rand.New(rand.NewPCG(1, 2))
		for i := range 600 {
			size := (20 + r.Int64N(81)) * 1e6 // which always leaves room for a small one
			clients.Go(func() {
				image := costedJob{size, tunny.Lane{Key: "flood"}, used.around(size, sleep(time.Duration(10*size)))}
				if errOf(p.Process(timeout(t, 2*time.Second), image)) == nil {
					answered.Add(1)
				}
			})
			time.Sleep(50 * time.Millisecond)
			if i%10 == 0 {
				image := costedJob{small, tunny.Lane{Key: "quiet"}, used.around(small, sleep(time.Millisecond))}
				assert.LessOrEqual(t, timeTaken(func() { require.NoError(t, errOf(p.Process(background, image))) }), 2*time.Millisecond)
			}
		}
		assert.LessOrEqual(t, used.peak(), int64(total))
		assert.Greater(t, answered.Load(), int64(100), "of about 170 that the budget allows")
	})
}

func TestALaneOfLargeJobsDoesNotHoldBackAnothersThatFitBesideThem(t *testing.T) {
	for _, weight := range []int{1, 3, 100} {
		synctest.Test(t, func(t *testing.T) {
			b := newBudgetTrial(t, "Process", 4)
			var large, small []*pending[int]
			for range 30 {
				large = append(large, b.offer(background, tunny.Lane{Key: "large", Weight: weight}, 8, 1))
			}
			synctest.Wait()
			for range 40 {
				small = append(small, b.offer(background, tunny.Lane{Key: "small"}, 1, 1))
			}
			lastStart := func(jobs []*pending[int]) (last int) {
				for _, job := range jobs {
					require.NoError(t, job.wait())
					last = max(last, job.out)
				}
				return last
			}
			assert.Equal(t, 19, lastStart(small), "two at a time, beside weight %d", weight)
			assert.Equal(t, 29, lastStart(large), "one at a time, at weight %d", weight)
		})
	}
}

func TestEveryJobThatFitsTheBudgetGetsAWorkerWhateverThoseAheadOfItCost(t *testing.T) {
	onEachBudget(t, 8, func(t *testing.T, b *budgetTrial) {
		assert.Equal(t, []int{0, 5, 5, 5}, startsOf(t, b.add(10, 5), b.add(3, 1), b.add(6, 1), b.add(1, 1)))
	})
}

func TestAGroupThatWasPassedOverKeepsToTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFuncOf(1, func(ctx context.Context, j costedJob) (int, error) { return j.run(ctx) },
			tunny.WithBudget(10, func(j costedJob) int64 { return j.cost }))
		overloadOneWorker(loadtest.HasDeadline, func(ctx context.Context, job time.Duration) error {
			f, err := p.Submit(ctx, costedJob{run: sleep(job)})
			if err != nil {
				return err
			}
			return errOf(f.Wait(background))
		})
		var used meter
		require.NoError(t, p.Go(background, costedJob{cost: 5, run: used.around(5, sleep(time.Second))}))
		group := p.Group(timeout(t, overloadPatience))
		for _, cost := range []int64{8, 1} {
			require.NoError(t, group.Go(costedJob{cost: cost, run: used.around(cost, give(1))}))
		}
		time.Sleep(nearlyAllPatience)
		p.SetSize(2)
		_ = group.Wait()
		p.Close()
		assert.LessOrEqual(t, used.peak(), int64(10))
	})
}

func TestAJobThatWaitedForRoomStillKeepsToItsKeysLimit(t *testing.T) {
	onEachBudget(t, 4, func(t *testing.T, b *budgetTrial) {
		usual, urgent := tunny.Lane{Key: "k", Limit: 1}, tunny.Lane{Key: "k", Limit: 1, Priority: 1}
		assert.Equal(t, []int{0, 9, 0}, startsOf(t, b.add(5, 5), b.offer(background, usual, 8, 1), b.offer(background, urgent, 1, 9)))
	})
}
