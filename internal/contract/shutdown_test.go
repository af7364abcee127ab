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

func TestCloseFinishesRunningWaitingAndQueuedWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		process(background, p, count(&runs))
		require.NoError(t, p.Go(background, count(&runs)))
		batch := start(func() ([]int, error) { return p.Map(background, []task{count(&runs), count(&runs)}) })
		closing := startFunc(p.Close)
		assert.Same(t, tunny.ErrPoolNotRunning, errOf(p.Process(background, count(&runs))))
		assert.False(t, closing.returned())
		g.open()
		require.NoError(t, closing.wait())
		assert.EqualValues(t, 4, runs.Load())
		assert.NoError(t, batch.wait())
	})
}

func TestCallsThatRaceWithCloseRunOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			p := newPool(t, 3)
			var runs, accepted atomic.Int64
			var callers sync.WaitGroup
			for range 10 {
				callers.Go(func() {
					for range 5 {
						if err := errOf(p.Process(background, count(&runs))); err == nil {
							accepted.Add(1)
						} else {
							assert.Same(t, tunny.ErrPoolNotRunning, err)
						}
					}
				})
			}
			runtime.Gosched()
			p.Close()
			ranByClose := runs.Load()
			p.Close()
			callers.Wait()
			require.Equal(t, accepted.Load(), ranByClose)
		}
	})
}

func TestCloseReleasesProducersBlockedOnAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(1))
		occupy(t, p, 1)
		submit(background, t, p, give(1))
		blocked := func() (int, error) { return 0, p.Go(background, give(1)) }
		first, second := start(blocked), start(blocked)
		startFunc(p.Close)
		assert.Same(t, tunny.ErrPoolNotRunning, first.wait())
		assert.Same(t, tunny.ErrPoolNotRunning, second.wait())
	})
}

func TestPoolsMadeAndClosedByTheHundredLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		for range 300 {
			p := tunny.New(2, f.build, tunny.WithMaxAge(time.Hour))
			require.NoError(t, errOf(p.ProcessTimed(give(1), time.Hour)))
			p.Close()
		}
		assert.EqualValues(t, 600, f.terminated.Load())
	})
}

func TestEachOfSeveralClosesWaitsForTheLastJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 8, tunny.WithIdleTimeout(time.Second, 0))
		occupy(t, p, 8).open()
		process(background, p, sleep(time.Minute))
		begin := time.Now()
		var closers sync.WaitGroup
		for range 5 {
			closers.Go(func() {
				time.Sleep(2 * time.Second) // when the idle workers expire
				p.Close()
				assert.Equal(t, time.Minute, time.Since(begin))
			})
		}
		closers.Wait()
	})
}

func TestAClosedPoolHasSizeZeroForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 2)
		p.Close()
		p.SetSize(5)
		synctest.Wait()
		assert.Zero(t, p.GetSize())
		assert.EqualValues(t, 2, f.attempts.Load())
	})
}

func TestAWorkerWhoseConstructorOutlastsCloseIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: func(context.Context, int) error {
			time.Sleep(time.Minute)
			return nil
		}}
		p := f.pool(t, 0)
		p.SetSize(1)
		synctest.Wait()
		p.Close()
		assert.EqualValues(t, 1, f.closed.Load())
	})
}

func TestShutdownInTimeIsClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		call := process(background, p, sleep(time.Second))
		require.NoError(t, p.Shutdown(timeout(t, time.Minute)))
		require.NoError(t, call.wait())
		assert.NoError(t, p.Shutdown(cancelled()), "nothing is left to wait for")
	})
}

func TestShutdownOutOfTimeFailsAllUnfinishedWorkAndDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		p := newPool(t, 2, handler)
		require.NoError(t, p.Go(background, sleep(time.Hour)))
		running := process(background, p, sleep(time.Hour))
		waiting := process(background, p, give(1))
		queued := submit(background, t, p, give(1))
		require.NoError(t, p.Go(background, give(1)))

		begin := time.Now()
		assert.Equal(t, context.DeadlineExceeded, p.Shutdown(timeout(t, time.Second)))
		require.Len(t, errs.all(), 2, "both Go jobs are reported before the program can exit")
		for _, err := range errs.all() {
			assert.Same(t, tunny.ErrPoolNotRunning, bare(err))
		}
		assert.Same(t, tunny.ErrPoolNotRunning, running.wait())
		assert.Same(t, tunny.ErrPoolNotRunning, waiting.wait())
		assert.Same(t, tunny.ErrPoolNotRunning, errOf(queued.Wait(background)))
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestAJobMayCallShutdownWhileCloseWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var fromJob error
		process(background, p, func(context.Context) (int, error) {
			time.Sleep(time.Second)
			fromJob = p.Shutdown(cancelled())
			return 0, nil
		})
		p.Close()
		assert.Same(t, context.Canceled, fromJob)
	})
}

func TestASlowErrorHandlerHoldsUpNeitherShutdownNorAnyCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithErrorHandler(func(error) { time.Sleep(time.Minute) }))
		running := process(background, p, untilCancelled)
		for range 10 {
			require.NoError(t, p.Go(background, give(1)))
		}
		queued := submit(background, t, p, give(1))
		begin := time.Now()
		require.Error(t, p.Shutdown(cancelled()))
		assert.Equal(t, 100*time.Millisecond, time.Since(begin))
		assert.True(t, running.returned())
		assert.True(t, ready(queued.Done()))
		assert.Zero(t, p.Stats().Workers)
	})
}

func TestCloseRetiresNoWorkerWhileAcceptedWorkRemainsAndBuildsNoneThatIsNotNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 3)
		occupy(t, p, 1)
		process(background, p, func(context.Context) (int, error) {
			time.Sleep(time.Second)
			return 0, tunny.ErrWorkerBroken
		})
		startFunc(p.Close)
		time.Sleep(time.Minute)
		assert.EqualValues(t, 1, f.closed.Load())
		assert.EqualValues(t, 3, f.built.Load())
	})
}

func TestAnObserversGoexitStrandsNoDroppedJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, quiet(), tunny.WithObserver(func(context.Context, tunny.JobInfo) { runtime.Goexit() }))
		first, second := submit(background, t, p, give(1)), submit(background, t, p, give(1))
		startFunc(p.Close)
		assert.True(t, ready(first.Done()) && ready(second.Done()))
	})
}

func TestAnIdleWorkerOfAClosingPoolTakesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, idleAfter := range []time.Duration{0, time.Second} {
			p := newPool(t, 2)
			occupy(t, p, 1)
			process(background, p, sleep(idleAfter))
			startFunc(p.Close)
			time.Sleep(time.Minute)
			assert.Same(t, tunny.ErrPoolNotRunning, errOf(p.Process(background, give(1))))
		}
	})
}

func TestShutdownKeepsItsDeadlineAtSizeZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, tunny.WithErrorHandler(func(error) { time.Sleep(time.Minute) }))
		require.NoError(t, p.Go(background, give(1)))
		begin := time.Now()
		require.Error(t, p.Shutdown(timeout(t, time.Second)))
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

// A slowContext takes an hour over the first Err after it is armed.
type slowContext struct {
	context.Context
	armed atomic.Bool
}

func (c *slowContext) Err() error {
	if c.armed.Swap(false) {
		time.Sleep(time.Hour)
	}
	return c.Context.Err()
}

func TestShutdownFailsAJobThatHasAWorkerAndHasYetToStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ctx := newPool(t, 0), &slowContext{Context: background}
		var runs atomic.Int64
		f := submit(ctx, t, p, count(&runs))
		ctx.armed.Store(true) // its worker asks just before it starts the job
		p.SetSize(1)
		require.Equal(t, context.DeadlineExceeded, p.Shutdown(timeout(t, time.Second)))
		assert.Equal(t, tunny.ErrPoolNotRunning, errOf(f.Wait(timeout(t, time.Second))))
		p.Close()
		assert.Zero(t, runs.Load())
	})
}
