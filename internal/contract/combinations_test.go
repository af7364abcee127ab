package contract_test

import (
	"context"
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

// Each of these needs two features at once to go wrong.

func TestASlowReadyDoesNotPassForAWastedJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(ctx context.Context, _ int) error { return errOf(sleep(29 * time.Millisecond)(ctx)) }}
		p := f.pool(t, 1)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				for range 300 {
					_, _ = p.Process(timeout(t, 100*time.Millisecond), sleep(time.Millisecond))
				}
			})
		}
		callers.Wait()
		assert.LessOrEqual(t, p.Stats().Cancelled, uint64(1))
	})
}

func TestCloseEndsAReadyThatFollowsAStreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		f := factory{onReady: func(ctx context.Context, _ int) error {
			if runs.Load() == 4 {
				<-ctx.Done()
			}
			return ctx.Err()
		}}
		p := f.pool(t, 1)
		g := occupy(t, p, 1)
		for range 4 {
			require.NoError(t, p.Go(background, count(&runs)))
		}
		g.open()
		synctest.Wait()
		assert.NoError(t, p.Shutdown(timeout(t, time.Hour)))
	})
}

func TestAJobsDoneChannelIsClosedWithItsCallersEvenOnceItsContextIsCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(background)
		p := tunny.NewFuncOf(1, func(ctx context.Context, _ int) (<-chan struct{}, error) { return ctx.Done(), nil })
		done, err := p.Process(ctx, 0)
		require.NoError(t, err)
		defer p.Close()
		for range 4 {
			runtime.GC()
		}
		require.False(t, ready(done))
		cancel()
		assert.True(t, ready(done))
	})
}

func TestGrowingWritesOffAWorkerThatStalledPastTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithJobTimeout(time.Second), tunny.WithStallTimeout(time.Second), quiet())
		g := newGate(t)
		for range 2 {
			require.Error(t, errOf(p.Process(background, g.hold)))
		}
		time.Sleep(time.Minute)
		p.SetSize(2)
		assert.NoError(t, p.Shutdown(timeout(t, time.Hour)))
	})
}

func TestRetireEndsAFirstReadyThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := make(chan context.Context, 1)
		f := factory{onReady: func(ctx context.Context, id int) error {
			if id == 1 {
				first <- ctx
				<-ctx.Done()
			}
			return ctx.Err()
		}}
		p := f.pool(t, 1)
		call := process(timeout(t, time.Hour), p, workerID)
		tunny.Retire(<-first)
		require.NoError(t, call.wait())
		assert.Equal(t, 2, call.out)
	})
}

func TestWorkHandedOnThroughAnInnerPoolOutlivesTheOuterBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		inner, last := newPool(t, 1), newPool(t, 1)
		var future *tunny.Future[int]
		handOn := func(ctx context.Context) (_ int, err error) {
			future, err = last.Submit(context.WithValue(ctx, key{}, 1), sleep(time.Second))
			return 0, err
		}
		require.NoError(t, errOf(tunny.NewFuncOf(1, inner.Process, tunny.WithIdleTimeout(time.Millisecond, 0)).Map(background, []task{handOn})))
		assert.NoError(t, errOf(future.Wait(background)))
	})
}

func TestAJobThatEndedInTimeDoesNotLaterSeemToHaveTimedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFuncOf(1, func(ctx context.Context, _ int) (context.Context, error) { return ctx, nil }, tunny.WithJobTimeout(time.Second))
		defer p.Close()
		ctx, err := p.Process(background, 0)
		require.NoError(t, err)
		time.Sleep(time.Minute)
		assert.Same(t, context.Canceled, ctx.Err())
	})
}

func TestAKeyWhoseCallersHangUpCostsNoMoreWorkersThanItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		f := factory{onBuild: func(ctx context.Context, _ int) error { return errOf(sleep(200 * time.Millisecond)(ctx)) }}
		p := f.pool(t, 4, tunny.WithLanes(func(ctx context.Context, _ task) tunny.Lane {
			lane, _ := ctx.Value(key{}).(tunny.Lane)
			return lane
		}))
		for range 1000 {
			rude := context.WithValue(timeout(t, 2*time.Millisecond), key{}, tunny.Lane{Key: "rude", Limit: 1})
			require.Error(t, errOf(p.Process(rude, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			})))
			synctest.Wait()
			require.GreaterOrEqual(t, p.Stats().Idle, 2)
		}
		assert.Greater(t, p.Stats().Replaced, uint64(5))
	})
}
