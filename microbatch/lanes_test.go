package microbatch_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

// byThousands puts the items under 1,000 in the first lane, and so on.
func byThousands(lanes ...tunny.Lane) tunny.Option {
	return tunny.WithLanes(func(_ context.Context, ins []int) tunny.Lane { return lanes[ins[0]/1000] })
}

func span(first, n int) (ins []int) {
	for i := range n {
		ins = append(ins, first+i)
	}
	return ins
}

func served(calls []*pending) (n int) {
	for _, c := range calls {
		if c.wait() == nil {
			n++
		}
	}
	return n
}

func TestALimitOfOneRunsALanesItemsInOrderOnOneWorker(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 4, 2, slowly(timesTen), byThousands(tunny.Lane{Limit: 1}))
		calls := startAll(ctx, r, span(0, 9)...)
		assertServed(t, calls...)
		assert.Equal(t, span(0, 9), slices.Concat(r.batches.all()...))
		assert.Equal(t, 5*time.Second, calls[8].took)
	})
}

func TestNoBatchMixesLanes(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, timesTen, byThousands(tunny.Lane{Key: "a"}, tunny.Lane{Key: "b"}))
		assertServed(t, r.together(ctx, 1, 1001, 2, 1002)...)
		assert.Equal(t, [][]int{{1, 2}, {1001, 1002}}, r.batches.all())
	})
}

func TestUrgentItemsBehindAFloodGetEveryWorkerThatComesFree(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 4, 8, slowly(timesTen), byThousands(tunny.Lane{}, tunny.Lane{Priority: 1}))
		flood := startAll(ctx, r, span(0, 800)...)
		urgent := startAll(ctx, r, span(1000, 32)...)
		assertServed(t, slices.Concat(flood, urgent)...)
		assert.Equal(t, 2*time.Second, urgent[31].took)
	})
}

func TestLanesShareTheWorkersByWeight(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 2, 2, slowly(timesTen), byThousands(tunny.Lane{Key: "free"}, tunny.Lane{Key: "paying", Weight: 3}))
		ctx := within(t, 100*time.Second+1)
		free, paying := startAll(ctx, r, span(0, 400)...), startAll(ctx, r, span(1000, 400)...)
		assert.InEpsilon(t, 3, float64(served(paying))/float64(served(free)), 0.1)
	})
}

func TestAnItemThatCannotBeCancelledKeepsItsPlaceAmongManyLateLanes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const items, patientEvery = 300, 20
		laneEach := tunny.WithLanes(func(_ context.Context, ins []int) tunny.Lane { return tunny.Lane{Key: fmt.Sprint(ins[0])} })
		r := newRig(t, 1, 8, slowly(timesTen), laneEach)
		var calls []*pending
		for i := range items {
			ctx := background
			if i%patientEvery != 0 {
				ctx = within(t, 10*time.Second+1)
			}
			calls = append(calls, start(ctx, r, i))
			time.Sleep(350 * time.Millisecond)
		}
		assert.Less(t, served(calls), items/2, "it is overloaded")
		order := slices.Concat(r.batches.all()...)
		for i := 0; i < items; i += patientEvery {
			assert.Equal(t, i, slices.Max(order[:slices.Index(order, i)+1]), "no later item went first")
		}
	})
}

func TestTheLaneFunctionIsAskedOnceForEachItemWithItsCallersContext(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var asked log[[]int]
		r := newRig(t, 1, 8, timesTen, tunny.WithLanes(func(got context.Context, ins []int) tunny.Lane {
			assert.Equal(t, ctx, got)
			asked.add(ins)
			return tunny.Lane{}
		}))
		assertServed(t, r.together(ctx, 1, 2)...)
		assert.Equal(t, [][]int{{1}, {2}}, asked.all())
	})
}

func TestAnIdleLaneTakesNoMemory(t *testing.T) {
	r := tunny.NewFuncOf(1, timesTen, tunny.WithLanes(func(_ context.Context, ins []int) tunny.Lane {
		return tunny.Lane{Key: fmt.Sprint(ins[0]), Priority: ins[0]}
	}))
	defer r.Close()
	batcher := microbatch.New(r, 8)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range 10_000 {
		_, err := batcher.Process(background, i)
		assert.NoError(t, err)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	assert.Less(t, after.HeapAlloc, before.HeapAlloc+200_000)
	runtime.KeepAlive(batcher)
}

func TestMaxWaitingRefusesTheExcessOfItems(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 2, 8, slowly(timesTen), tunny.WithMaxWaiting(30))
		calls := startAll(ctx, r, span(0, 2000)...)
		assertServed(t, calls[:256]...)
		assertFailed(t, tunny.ErrOverloaded, calls[256:]...)
	})
}

func TestFloodsGetNeitherAnotherLaneNorAHigherPriorityRefused(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		lanes := byThousands(tunny.Lane{Key: "flood"}, tunny.Lane{Key: "quiet"}, tunny.Lane{Key: "second flood"}, tunny.Lane{Priority: 1})
		r := newRig(t, 1, 4, slowly(timesTen), lanes, tunny.WithMaxWaiting(4))
		flood := startAll(ctx, r, span(0, 100)...)
		quiet := startAll(ctx, r, span(1000, 4)...)
		second := startAll(ctx, r, span(2000, 100)...)
		urgent := startAll(ctx, r, span(3000, 20)...)
		assertServed(t, slices.Concat(quiet, urgent)...)
		assert.Equal(t, 20, served(flood))
		assert.LessOrEqual(t, served(second), 16)
	})
}

func ownValue(in int) int64 { return int64(in) }

func TestMaxCostBoundsABatchAndRefusesAnItemOverIt(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, timesTen)
		r.Batcher = microbatch.New(r.pool, 8, microbatch.WithMaxCost(10, ownValue))
		assertFailed(t, tunny.ErrTooLarge, start(ctx, r, 11))
		assertServed(t, r.together(ctx, 4, 6, 3, 10, 1, 2)...)
		assert.Equal(t, [][]int{{4, 6}, {3}, {10}, {1, 2}}, r.batches.all())
	})
}

func TestABadCostOrABudgetPanicsByName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		pool := newRig(t, 1, 8, timesTen).pool
		budgeted := tunny.NewFuncOf(1, timesTen, tunny.WithBudget(1, func([]int) int64 { return 1 }))
		defer budgeted.Close()
		for complaint, misuse := range map[string]func(){
			"WithBudget":         func() { microbatch.New(budgeted, 8) },
			"limit is under 1":   func() { microbatch.WithMaxCost(0, ownValue) },
			"cost is a nil":      func() { microbatch.WithMaxCost[int](1, nil) },
			"Option is nil":      func() { microbatch.New(pool, 8, nil) },
			"func(string) int64": func() { microbatch.New(pool, 8, microbatch.WithMaxCost(1, func(string) int64 { return 0 })) },
			"cost is negative":   func() { _, _ = microbatch.New(pool, 8, microbatch.WithMaxCost(1, ownValue)).Process(background, -1) },
		} {
			func() {
				defer func() { assert.Contains(t, fmt.Sprint(recover()), complaint) }()
				misuse()
			}()
		}
	})
}

func TestAnItemSentAfterRenewRunsOnANewWorker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var version atomic.Int64
		pool, err := tunny.NewOf(1, func(context.Context) (job, error) {
			built := []int{int(version.Load())}
			return slowly(func(_ context.Context, ins []int) ([]int, error) { return slices.Repeat(built, len(ins)), nil }), nil
		})
		assert.NoError(t, err)
		defer pool.Close()
		batcher := microbatch.New(pool, 8)
		startAll(background, batcher, 1, 2)
		version.Store(1)
		assert.NoError(t, pool.Renew(background))
		out, err := batcher.Process(background, 3)
		assert.NoError(t, err)
		assert.Equal(t, 1, out)
		time.Sleep(time.Minute)
	})
}
