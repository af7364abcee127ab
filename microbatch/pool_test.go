package microbatch_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

// occupy gives the pool a job that is not the Batcher's.
func (r *rig) occupy() {
	go func() { _, _ = r.pool.Process(background, []int{0}) }()
	synctest.Wait()
}

func TestOnASharedPoolABatchIsFilledOnlyWhenItHasAWorker(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, slowly(timesTen))
		r.occupy()
		r.occupy()
		leaver, early := start(within(t, 1500*time.Millisecond), r, 1), start(ctx, r, 2)
		time.Sleep(2*time.Second - 1)
		assertServed(t, early, start(ctx, r, 3))
		assertFailed(t, context.DeadlineExceeded, leaver)
		assert.Equal(t, [][]int{{0}, {0}, {2, 3}}, r.batches.all())
	})
}

func TestBatchersOnOnePoolTakeTurns(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(timesTen))
		assertServed(t, slices.Concat(startAll(ctx, r, 1, 2, 3, 4, 5, 6), startAll(ctx, microbatch.New(r.pool, 3), 11, 12, 13, 14))...)
		assert.Equal(t, [][]int{{1}, {2, 3}, {11, 12, 13}, {4, 5}, {14}, {6}}, r.batches.all())
	})
}

func TestGrowingThePoolServesWaitingCallsAtOnce(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(timesTen))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5, 6)
		r.resize(4)
		assert.ElementsMatch(t, [][]int{{1}, {2, 3}, {4, 5}, {6}}, r.batches.all())
		assertServed(t, calls...)
	})
}

func TestShrinkingThePoolMakesBatchesFewerAndLarger(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 3, 2, slowly(timesTen))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5, 6)
		r.resize(1)
		assertServed(t, append(calls, start(ctx, r, 7))...)
		assert.Equal(t, [][]int{{1}, {2}, {3}, {4, 5}, {6, 7}}, r.batches.all())
		assert.Equal(t, 3*time.Second, calls[5].took)
	})
}

func TestCallsGatherWhileAWorkerIsRebuilt(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var batches log[[]int]
		pool, err := tunny.NewOf(1, func(context.Context) (job, error) {
			time.Sleep(time.Second)
			return func(ctx context.Context, ins []int) ([]int, error) {
				batches.add(ins)
				return timesTen(ctx, ins)
			}, nil
		}, tunny.WithMaxJobs(1))
		require.NoError(t, err)
		defer pool.Close()
		batcher := microbatch.New(pool, 8)
		calls := startAll(ctx, batcher, 1, 2)
		time.Sleep(time.Second - 1)
		assertServed(t, append(calls, start(ctx, batcher, 3))...)
		assert.Equal(t, [][]int{{1}, {2, 3}}, batches.all())
	})
}

func TestWhenNoWorkerCanBeBuiltAllWhoWaitGetTheConstructorsError(t *testing.T) {
	for _, failure := range []error{errBoom, microbatch.Errors{errBoom}} {
		eachContext(t, func(t *testing.T, ctx context.Context) {
			var mended atomic.Bool
			pool, err := tunny.NewOf(0, func(context.Context) (job, error) {
				if !mended.Load() {
					return nil, failure
				}
				return timesTen, nil
			}, quiet)
			require.NoError(t, err)
			defer pool.Close()
			batcher := microbatch.New(pool, 2)
			calls := startAll(ctx, batcher, 1, 2, 3, 4, 5)
			pool.SetSize(1)
			for _, c := range calls {
				assert.ErrorIs(t, c.wait(), errBoom)
				assert.Equal(t, calls[0].took, c.took)
			}
			mended.Store(true)
			assertServed(t, start(ctx, batcher, 6))
		})
	}
}

func TestACallThatWaitsWhenThePoolClosesGetsItsResultOrErrPoolNotRunning(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(timesTen))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5, 6)
		r.pool.Close()
		assertServed(t, calls[:3]...)
		assertFailed(t, tunny.ErrPoolNotRunning, append(calls[3:], start(ctx, r, 7))...)
		assert.Equal(t, [][]int{{1}, {2, 3}}, r.batches.all())
	})
}

func TestClosingAPoolOfNoWorkersFailsAllWhoWait(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 0, 2, timesTen)
		calls := startAll(ctx, r, 1, 2, 3)
		r.pool.Close()
		assertFailed(t, tunny.ErrPoolNotRunning, calls...)
	})
}

func TestAShutdownThatRunsOutOfTimeCancelsTheBatchAndFailsAll(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, untilCancelled)
		calls := r.together(ctx, 1, 2, 3, 4, 5)
		assert.Equal(t, context.DeadlineExceeded, r.pool.Shutdown(within(t, time.Second)))
		assertFailed(t, tunny.ErrPoolNotRunning, calls...)
	})
}

func TestAJobTimeoutFailsOnlyTheBatchThatRanTooLong(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, func(ctx context.Context, ins []int) ([]int, error) {
			if ins[0] == 1 {
				time.Sleep(time.Minute / 2)
			}
			return timesTen(ctx, ins)
		}, tunny.WithJobTimeout(time.Second))
		calls := r.together(ctx, 1, 2, 3)
		assertFailed(t, tunny.ErrJobTimedOut, calls[:2]...)
		assert.Equal(t, time.Second, calls[0].took)
		assertServed(t, calls[2], start(ctx, r, 4))
		assert.Equal(t, [][]int{{1, 2}, {3, 4}}, r.batches.all())
	})
}

func TestOnAnInlinePoolACallStillReturnsWhenItsContextEnds(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, slowly(timesTen), tunny.WithInline())
		leaver, others := start(within(t, time.Millisecond), r, 1), startAll(ctx, r, 2, 3)
		assertFailed(t, context.DeadlineExceeded, leaver)
		assert.Equal(t, time.Millisecond, leaver.took)
		assertServed(t, others...)
		assert.Equal(t, [][]int{{1}, {2, 3}}, r.batches.all())
	})
}

func TestMaxWaitingRefusesNoCallWithinItsBoundThatWaitsForItsBatchersOwnBatches(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 2, 2, slowly(timesTen), tunny.WithMaxWaiting(0))
		calls := startAll(ctx, r, 1, 2, 3, 4, 5)
		assertServed(t, calls[:4]...)
		assertFailed(t, tunny.ErrOverloaded, calls[4])
		assert.Equal(t, 2*time.Second, calls[3].took)
		assert.ElementsMatch(t, [][]int{{1}, {2}, {3, 4}}, r.batches.all())
	})
}

func TestUnderMaxWaitingGrowingThePoolServesWaitingCallsAtOnce(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, slowly(timesTen), tunny.WithMaxWaiting(0))
		calls := startAll(ctx, r, 1, 2)
		r.resize(2)
		assertServed(t, calls...)
		assert.Equal(t, time.Second, calls[1].took)
		assert.Zero(t, r.pool.Stats().Rejected)
	})
}

func TestAFullPoolThatIsClosingRefusesACallAsClosed(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 1, slowly(timesTen), tunny.WithMaxWaiting(0))
		running := start(ctx, r, 1)
		go r.pool.Close()
		synctest.Wait()
		assertFailed(t, tunny.ErrPoolNotRunning, start(ctx, r, 2))
		assertServed(t, running)
	})
}

func TestAPoolThatOthersHaveFilledRefusesTheCall(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, slowly(timesTen), tunny.WithMaxWaiting(0))
		r.occupy()
		assertFailed(t, tunny.ErrOverloaded, start(ctx, r, 1))
		time.Sleep(2 * time.Second)
		assertServed(t, start(ctx, r, 2))
		assert.Equal(t, [][]int{{0}, {2}}, r.batches.all())
	})
}

func TestALanesLimitHoldsForBatches(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 4, 2, slowly(timesTen), tunny.WithLanes(func(_ context.Context, ins []int) tunny.Lane {
			return tunny.Lane{Key: fmt.Sprint(ins[0] / 10), Limit: 1}
		}))
		calls := slices.Concat(startAll(ctx, r, 1, 2, 3, 4), startAll(ctx, microbatch.New(r.pool, 2), 11, 12))
		assert.Equal(t, [][]int{{1}, {11}}, r.batches.all())
		assertServed(t, calls...)
		assert.ElementsMatch(t, [][]int{{1}, {11}, {2, 3}, {12}, {4}}, r.batches.all())
	})
}

func TestAJobMayResizeAndCloseItsOwnPool(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var r *rig
		r = newRig(t, 1, 2, func(ctx context.Context, ins []int) ([]int, error) {
			r.pool.SetSize(0)
			r.pool.Close()
			return timesTen(ctx, ins)
		})
		calls := r.together(ctx, 1, 2, 3)
		assertServed(t, calls[:2]...)
		assertFailed(t, tunny.ErrPoolNotRunning, calls[2])
	})
}

// inFront returns a pool that has r for its worker.
func inFront(t *testing.T, r *rig, size int, opts ...tunny.Option) *tunny.PoolOf[int, int] {
	front := tunny.NewFuncOf(size, r.Process, opts...)
	t.Cleanup(front.Close)
	return front
}

// upTo returns 0 to n-1, and the result of each.
func upTo(n int) (ins, outs []int) {
	for i := range n {
		ins, outs = append(ins, i), append(outs, 10*i)
	}
	return ins, outs
}

func TestAPoolInFrontGivesABatcherMapAndMetrics(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 16, slowly(timesTen))
		var observed log[tunny.Outcome]
		front := inFront(t, r, 32, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) { observed.add(info.Outcome) }))
		ins, want := upTo(160)
		outs, err := front.Map(background, ins)
		require.NoError(t, err)
		assert.Equal(t, want, outs)
		assert.LessOrEqual(t, len(r.batches.all()), 11)
		assert.Equal(t, slices.Repeat([]tunny.Outcome{tunny.Succeeded}, 160), observed.all())
	})
}

func TestAPoolInFrontGivesABatcherStream(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 16, slowly(timesTen))
		ins, want := upTo(160)
		var outs []int
		for out, err := range inFront(t, r, 32).Stream(background, slices.Values(ins)) {
			require.NoError(t, err)
			outs = append(outs, out)
		}
		assert.Equal(t, want, outs)
		assert.LessOrEqual(t, len(r.batches.all()), 11)
	})
}

func TestAPoolInFrontGivesABatcherLanes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 4, slowly(timesTen))
		front := inFront(t, r, 4, tunny.WithLanes(func(_ context.Context, in int) tunny.Lane { return tunny.Lane{Priority: in / 100} }))
		ins, _ := upTo(40)
		flood, urgent := startAll(background, front, ins...), start(background, front, 100)
		assertServed(t, append(flood, urgent)...)
		assert.LessOrEqual(t, urgent.took, 3*time.Second)
	})
}
