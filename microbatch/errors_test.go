package microbatch_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

func returning(outs []int, err error) job {
	return func(context.Context, []int) ([]int, error) { return outs, err }
}

func TestAJobsErrorGoesToEachOfItsCallersUnchanged(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		for _, err := range []error{errBoom, tunny.ErrOverloaded, tunny.ErrPoolNotRunning, context.Canceled} {
			r := newRig(t, 1, 2, func(ctx context.Context, ins []int) ([]int, error) {
				if ins[0] == 3 {
					return []int{30, 40}, err
				}
				return timesTen(ctx, ins)
			})
			calls := r.together(ctx, 1, 2, 3, 4, 5)
			assertFailed(t, err, calls[2], calls[3])
			assert.Zero(t, calls[2].out)
			assertServed(t, calls[0], calls[1], calls[4])
			assert.Len(t, r.batches.all(), 3)
		}
	})
}

// crashOnOne runs two batches, of which the first crashes.
func crashOnOne(ctx context.Context, t *testing.T, crash func(), opts ...tunny.Option) (crashed []*pending) {
	r := newRig(t, 1, 2, func(ctx context.Context, ins []int) ([]int, error) {
		if ins[0] == 1 {
			crash()
		}
		return timesTen(ctx, ins)
	}, opts...)
	calls := r.together(ctx, 1, 2, 3, 4)
	assertServed(t, calls[2:]...)
	return calls[:2]
}

func TestAPanicGoesToItsCallersAndTheBatcherLives(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		var reports log[error]
		for _, c := range crashOnOne(ctx, t, func() { panic("kaboom") }, tunny.WithErrorHandler(reports.add)) {
			var panicked *tunny.PanicError
			require.ErrorAs(t, c.wait(), &panicked)
			assert.Equal(t, "kaboom", panicked.Value)
			assert.Contains(t, string(panicked.Stack), "crashOnOne")
		}
		assert.Len(t, reports.all(), 1)
	})
}

func TestAPanicInTheLaneFunctionGoesToTheCaller(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		r := newRig(t, 1, 2, timesTen, tunny.WithLanes(func(_ context.Context, ins []int) tunny.Lane { return tunny.Lane{Limit: 1 / ins[0]} }))
		var panicked *tunny.PanicError
		assert.ErrorAs(t, start(ctx, r, 0).wait(), &panicked)
		assertServed(t, start(ctx, r, 1))
	})
}

func TestGoexitFailsItsCallersAndTheBatcherLives(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		assertFailed(t, tunny.ErrWorkerClosed, crashOnOne(ctx, t, runtime.Goexit, quiet)...)
	})
}

func TestGoexitInAnInlineJobStrandsNoOtherCaller(t *testing.T) {
	eachContext(t, func(t *testing.T, ctx context.Context) {
		assertFailed(t, tunny.ErrWorkerClosed, crashOnOne(ctx, t, runtime.Goexit, quiet, tunny.WithInline())[1])
	})
}

func TestErrorsFailsItemsOneByOne(t *testing.T) {
	errs := microbatch.Errors{nil, errBoom, nil}
	for _, err := range []error{errs, fmt.Errorf("outer: %w", fmt.Errorf("inner: %w", errs))} {
		bubble(t, func(t *testing.T) {
			calls := newRig(t, 1, 8, returning([]int{10, -1, 30}, err)).together(background, 1, 2, 3)
			assertServed(t, calls[0], calls[2])
			assertFailed(t, errBoom, calls[1])
			assert.Equal(t, -1, calls[1].out)
		})
	}
}

func TestErrorsThatAreAllNilAreASuccess(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, 1, 8, returning([]int{10, 20}, make(microbatch.Errors, 2)))
		assertServed(t, r.together(background, 1, 2)...)
		assert.EqualValues(t, 1, r.pool.Stats().Succeeded)
	})
}

func TestErrorsBesideAFailureOfTheWholeBatchPassesNoItem(t *testing.T) {
	errs := microbatch.Errors{nil, nil}
	for _, err := range []error{errors.Join(errs, errBoom), fmt.Errorf("%w, then commit: %w", errs, errBoom), &tunny.PanicError{Value: errs}} {
		bubble(t, func(t *testing.T) {
			assertFailed(t, err, newRig(t, 1, 8, returning([]int{10, 20}, err)).together(background, 1, 2)...)
		})
	}
}

func TestAnAnswerOfTheWrongLengthIsAnErrorForAll(t *testing.T) {
	for want, j := range map[string]job{
		"0 results for 2 items": returning(nil, nil),
		"1 results for 2 items": returning([]int{20}, nil),
		"3 results for 2 items": returning([]int{0, 10, 20}, nil),
		"0 results for 2 items (1 of 2 items failed, the first with: boom)": returning(nil, microbatch.Errors{nil, errBoom}),
		"1 Errors for 2 items (1 of 1 items failed, the first with: boom)":  returning([]int{10, 20}, microbatch.Errors{errBoom}),
		"3 Errors for 2 items (none of 3 items failed)":                     returning([]int{10, 20}, make(microbatch.Errors, 3)),
	} {
		bubble(t, func(t *testing.T) {
			r := newRig(t, 1, 8, j)
			for _, c := range r.together(background, 1, 2) {
				assert.EqualError(t, c.wait(), "microbatch: the job returned "+want)
				assert.NotErrorIs(t, c.err, errBoom, "that was some other item's error")
				assert.Zero(t, c.out)
			}
			assert.EqualValues(t, 1, r.pool.Stats().Failed)
		})
	}
}

func TestAnItemsErrorCanHaveTheWorkerReplaced(t *testing.T) {
	for _, outs := range [][]int{{10, 0}, nil} {
		bubble(t, func(t *testing.T) {
			var built atomic.Int64
			pool, err := tunny.NewOf(1, func(context.Context) (job, error) {
				built.Add(1)
				return returning(outs[:len(outs)/2], microbatch.Errors{tunny.ErrWorkerBroken}), nil
			})
			require.NoError(t, err)
			defer pool.Close()
			assert.ErrorIs(t, start(background, microbatch.New(pool, 8), 1).wait(), tunny.ErrWorkerBroken)
			synctest.Wait()
			assert.EqualValues(t, 2, built.Load())
		})
	}
}
