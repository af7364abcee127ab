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

func TestEachGroupWaitsForItsOwnJobsOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		slow, quick := p.Group(background), p.Group(background)
		begin := time.Now()
		require.NoError(t, slow.Go(sleep(time.Hour)))
		require.NoError(t, quick.Go(sleep(time.Second)))
		require.NoError(t, quick.Wait())
		assert.Equal(t, time.Second, time.Since(begin))
		require.NoError(t, slow.Wait())
		assert.Equal(t, time.Hour, time.Since(begin))
	})
}

func TestAGroupWhoseContextEndsStartsNothingMoreAndWaitsForWhatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueSize := range []int{0, 8} {
			var runs atomic.Int64
			group := newPool(t, 1, tunny.WithQueueSize(queueSize)).Group(timeout(t, time.Second))
			begin := time.Now()
			require.NoError(t, group.Go(sleep(time.Minute)))
			assert.Equal(t, queueSize == 0, group.Go(count(&runs)) != nil)
			assert.Equal(t, context.DeadlineExceeded, group.Wait())
			assert.Equal(t, time.Minute, time.Since(begin))
			assert.Zero(t, runs.Load())
		}
	})
}

func TestACancelledBatchDoesNotWaitForWorkersThatOthersHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		occupy(t, p, 1)
		group := p.Group(timeout(t, time.Second))
		require.NoError(t, group.Go(give(1)))
		assert.Equal(t, 2*time.Second, timeTaken(func() {
			require.Error(t, group.Wait())
			require.Error(t, errOf(p.Map(timeout(t, time.Second), []task{give(1), give(2)})))
		}))
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Busy: 1, Cancelled: 3}, p.Stats())
	})
}

func TestAPanicInAGroupCancelsItsOtherJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := newPool(t, 2, quiet()).Group(background)
		require.NoError(t, group.Go(untilCancelled))
		synctest.Wait()
		require.NoError(t, group.Go(explode))
		assert.ErrorAs(t, group.Wait(), new(*tunny.PanicError))
	})
}

func TestAFailedGroupRefusesJobsWithItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		group := newPool(t, 1).Group(background)
		require.NoError(t, group.Go(fail(errBoom)))
		synctest.Wait()
		require.ErrorIs(t, group.Go(give(1)), errBoom)
		assert.ErrorIs(t, group.Wait(), errBoom)
	})
}

func TestAGroupsJobsMayAddToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		group := newPool(t, 2).Group(background)
		var chain task
		chain = func(context.Context) (int, error) {
			if runs.Add(1) == 100 {
				return 0, nil
			}
			return 0, group.Go(chain)
		}
		require.NoError(t, group.Go(chain))
		require.NoError(t, group.Wait())
		assert.EqualValues(t, 100, runs.Load())
	})
}

func TestAGroupRefusedByCloseStillFinishesWhatWasAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		group := p.Group(background)
		require.NoError(t, group.Go(sleep(time.Second)))
		require.NoError(t, group.Go(sleep(time.Second)))
		startFunc(p.Close)
		assert.Same(t, tunny.ErrPoolNotRunning, group.Go(give(1)))
		assert.Same(t, tunny.ErrPoolNotRunning, group.Wait())
		assert.EqualValues(t, 2, p.Stats().Succeeded)
	})
}

func numbers(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func newIdentityPool(t *testing.T, n int, opts ...tunny.Option) *tunny.PoolOf[int, int] {
	p := tunny.NewFuncOf(n, func(_ context.Context, in int) (int, error) { return in, nil }, opts...)
	t.Cleanup(p.Close)
	return p
}

func TestMapRunsEachItemOnceAndKeepsTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range []int{1, 3, 100} {
			for _, items := range []int{0, 1, 2, 99, 20000} {
				p := newIdentityPool(t, size)
				outs, err := p.Map(background, numbers(items))
				require.NoError(t, err)
				require.Equal(t, numbers(items), outs)
				require.EqualValues(t, items, p.Stats().Succeeded)
				require.Zero(t, p.QueueLength())
			}
		}
	})
}

func TestAnEmptyMapNeedsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outs, err := newPool(t, 0).Map(background, nil)
		require.NoError(t, err)
		assert.Empty(t, outs)
	})
}

func TestMapSpreadsSlowItemsThatSitTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs := append(slices.Repeat([]task{give(1)}, 1000), slices.Repeat([]task{sleep(time.Second)}, 8)...)
		begin := time.Now()
		require.NoError(t, errOf(newPool(t, 8).Map(background, jobs)))
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestMapReturnsNilAndTheFirstFailureWithItsInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFuncOf(1, func(_ context.Context, in int) (int, error) {
			if in >= 3 {
				return 0, errBoom
			}
			return in, nil
		})
		defer p.Close()
		outs, err := p.Map(background, numbers(100))
		assert.Nil(t, outs)
		assert.Equal(t, &tunny.JobError{Input: 3, Err: errBoom}, err)
		stats := p.Stats()
		assert.Equal(t, []uint64{3, 1, 96}, []uint64{stats.Succeeded, stats.Failed, stats.Cancelled})
	})
}

func TestAFailedMapCancelsWhatRunsAndWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begin := time.Now()
		_, err := newPool(t, 2).Map(background, []task{
			func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return sleep(time.Minute)(ctx)
			},
			func(context.Context) (int, error) {
				time.Sleep(time.Second)
				return 0, errBoom
			},
		})
		require.ErrorIs(t, err, errBoom)
		assert.Equal(t, time.Minute+time.Second, time.Since(begin))
	})
}

func TestOtherWorkWaitsAboutOneJobDuringALongMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, enter := range entryPoints[task, int](func() error { return nil }) {
			p := newPool(t, 2)
			long := start(func() ([]int, error) { return p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 100)) })
			time.Sleep(10500 * time.Millisecond)
			begin := time.Now()
			require.NoError(t, enter(background, p, give(1)))
			assert.LessOrEqual(t, time.Since(begin), 1500*time.Millisecond, name)
			require.NoError(t, long.wait())
		}
	})
}

func TestAMapsItemsCountAsQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		start(func() ([]int, error) { return p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 10)) })
		time.Sleep(1500 * time.Millisecond)
		assert.Equal(t, tunny.Stats{Size: 2, Workers: 2, Busy: 2, Queued: 6, Succeeded: 2}, p.Stats())
		assert.EqualValues(t, 8, p.QueueLength())
	})
}

func TestAGroupWaitsForAJobThatIsStillBlockedOnTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, closing := range []bool{false, true} {
			var runs atomic.Int64
			p := newPool(t, 1, tunny.WithQueueSize(0))
			process(background, p, sleep(time.Minute))
			group := p.Group(background)
			start(func() (int, error) { return 0, group.Go(count(&runs)) })
			if closing {
				time.AfterFunc(time.Second, p.Close)
			}
			assert.Equal(t, closing, group.Wait() != nil)
			assert.Equal(t, closing, runs.Load() == 0)
		}
	})
}
