package contract_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// keepers are the routes whose jobs' contexts outlive them.
var keepers = routes{kinds: typedKinds, only: []string{"Process", "inline", "Submit", "TrySubmit"}}

func TestNoPoolEndsTheContextThatAnothersJobKept(t *testing.T) {
	keepers.each(t, func(t *testing.T, r *route) {
		kept := contextOfJob(t.Context(), t, r)
		other := newPool(t, 1)
		process(t.Context(), other, untilCancelled)
		require.Error(t, other.Shutdown(timeout(t, time.Second)))
		other.Close()
		assert.NoError(t, kept.Err())
	})
}

func TestAKeptContextEndsWhenTheClosedPoolsLastJobReturns(t *testing.T) {
	keepers.each(t, func(t *testing.T, r *route) {
		kept := contextOfJob(t.Context(), t, r)
		r.start(background, sleep(time.Second))
		startFunc(r.Close)
		assert.Equal(t, time.Second, timeTaken(func() { <-kept.Done() }))
		assert.ErrorIs(t, context.Cause(kept), tunny.ErrPoolNotRunning)
	})
}

func TestWorkQueuedOnAnotherPoolOutlivesTheClosedPoolOfTheJobThatQueuedIt(t *testing.T) {
	keepers.each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1)
		process(background, other, sleep(time.Second))
		var f *tunny.Future[int]
		require.NoError(t, r.run(t.Context(), doing(func(ctx context.Context) { f = submit(ctx, t, other, obeying(time.Second)) })))
		r.Close()
		assert.NoError(t, errOf(f.Wait(background)))
	})
}

// A foreignContext has a Done channel that the context package does not know.
type foreignContext struct {
	context.Context
	done chan struct{}
}

func (c foreignContext) Done() <-chan struct{} { return c.done }

func TestCloseLeavesNoGoroutineThatWatchesAForeignContext(t *testing.T) {
	// The bubble fails if a goroutine is left in it.
	routes{kinds: typedKinds}.each(t, func(t *testing.T, r *route) {
		for range 100 {
			require.NotNil(t, contextOfJob(foreignContext{background, make(chan struct{})}, t, r))
		}
	})
}

func TestAContextFromOutsideABubbleMayBeCancelledAfterItsPoolClosed(t *testing.T) {
	outside, cancel := context.WithCancel(background)
	_ = outside.Done() // so that the channel belongs to no bubble
	keepers.each(t, func(t *testing.T, r *route) { contextOfJob(outside, t, r) })
	assert.NotPanics(t, assert.PanicTestFunc(cancel))
}

func TestPrintingAJobsContextIsNoRace(t *testing.T) {
	throughEach(t, fanOutWays, func(t *testing.T, way string) {
		prints := doing(func(ctx context.Context) { assert.NotEmpty(t, fmt.Sprintf("%v %+v", ctx, ctx)) })
		asks := doing(func(ctx context.Context) { _ = ctx.Done() })
		assert.NoError(t, runAll(t.Context(), newPool(t, 4), way, slices.Repeat([]task{prints, asks}, 100)))
	})
}

func TestShortLivedPoolsDoNotGrowTheHeapProfile(t *testing.T) {
	bucketsAfter := func(pools int) int {
		for range pools {
			p := tunny.NewFuncOf(1, runTask)
			require.NoError(t, errOf(p.Process(background, give(1))))
			p.Close()
		}
		buckets, _ := runtime.MemProfile(nil, true)
		return buckets
	}
	before := bucketsAfter(100)
	assert.Less(t, bucketsAfter(3000)-before, 300)
}

func TestFuturesThatShareACancelEachWaitForTheirOwnObserverOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const observing = 100 * time.Millisecond
		p := newPool(t, 0, tunny.WithQueueSize(1000), tunny.WithObserver(func(context.Context, tunny.JobInfo) { time.Sleep(observing) }))
		ctx, cancel := context.WithCancel(background)
		var futures []*tunny.Future[int]
		for range 1000 {
			futures = append(futures, submit(ctx, t, p, give(1)))
		}
		cancel()
		assert.LessOrEqual(t, timeTaken(func() {
			for _, f := range futures {
				<-f.Done()
			}
		}), observing)
	})
}

func TestAStreamUsesTheWorkersThatThePoolGainsAfterItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var running meter
		jobs := slices.Repeat([]task{running.around(1, sleep(time.Second))}, 1000)
		stream := start(func() (int, error) { return 0, runAll(background, p, "Stream", jobs) })
		p.SetSize(200)
		require.NoError(t, stream.wait())
		assert.EqualValues(t, 200, running.peak())
	})
}

func TestAnIdlePoolKeepsNoValueOfAContextThatWasDroppedUncancelled(t *testing.T) {
	routes{kinds: typedKinds}.each(t, func(t *testing.T, r *route) {
		value := new(payload)
		pointer := weak.Make(value)
		ctx, cancel := context.WithCancel(withCaller(background, value))
		_ = cancel
		r.start(background, sleep(time.Second))
		require.NoError(t, r.run(ctx, give(1)))
		requireCollected(t, pointer, "the context's value")
	})
}

func TestAJobThatResubmitsItselfDoesNotConsultTheContextsOfAllItsForebears(t *testing.T) {
	throughEach(t, []string{"Go", "Submit"}, func(t *testing.T, way string) {
		const generations = 10_000
		r := runnerOf(newPool(t, 1))
		var calls, runs atomic.Int64
		var job task
		job = doing(func(ctx context.Context) {
			if runs.Add(1) < generations {
				assert.NoError(t, r.queue(countingContext{context.WithoutCancel(ctx), &calls}, way, job))
			}
		})
		require.NoError(t, r.queue(background, way, job))
		synctest.Wait()
		assert.EqualValues(t, generations, runs.Load())
		assert.Less(t, calls.Load(), int64(50*generations))
	})
}

func TestWorkQueuedUnderATimeoutOfItsOwnOutlivesItsJobsPoolThroughWithoutCancel(t *testing.T) {
	keepers.each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1)
		var f *tunny.Future[int]
		require.NoError(t, r.run(t.Context(), doing(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
			t.Cleanup(cancel)
			f = submit(ctx, t, other, obeying(time.Second))
		})))
		r.Close()
		assert.NoError(t, errOf(f.Wait(background)))
	})
}
