package contract_test

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// crowd is enough to show an outcome. That time stays linear is for the benchmarks.
const crowd = 2000

var hugeSizes = []int{math.MaxInt, 1<<20 + 2}

func TestGrowingByOverAMillionWorkersPanicsAndLeavesThePoolUsable(t *testing.T) {
	routes{kinds: []poolKind{typedKinds[0], classicKinds[0]}, only: []string{"Submit"}}.each(t, func(t *testing.T, r *route) {
		for _, size := range hugeSizes {
			require.ErrorContains(t, panicOf(t, func() { r.SetSize(size) }), "size")
			assert.Equal(t, 1, r.GetSize())
			require.NoError(t, r.run(background, give(1)))
		}
	})
}

func TestStartingWithOverAMillionWorkersPanicsBeforeAnyIsBuilt(t *testing.T) {
	var typed factory
	var classic classicFactory
	for _, size := range hugeSizes {
		for _, opts := range [][]tunny.Option{nil, {tunny.WithIdleTimeout(time.Hour, size)}} {
			assert.ErrorContains(t, panicOf(t, func() { _, _ = tunny.NewOf(size, typed.build, opts...) }), "size")
			assert.ErrorContains(t, panicOf(t, func() { tunny.New(size, classic.build, opts...) }), "size")
		}
	}
	assert.Zero(t, typed.attempts.Load()+classic.built.Load())
}

func TestAPoolThatStartsWorkersOnDemandMayHaveAnySize(t *testing.T) {
	test := func(t *testing.T, r *route) {
		require.NoError(t, r.run(background, give(1)))
		r.SetSize(1)
		r.SetSize(math.MaxInt)
		require.NoError(t, r.run(background, give(1)))
		assert.Equal(t, math.MaxInt, r.GetSize())
	}
	routes{size: math.MaxInt, kinds: []poolKind{typedKinds[1], classicKinds[1]}}.each(t, test)
	routes{size: math.MaxInt, opts: []tunny.Option{tunny.WithIdleTimeout(time.Hour, 1)}}.each(t, test)
}

func TestAHugePoolOfFunctionsGivesBackItsGoroutinesAfterABurst(t *testing.T) {
	rs := routes{size: math.MaxInt, kinds: []poolKind{typedKinds[1], classicKinds[1]}, only: []string{"Process", "classic Process", "Go"}}
	rs.each(t, func(t *testing.T, r *route) {
		before := runtime.NumGoroutine()
		for range 2 {
			var callers sync.WaitGroup
			for range crowd {
				callers.Go(func() { assert.NoError(t, r.run(background, sleep(time.Second))) })
			}
			assert.Equal(t, time.Second, timeTaken(callers.Wait))
			for range 125 { // a trickle of calls must not keep them all in use
				require.NoError(t, r.run(background, sleep(time.Second)))
			}
			synctest.Wait()
			assert.Less(t, runtime.NumGoroutine(), before+100)
		}
	})
}

func TestThousandsOfWaitingBatchesAreCancelledOnTimeAndLeaveNothing(t *testing.T) {
	routes{kinds: typedKinds[1:], only: []string{"Map", "Group"}, opts: []tunny.Option{tunny.WithQueueSize(crowd)}}.each(t, func(t *testing.T, r *route) {
		r.start(background, sleep(time.Minute))
		ctx := timeout(t, time.Second)
		var runs atomic.Int64
		var callers sync.WaitGroup
		for range crowd {
			callers.Go(func() { assert.Equal(t, context.DeadlineExceeded, r.run(ctx, count(&runs))) })
		}
		assert.Equal(t, time.Second, timeTaken(callers.Wait))
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Busy: 1, Cancelled: crowd}, r.Stats())
		r.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestThousandsOfBatchesAtAColdPoolAreEachGivenOneWorker(t *testing.T) {
	for _, way := range []string{"Map", "Group"} {
		inBubble(t, way, func(t *testing.T) {
			f := factory{onBuild: slowHook(time.Second)}
			p := runnerOf(f.pool(t, 2*crowd, tunny.WithIdleTimeout(time.Hour, 0)))
			var callers sync.WaitGroup
			for range crowd {
				callers.Go(func() { assert.NoError(t, p.enter(background, way, sleep(time.Second))) })
			}
			assert.Equal(t, 2*time.Second, timeTaken(callers.Wait))
			assert.EqualValues(t, crowd, f.built.Load())
		})
	}
}
