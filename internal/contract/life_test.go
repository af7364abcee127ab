package contract_test

import (
	"context"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// failFrom is a hook that fails for the workers numbered first to last.
func failFrom(first, last int) func(context.Context, int) error {
	return func(_ context.Context, id int) error {
		if first <= id && id <= last {
			return errBoom
		}
		return nil
	}
}

func breakWorker(t *testing.T, p *taskPool) {
	t.Helper()
	require.ErrorIs(t, errOf(p.Process(background, fail(tunny.ErrWorkerBroken))), tunny.ErrWorkerBroken)
	synctest.Wait()
}

func TestTypedConstructorsRunSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: takeASecond}
		begin := time.Now()
		f.pool(t, 10)
		assert.Equal(t, time.Second, time.Since(begin))
		assert.Equal(t, 10, f.live())
	})
}

// goroutineWorker notes the goroutine of each call. Its Close returns nothing.
type goroutineWorker struct{ seen *log[string] }

func (w goroutineWorker) Process(context.Context, int) (int, error) {
	w.seen.add(goroutineID())
	return 0, nil
}

func (w goroutineWorker) Close() { w.seen.add(goroutineID()) }

func TestAWorkerLivesOnOneGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen log[string]
		p, err := tunny.NewOf(1, func(context.Context) (goroutineWorker, error) {
			seen.add(goroutineID())
			return goroutineWorker{&seen}, nil
		})
		require.NoError(t, err)
		require.NoError(t, errOf(p.Process(background, 1)))
		require.NoError(t, p.Go(background, 1))
		p.Close()
		assert.Equal(t, slices.Repeat(seen.all()[:1], 4), seen.all())
	})
}

func TestWhenAConstructorFailsNewOfCancelsAndClosesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: func(ctx context.Context, id int) error {
			switch id {
			case 1:
				time.Sleep(time.Second)
				return errBoom
			case 2:
				<-ctx.Done()
				return ctx.Err()
			case 3:
				time.Sleep(time.Minute)
			}
			return nil
		}}
		errs, handler := handled()
		p, err := tunny.NewOf(4, f.build, handler)
		assert.Nil(t, p)
		assert.Same(t, errBoom, err)
		assert.EqualValues(t, 4, f.attempts.Load())
		assert.EqualValues(t, 2, f.closed.Load())
		assert.Empty(t, errs.all())
	})
}

func TestNewOfReturnsAConstructorsPanicOrGoexitOrNil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: func(context.Context, int) error { panic("kaboom") }}
		require.ErrorAs(t, errOf(tunny.NewOf(2, f.build, quiet())), new(*tunny.PanicError))
		f.onBuild = func(ctx context.Context, _ int) error { return errOf(goexit(ctx)) }
		require.ErrorIs(t, errOf(tunny.NewOf(2, f.build)), tunny.ErrWorkerClosed)
		var none tunny.WorkerOf[int, int]
		assert.ErrorContains(t, errOf(tunny.NewOf(1, func(context.Context) (tunny.WorkerOf[int, int], error) { return none, nil })), "nil worker")
	})
}

func TestAWorkersContextLastsUntilItsAcceptedWorkIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var life context.Context
		f := factory{onBuild: func(ctx context.Context, _ int) error {
			life = ctx
			return nil
		}}
		p := f.pool(t, 1)
		process(background, p, sleep(time.Second))
		last := process(background, p, func(context.Context) (int, error) { return 0, life.Err() })
		p.Close()
		require.NoError(t, last.wait())
		assert.Error(t, life.Err())
	})
}

func TestCloseEndsAReadyThatBlocksAndReportsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		errs, handler := handled()
		f.pool(t, 3, handler).Close()
		assert.Empty(t, errs.all())
	})
}

func TestFivePanicsInARowAreEachAnsweredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1, quiet())
		begin := time.Now()
		for range 5 {
			assert.EqualError(t, errOf(p.Process(background, explode)), "panic: kaboom")
		}
		assert.Zero(t, time.Since(begin))
	})
}

func TestJobsQueuedBehindAGoexitRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		exiting := submit(background, t, p, goexit)
		var runs atomic.Int64
		submit(background, t, p, count(&runs))
		submit(background, t, p, count(&runs))
		g.open()
		p.Close()
		assert.Same(t, tunny.ErrWorkerClosed, errOf(exiting.Wait(background)))
		assert.EqualValues(t, 2, runs.Load())
	})
}

func TestAnAbandonedJobCanStillBreakItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1)
		require.Error(t, errOf(p.Process(timeout(t, time.Second), func(context.Context) (int, error) {
			time.Sleep(time.Minute)
			return 0, tunny.ErrWorkerBroken
		})))
		id, err := p.Process(background, workerID)
		require.NoError(t, err)
		assert.Equal(t, 2, id)
	})
}

func TestAWorkerWhoseReadyFailsAfterAJobIsReplacedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		f.onReady = func(context.Context, int) error {
			if f.readied.Load() == 2 {
				return errBoom
			}
			return nil
		}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		begin := time.Now()
		for want := 1; want <= 2; want++ {
			id, err := p.Process(background, workerID)
			require.NoError(t, err)
			assert.Equal(t, want, id)
		}
		assert.Zero(t, time.Since(begin))
		require.Len(t, errs.all(), 1)
		assert.ErrorIs(t, errs.all()[0], errBoom)
	})
}

func TestAWorkerIsClosedBeforeItsReplacementIsBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onClose: func(int) error {
			time.Sleep(time.Second)
			return nil
		}}
		breakWorker(t, f.pool(t, 1))
		assert.EqualValues(t, 1, f.attempts.Load())
		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 2, f.attempts.Load())
	})
}

func TestAFailedReplacementIsReportedAndRetriedWithBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times log[time.Time]
		f := factory{onBuild: func(ctx context.Context, id int) error {
			times.add(time.Now())
			return failFrom(2, 13)(ctx, id)
		}}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		breakWorker(t, p)
		time.Sleep(time.Minute)
		at := times.all()
		require.Len(t, at, 14)
		assert.Len(t, errs.all(), 12)
		for i, most := range map[int]time.Duration{2: 20 * time.Millisecond, 3: 40 * time.Millisecond, 13: 2 * time.Second} {
			assert.WithinRange(t, at[i], at[i-1].Add(most*3/4), at[i-1].Add(most))
		}
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Idle: 1, Failed: 1, Replaced: 1}, p.Stats())
	})
}

func TestWhileAnyWorkerLivesCallsWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(3, math.MaxInt)}
		p := f.pool(t, 2, quiet())
		process(background, p, sleep(time.Minute))
		breakWorker(t, p)
		assert.NoError(t, errOf(p.Process(background, give(1))))
	})
}

func TestWhileNoWorkerLivesAFailedAttemptFailsCallsAndQueuedJobsWaitUntilClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, f := range []*factory{{onBuild: failFrom(2, math.MaxInt)}, {onReady: failFrom(2, math.MaxInt)}} {
			p := f.pool(t, 1, quiet())
			breakWorker(t, p)
			queued := submit(background, t, p, give(1))
			assert.Same(t, errBoom, errOf(p.Process(background, give(1))))
			time.Sleep(time.Minute)
			assert.False(t, ready(queued.Done()))
			p.Close()
			assert.Same(t, errBoom, errOf(queued.Wait(background)))
		}
	})
}

func TestWorkersThatNeverGetReadyDoNotPassForLiving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(_ context.Context, id int) error {
			time.Sleep(time.Minute + time.Duration(id%2)*time.Second)
			return errBoom
		}}
		p := f.pool(t, 3, quiet())
		assert.Same(t, errBoom, errOf(p.Process(timeout(t, time.Hour), give(1))))
	})
}

func TestAFailureToCloseAWorkerIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onClose: func(id int) error {
			if id == 1 {
				panic(errBoom)
			}
			return errBoom
		}}
		errs, handler := handled()
		f.pool(t, 2, handler).Close()
		require.Len(t, errs.all(), 2)
		for _, err := range errs.all() {
			assert.ErrorIs(t, err, errBoom)
		}
	})
}

func TestMaxJobsReplacesAWorkerAfterThatMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1, tunny.WithMaxJobs(3))
		ids, err := p.Map(background, slices.Repeat([]task{workerID}, 7))
		require.NoError(t, err)
		assert.Equal(t, []int{1, 1, 1, 2, 2, 2, 3}, ids)
	})
}

func TestAWorkerIsNotGotReadyAfterItsLastJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 1, tunny.WithMaxJobs(1))
		require.NoError(t, errOf(p.Process(background, give(1))))
		synctest.Wait()
		assert.EqualValues(t, 2, f.readied.Load(), "once as each worker starts")
	})
}

func TestMaxJobsIsStaggered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 8, tunny.WithMaxJobs(100))
		for range 250 {
			before := f.closed.Load()
			require.NoError(t, errOf(p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 8))))
			synctest.Wait()
			require.LessOrEqual(t, f.closed.Load()-before, int64(6))
		}
		assert.GreaterOrEqual(t, f.closed.Load(), int64(16))
	})
}

func TestMaxAgeReplacesIdleWorkersOneByOneWithinThatAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closedAt log[time.Time]
		f := factory{onClose: func(int) error {
			closedAt.add(time.Now())
			return nil
		}}
		begin := time.Now()
		p := f.pool(t, 100, tunny.WithMaxAge(time.Hour))
		time.Sleep(time.Hour)
		synctest.Wait()
		assert.Len(t, slices.Compact(closedAt.all()), 100)
		assert.GreaterOrEqual(t, closedAt.all()[0].Sub(begin), 30*time.Minute)
		assert.Equal(t, tunny.Stats{Size: 100, Workers: 100, Idle: 100, Replaced: 100}, p.Stats())
	})
}

func TestMaxAgeLetsARunningJobEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1, tunny.WithMaxAge(time.Second))
		require.NoError(t, errOf(p.Process(background, sleep(time.Minute))))
		id, err := p.Process(background, workerID)
		require.NoError(t, err)
		assert.Equal(t, 2, id)
	})
}

func TestAMaxAgeShorterThanReadyStillLetsJobsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		}}
		p := f.pool(t, 1, tunny.WithMaxAge(time.Millisecond))
		assert.NoError(t, errOf(p.Process(timeout(t, time.Minute), give(1))))
	})
}

func TestANilPointerReturnedAsAnErrorCostsOneJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var err *os.PathError
		assert.ErrorAs(t, errOf(newPool(t, 1, quiet()).Process(background, fail(err))), new(*tunny.PanicError))
	})
}

func TestAMapThatNoWorkerCanBeBuiltForFailsAtCloseWithAJobError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(2, math.MaxInt)}
		p := f.pool(t, 1, quiet())
		breakWorker(t, p)
		batch := start(func() ([]int, error) { return p.Map(background, []task{give(1), give(2)}) })
		p.Close()
		require.ErrorAs(t, batch.wait(), new(*tunny.JobError))
		assert.ErrorIs(t, batch.wait(), errBoom)
	})
}

type closesWithContext struct{ tunny.WorkerOf[int, int] }

func (closesWithContext) Close(context.Context) error { return nil }

type readyWithoutContext struct{ tunny.WorkerOf[int, int] }

func (readyWithoutContext) Ready() error { return nil }

func zero[W any](context.Context) (w W, err error) { return w, nil }

func TestNewOfRefusesAHookThatWouldNeverBeCalled(t *testing.T) {
	assert.ErrorContains(t, errOf(tunny.NewOf(1, zero[*closesWithContext])), "closesWithContext has a Close")
	assert.ErrorContains(t, errOf(tunny.NewOf(1, zero[readyWithoutContext])), "readyWithoutContext has a Ready")
}
