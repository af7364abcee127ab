package contract_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// A pool of functions with no options runs queued jobs and Map items back to
// back. Each of these must still get a word in.

func queueSleepers(t *testing.T, p *taskPool, n int) {
	for range n {
		require.NoError(t, p.Go(background, sleep(time.Second)))
	}
	synctest.Wait()
}

func TestAShrinkGetsInBetweenQueuedJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		queueSleepers(t, p, 100)
		begin := time.Now()
		p.SetSize(1)
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestACallAndAMapGetInBetweenQueuedJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		queueSleepers(t, p, 100)
		assert.NoError(t, errOf(p.Process(timeout(t, 2500*time.Millisecond), give(1))))
		time.Sleep(1500 * time.Millisecond)
		assert.NoError(t, errOf(p.Map(timeout(t, 2500*time.Millisecond), []task{give(1)})))
	})
}

func TestACancelGetsInBetweenTheJobsOfABatchAsSoonAsItIsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for range 50 {
			var runs atomic.Int64
			jobs := func() (context.Context, []task) {
				ctx, cancel := context.WithCancel(background)
				return ctx, []task{sleep(time.Second), func(context.Context) (int, error) {
					cancel()
					return 0, nil
				}, count(&runs)}
			}
			require.Same(t, context.Canceled, errOf(p.Map(jobs())))
			ctx, tasks := jobs()
			group := p.Group(ctx)
			for _, job := range tasks {
				require.NoError(t, group.Go(job))
			}
			require.Same(t, context.Canceled, group.Wait())
			require.Zero(t, runs.Load())
		}
	})
}

func TestASubmittedJobsCancelIsNotLostInAStreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := newPool(t, 1)
		queueSleepers(t, p, 2)
		f := submit(timeout(t, 2500*time.Millisecond), t, p, sleep(time.Hour))
		require.NoError(t, p.Go(background, count(&runs)))
		assert.Equal(t, context.DeadlineExceeded, errOf(f.Wait(timeout(t, time.Minute))))
		assert.True(t, ready(f.Done()))
		p.Close()
		assert.EqualValues(t, 1, runs.Load())
	})
}

// askedContext calls asked whenever it is asked for its Err.
type askedContext struct {
	context.Context
	asked func()
}

func (c askedContext) Err() error {
	c.asked()
	return c.Context.Err()
}

// Were it still taken to be in Ready, its Map could return without that item.
func TestAWorkerIsBusyFromWhenItTakesTheNextItemAfterReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p, busy := f.pool(t, 1), new(log[int])
		ctx := askedContext{background, func() {
			if f.readied.Load() == 2 { // once at the start, and once after the first item
				busy.add(p.Stats().Busy)
			}
		}}
		require.NoError(t, errOf(p.Map(ctx, []task{give(1), give(2)})))
		require.NotEmpty(t, busy.all())
		assert.NotContains(t, busy.all(), 0)
	})
}

// The race detector is what fails this.
func TestAJobOfAStreakMayReturnBeforeTheChildInItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		queueSleepers(t, p, 2)
		f := submit(background, t, p, func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return p.Process(ctx, sleep(time.Minute))
		})
		assert.Equal(t, context.DeadlineExceeded, errOf(f.Wait(background)))
	})
}

func TestAParentThatStopsWaitingRunsBesideOneJobOfAStreakAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		require.NoError(t, errOf(p.Process(background, doing(func(ctx context.Context) {
			var runs atomic.Int64
			for _, err := range p.Stream(ctx, slices.Values(slices.Repeat([]task{after(time.Second, count(&runs))}, 8))) {
				assert.NoError(t, err)
				before := runs.Load()
				p.SetSize(1) // any change has the pool notice that the wait is over
				time.Sleep(time.Minute)
				assert.LessOrEqual(t, runs.Load(), before+1)
			}
		}))))
	})
}

func TestAWorkerRetiredInAJobOfAStreakOrAMapTakesNoOther(t *testing.T) {
	throughEach(t, []string{"Group", "Map"}, func(t *testing.T, way string) {
		p, err := tunny.NewOf(1, func(ctx context.Context) (lifeWorker, error) { return lifeWorker{ctx}, nil })
		require.NoError(t, err)
		defer p.Close()
		retires := after(time.Second, doing(tunny.Retire))
		require.NoError(t, runAll(background, p, way, slices.Repeat([]task{retires}, 8)))
		synctest.Wait()
		assert.EqualValues(t, 8, p.Stats().Replaced)
	})
}
