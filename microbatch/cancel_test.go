package microbatch_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

func TestACallWhoseContextHasEndedNeverRuns(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 8, timesTen)
		assertFailed(t, context.DeadlineExceeded, start(within(t, 0), r, 1))
		assert.Empty(t, r.batches.all())
	})
}

func TestAnItemWhoseCallerHasGoneIsLeftOut(t *testing.T) {
	for name, gone := range map[string]int{"first": 0, "middle": 1, "last": 2} {
		t.Run(name, func(t *testing.T) {
			eachContext(t, func(t *testing.T, ctx context.Context) {
				r := newRig(t, 1, 2, slowly(timesTen))
				start(ctx, r, 9)
				var stayed []*pending
				var leaver *pending
				for i := range 3 {
					if i == gone {
						leaver = start(within(t, time.Second-1), r, i)
					} else {
						stayed = append(stayed, start(ctx, r, i))
					}
				}
				assertFailed(t, context.DeadlineExceeded, leaver)
				assert.Equal(t, time.Second-1, leaver.took)
				assertServed(t, stayed...)
				assert.Equal(t, [][]int{{9}, {stayed[0].in, stayed[1].in}}, r.batches.all())
			})
		})
	}
}

func TestAnItemIsLeftOutThoughItsCallerHasYetToWake(t *testing.T) {
	bubble(t, func(t *testing.T) {
		for range 100 {
			ctx, cancel := context.WithCancel(background)
			r := newRig(t, 1, 1, slowly(func(ctx context.Context, ins []int) ([]int, error) {
				cancel()
				return timesTen(ctx, ins)
			}))
			first, leaver, last := start(background, r, 1), start(ctx, r, 2), start(background, r, 3)
			assertServed(t, first, last)
			assertFailed(t, context.Canceled, leaver)
			require.Equal(t, [][]int{{1}, {3}}, r.batches.all())
		}
	})
}

func TestWhenAllWhoWaitHaveGoneNothingIsLeftInThePool(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 0, 2, timesTen)
		assertFailed(t, context.DeadlineExceeded, startAll(within(t, time.Second), r, 1, 2, 3)...)
		synctest.Wait()
		assert.Zero(t, r.pool.QueueLength())
		r.resize(1)
		assertServed(t, start(background, r, 4))
		assert.Equal(t, [][]int{{4}}, r.batches.all())
	})
}

func TestTheFirstCallersCancelFailsNobodyElse(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 0, 8, slowly(func(ctx context.Context, ins []int) ([]int, error) {
			outs, _ := timesTen(ctx, ins)
			return outs, ctx.Err()
		}))
		first, others := start(within(t, time.Millisecond), r, 1), startAll(ctx, r, 2, 3)
		r.resize(1)
		assertFailed(t, context.DeadlineExceeded, first)
		assert.Equal(t, time.Millisecond, first.took)
		assertServed(t, others...)
		assert.Equal(t, [][]int{{1, 2, 3}}, r.batches.all())
	})
}

func TestABatchsContextEndsWhenItsLastCallerHasGone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		begin, ended := time.Now(), make(chan time.Duration, 1)
		r := newRig(t, 0, 3, func(ctx context.Context, ins []int) ([]int, error) {
			if ins[0] == 4 {
				return timesTen(ctx, ins)
			}
			defer func() { ended <- time.Since(begin) }()
			return untilCancelled(ctx, ins)
		})
		leavers := []*pending{start(within(t, 2*time.Second), r, 1), start(within(t, 3*time.Second), r, 2), start(within(t, time.Second), r, 3)}
		next := start(background, r, 4)
		r.resize(1)
		assertFailed(t, context.DeadlineExceeded, leavers...)
		assert.Equal(t, 3*time.Second, <-ended)
		assertServed(t, next)
	})
}

func TestABatchsContextHasNothingOfItsCallers(t *testing.T) {
	type key struct{}
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 8, func(ctx context.Context, ins []int) ([]int, error) {
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			assert.Nil(t, ctx.Value(key{}))
			return timesTen(ctx, ins)
		})
		assertServed(t, start(context.WithValue(ctx, key{}, 1), r, 1), start(within(t, time.Hour), r, 2))
	})
}

func TestAResultThatDependsOnTheBatchsContextStaysUsable(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var batchCtx context.Context
		r := newRig(t, 1, 8, func(ctx context.Context, ins []int) ([]int, error) {
			batchCtx, _ = ctx, ctx.Done()
			return timesTen(ctx, ins)
		})
		assertServed(t, r.together(ctx, 1, 2)...)
		time.Sleep(time.Hour)
		assert.NoError(t, batchCtx.Err())
	})
}

func TestAWorkerIsReplacedOnlyIfItsBatchLostAllItsCallers(t *testing.T) {
	bubble(t, func(t *testing.T) {
		pool, err := tunny.NewOf(0, func(context.Context) (job, error) { return obediently(time.Minute, timesTen), nil })
		require.NoError(t, err)
		defer pool.Close()
		batcher := microbatch.New(pool, 2)
		leaver, stayer := start(within(t, time.Second), batcher, 1), start(t.Context(), batcher, 2)
		leavers := startAll(within(t, time.Minute+time.Second), batcher, 3, 4)
		pool.SetSize(1)
		assertServed(t, stayer)
		synctest.Wait()
		assert.Zero(t, pool.Stats().Replaced)

		assertFailed(t, context.DeadlineExceeded, append(leavers, leaver)...)
		assertServed(t, start(background, batcher, 5))
		assert.EqualValues(t, 1, pool.Stats().Replaced)
	})
}

// slowError holds the pool, which asks whether it is ErrWorkerBroken, just after the job has returned.
type slowError struct{ error }

func (slowError) Is(error) bool {
	time.Sleep(time.Second / 2)
	return false
}

func TestEachSuccessfulResultIsReceivedOrDiscardedOnce(t *testing.T) {
	failTwo := returning([]int{10, 20, 30}, microbatch.Errors{nil, errBoom, nil})
	failTwoSlowly := returning([]int{10, 20, 30}, microbatch.Errors{nil, slowError{errBoom}, nil})
	const brief, long = time.Millisecond, time.Hour
	for name, c := range map[string]struct {
		job        job
		patience   [3]time.Duration
		jobTimeout time.Duration
		succeeded  []int
	}{
		"all stay":                 {timesTen, [3]time.Duration{long, long, long}, long, []int{10, 20, 30}},
		"some leave":               {timesTen, [3]time.Duration{brief, long, brief}, long, []int{10, 20, 30}},
		"all leave":                {timesTen, [3]time.Duration{brief, brief, brief}, long, []int{10, 20, 30}},
		"timed out":                {timesTen, [3]time.Duration{long, long, long}, brief, []int{10, 20, 30}},
		"one fails and some leave": {failTwo, [3]time.Duration{brief, brief, long}, long, []int{10, 30}},
		"one fails and all leave":  {failTwo, [3]time.Duration{brief, brief, brief}, long, []int{10, 30}},
		"one fails, timed out":     {failTwo, [3]time.Duration{long, long, long}, brief, []int{10, 30}},
		"timed out as it returns":  {failTwoSlowly, [3]time.Duration{long, long, long}, time.Second + brief, []int{10, 30}},
		"all fail":                 {returning([]int{10, 20, 30}, errBoom), [3]time.Duration{brief, long, long}, long, nil},
		"too few results":          {returning([]int{10, 20}, nil), [3]time.Duration{long, long, long}, long, []int{10, 20}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var discarded log[[]int]
				r := newRig(t, 0, 8, slowly(c.job), tunny.WithDiscard(discarded.add), tunny.WithJobTimeout(c.jobTimeout))
				var calls []*pending
				for i, patience := range c.patience {
					calls = append(calls, start(within(t, patience), r, i+1))
				}
				r.resize(1)
				time.Sleep(2 * time.Second)
				ends := slices.Concat(discarded.all()...)
				for _, call := range calls {
					if call.wait() == nil {
						ends = append(ends, call.out)
					}
				}
				assert.ElementsMatch(t, c.succeeded, ends)
			})
		})
	}
}
