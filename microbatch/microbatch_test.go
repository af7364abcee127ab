package microbatch_test

import (
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

func TestALoneCallWaitsForNothing(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		c := start(ctx, newRig(t, 1, 64, timesTen), 7)
		assertServed(t, c)
		assert.Zero(t, c.took)
	})
}

func TestAFreeWorkerTakesWhatWaitsInOrderUpToMaxBatch(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 3, slowly(timesTen))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5)
		time.Sleep(2*time.Second - 1)
		assertServed(t, append(calls, start(ctx, r, 6))...)
		assert.Equal(t, [][]int{{1}, {2, 3, 4}, {5, 6}}, r.batches.all())
	})
}

func TestNoCallWaitsBesideAnIdleWorker(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 3, 64, slowly(timesTen))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5)
		assert.Equal(t, [][]int{{1}, {2}, {3}}, r.batches.all())
		assertServed(t, calls...)
		assert.Equal(t, []int{4, 5}, r.batches.all()[3])
	})
}

func TestThePoolCountsEachBatchOnce(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(timesTen))
		assertServed(t, startAll(ctx, r, 1, 2, 3, 4, 5)...)
		synctest.Wait()
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Idle: 1, Succeeded: 3}, r.pool.Stats())
	})
}

func TestAHugeMaxBatchCostsNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, int(^uint(0)>>1), timesTen)
		assertServed(t, r.together(background, 1, 2, 3)...)
	})
}

func TestABadArgumentPanicsByName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 1, timesTen)
		var noContext context.Context
		assert.PanicsWithError(t, "microbatch: pool is nil", func() { microbatch.New[int, int](nil, 1) })
		assert.PanicsWithError(t, "microbatch: maxBatch is under 1", func() { microbatch.New(r.pool, 0) })
		assert.PanicsWithError(t, "microbatch: ctx is a nil context", func() { _, _ = r.Process(noContext, 1) })
		assertServed(t, start(background, r, 1))
	})
}

func TestAJobMayKeepItsInput(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var kept log[[]int]
		r := newRig(t, 1, 2, slowly(func(ctx context.Context, ins []int) ([]int, error) {
			kept.add(ins)
			return timesTen(ctx, ins)
		}))
		assertServed(t, startAll(ctx, r, 1, 2, 3, 4, 5, 6)...)
		assertServed(t, start(ctx, r, 7))
		assert.Equal(t, [][]int{{1}, {2, 3}, {4, 5}, {6}, {7}}, kept.all())
	})
}

func TestAJobMayChangeItsInputAndReturnIt(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(func(_ context.Context, ins []int) ([]int, error) {
			clear(append(ins, 0)[len(ins):]) // spare room, if any, is the job's too
			for i := range ins {
				ins[i] *= 10
			}
			return ins, nil
		}))
		assertServed(t, startAll(ctx, r, 1, 2, 3, 4, 5, 6)...)
	})
}

func TestAWorkerMayReuseTheSlicesItReturns(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		outs, errs := make([]int, 2), make(microbatch.Errors, 2)
		// The observer runs after the job and before the batch's callers are answered.
		scribble := tunny.WithObserver(func(context.Context, tunny.JobInfo) {
			clear(outs)
			clear(errs)
		})
		r := newRig(t, 1, 2, func(_ context.Context, ins []int) ([]int, error) {
			for i, in := range ins {
				if outs[i] = 10 * in; in == 3 {
					errs[i] = errBoom
				}
			}
			return outs, errs
		}, scribble)
		calls := r.together(ctx, 1, 2, 3, 4)
		assertServed(t, calls[0], calls[1], calls[3])
		assertFailed(t, errBoom, calls[2])
	})
}

func TestAJobMayPassItsContextToAnotherPoolOfItsType(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		inner := newRig(t, 1, 1, timesTen)
		assertServed(t, newRig(t, 1, 8, inner.pool.Process).together(ctx, 1, 2, 3)...)
		assertServed(t, newRig(t, 1, 8, inner.pool.Process, tunny.WithJobTimeout(time.Hour)).together(ctx, 4, 5)...)
		assert.Equal(t, [][]int{{1, 2, 3}, {4, 5}}, inner.batches.all())
	})
}

func TestAnIdleBatcherHoldsNoItemOrResult(t *testing.T) {
	type blob [1 << 10]byte
	bubble(t, func(t *testing.T) {
		var seen log[weak.Pointer[blob]]
		var contexts log[context.Context]
		newBlob := func() *blob {
			b := new(blob)
			seen.add(weak.Make(b))
			return b
		}
		pool := tunny.NewFuncOf(1, func(ctx context.Context, ins []*blob) (outs []*blob, _ error) {
			time.Sleep(time.Second)
			contexts.add(ctx)
			for range ins {
				outs = append(outs, newBlob())
			}
			return outs, nil
		})
		defer pool.Close()
		batcher := microbatch.New(pool, 2)
		// These end with a result, while running, and while waiting.
		for _, ctx := range []context.Context{background, t.Context(), within(t, 1500*time.Millisecond), within(t, time.Millisecond), background} {
			go func() { _, _ = batcher.Process(ctx, newBlob()) }()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		runtime.GC()
		require.Len(t, seen.all(), 9)
		assert.Equal(t, -1, slices.IndexFunc(seen.all(), func(p weak.Pointer[blob]) bool { return p.Value() != nil }))
		runtime.KeepAlive(batcher)
		runtime.KeepAlive(contexts.all())
	})
}

func TestMemoryStaysFlatThoughNoBatchsContextIsCancelled(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	eachContext(t, func(t *testing.T, ctx context.Context) {
		pool := tunny.NewFuncOf(1, func(ctx context.Context, ins []int) ([]int, error) {
			ctx.Done()
			return ins, nil
		})
		defer pool.Close()
		batcher := microbatch.New(pool, 8)
		const rounds, batchesEach = 10, 500
		before, after := heap(), int64(0)
		for range rounds {
			for i := range batchesEach {
				_, err := batcher.Process(ctx, i)
				require.NoError(t, err)
			}
			after = heap()
		}
		assert.Less(t, after-before, int64(200*rounds*batchesEach))
	})
}

func TestABatchRunsUnderNoOutsidersProfileLabels(t *testing.T) {
	for _, opt := range []tunny.Option{quiet, tunny.WithInline()} {
		eachContext(t, func(t *testing.T, ctx context.Context) {
			r := newRig(t, 1, 1, slowly(timesTen), opt)
			var labelled []*pending
			pprof.Do(ctx, pprof.Labels("tenant", "a"), func(ctx context.Context) { labelled = r.together(ctx, 1, 2) })
			last := start(ctx, r, 3)
			assertServed(t, labelled...)
			synctest.Wait()

			var profile strings.Builder
			require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			stacks := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(s string) bool { return !strings.Contains(s, "slowly") })
			require.Len(t, stacks, 1)
			assert.NotContains(t, stacks[0], "tenant")
			assertServed(t, last)
		})
	}
}
