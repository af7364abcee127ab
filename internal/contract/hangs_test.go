package contract_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

const maxReports = 1024

func TestASlowErrorHandlerMayRetryEveryFailedJobOnItsPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *taskPool
		var retries atomic.Int64
		p = newPool(t, 4, tunny.WithErrorHandler(func(error) {
			time.Sleep(time.Second)
			assert.NoError(t, errOf(p.Process(background, count(&retries))))
		}))
		for range 2000 {
			require.NoError(t, p.Go(background, fail(errBoom)))
		}
		advance(time.Hour)
		assert.EqualValues(t, 2000, retries.Load())
	})
}

// blockedHandler holds every report until the gate that it is given opens.
func blockedHandler(g **gate) tunny.Option {
	return tunny.WithErrorHandler(func(error) { _, _ = (*g).hold(background) })
}

func TestPastTheBoundOnReportsGoWaitsAndCallsDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler *gate
		p := newPool(t, 1, blockedHandler(&handler))
		handler = newGate(t)
		accepted := 0
		for accepted < 2*maxReports && p.Go(timeout(t, time.Second), fail(errBoom)) == nil {
			accepted++
			advance(briefly)
		}
		assert.InDelta(t, maxReports, accepted, 1)
		assert.Zero(t, timeTaken(func() { require.NoError(t, errOf(p.Process(background, give(1)))) }))

		blocked := start(func() (int, error) { return 0, p.Go(background, give(1)) })
		require.False(t, blocked.returned())
		handler.open()
		require.NoError(t, blocked.wait())
		p.Close()
		assert.EqualValues(t, accepted, handler.entered.Load())
	})
}

func TestPastTheBoundOtherReportsGoToTheLog(t *testing.T) {
	logged := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		const calls = 2 * maxReports
		var handler *gate
		p := newPool(t, 1, blockedHandler(&handler), tunny.WithObserver(func(context.Context, tunny.JobInfo) { panic("kaboom") }))
		handler = newGate(t)
		for range calls {
			require.NoError(t, errOf(p.Process(background, give(1))))
		}
		advance(time.Second)
		handler.open()
		p.Close()
		held := int(handler.entered.Load())
		assert.InDelta(t, maxReports, held, 1)
		assert.Equal(t, calls-held, strings.Count(logged.String(), "level="), "no report is lost")
	})
}

func TestAWorkerDoesNotWaitForTheErrorHandler(t *testing.T) {
	routes{kinds: typedKinds, opts: []tunny.Option{tunny.WithErrorHandler(func(error) { time.Sleep(time.Hour) })}}.each(t, func(t *testing.T, r *route) {
		require.NoError(t, r.queue(background, "Go", fail(errBoom)))
		require.NoError(t, r.queue(background, "Go", explode))
		assert.Less(t, timeTaken(func() { require.NoError(t, r.run(background, give(1))) }), 2*briefly)
	})
}

func TestWhenTheConstructorThatProbesHangsAnotherSlotProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down outage
		var hangNext atomic.Bool
		var hung *gate
		f := &factory{onBuild: func(ctx context.Context, id int) error {
			if hangNext.Swap(false) {
				return errOf(hung.hold(ctx))
			}
			return down.hook(ctx, id)
		}}
		p := f.pool(t, 4, quiet())
		hung = newGate(t)
		down.Store(true)
		for range 4 {
			require.ErrorIs(t, errOf(p.Process(background, fail(tunny.ErrWorkerBroken))), tunny.ErrWorkerBroken)
		}
		advance(10 * time.Second)
		hangNext.Store(true)
		for hung.entered.Load() == 0 {
			advance(time.Second)
		}
		down.Store(false)
		advance(3 * time.Minute)
		assert.Equal(t, 3, p.Stats().Workers)
	})
}

// hangsAfterAJob is a Ready hook for the first n workers.
func hangsAfterAJob(n int, hang *atomic.Bool) func(context.Context, int) error {
	return func(ctx context.Context, id int) error {
		if id <= n && hang.Load() {
			<-ctx.Done()
		}
		return nil
	}
}

func TestWithAStallTimeoutAWorkerWhoseReadyHangsIsReportedAndReplaced(t *testing.T) {
	for _, opts := range [][]tunny.Option{nil, {tunny.WithInline()}} {
		synctest.Test(t, func(t *testing.T) {
			var hang atomic.Bool
			errs, handler := handled()
			f := &factory{onReady: hangsAfterAJob(2, &hang)}
			p := f.pool(t, 2, append(opts, handler, tunny.WithStallTimeout(time.Second))...)
			hang.Store(true)
			process(background, p, give(1))
			process(background, p, give(1))
			assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, errOf(p.Process(background, give(1)))) }))
			advance(time.Hour)
			require.Len(t, errs.all(), 2)
			assert.ErrorIs(t, errs.all()[0], tunny.ErrStalled)
			assert.Equal(t, 2, p.Stats().Idle)
		})
	}
}

func TestWorkThatWaitsAMinuteWhileEveryWorkerIsInReadyIsReportedOnce(t *testing.T) {
	throughEach(t, []string{"Process", "Submit", "Map", "Group", "Stream"}, func(t *testing.T, way string) {
		var hang atomic.Bool
		errs, handler := handled()
		p := (&factory{onReady: hangsAfterAJob(2, &hang)}).pool(t, 2, handler)
		hang.Store(true)
		process(background, p, give(1))
		process(background, p, give(1))
		start(func() (int, error) { return 0, runnerOf(p).enter(t.Context(), way, give(1)) })
		advance(time.Minute - time.Millisecond)
		require.Empty(t, errs.all())
		advance(time.Second)
		require.Len(t, errs.all(), 1)
		assert.ErrorIs(t, errs.all()[0], tunny.ErrStalled)
		advance(time.Hour)
		assert.Len(t, errs.all(), 1)
	})
}

func TestAReadyThatHangsIsNotReportedWhileAnotherWorkerServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hang atomic.Bool
		hang.Store(true)
		errs, handler := handled()
		p := (&factory{onReady: hangsAfterAJob(1, &hang)}).pool(t, 2, handler)
		process(background, p, sleep(time.Hour))
		require.NoError(t, errOf(p.Process(background, give(1))))
		assert.Empty(t, errs.all())
	})
}

func TestWithAStallTimeoutAClassicConstructorThatHangsCostsNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hangNext atomic.Bool
		var hung *gate
		f := &classicFactory{onBuild: func() {
			if hangNext.Swap(false) {
				_, _ = hung.hold(background)
			}
		}}
		p := f.pool(t, 4, quiet(), tunny.WithStallTimeout(time.Second), tunny.WithMaxJobs(1))
		hung = newGate(t)
		hangNext.Store(true)
		for range 4 {
			p.Process(give(1))
		}
		advance(time.Minute)
		assert.Equal(t, 4, p.Stats().Idle)
		hung.open()
		advance(time.Minute)
		assert.EqualValues(t, 4, f.built.Load()-f.terminated.Load())
	})
}

func TestWithAStallTimeoutAFirstConstructorThatHangsFailsNewOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := newGate(t)
		f := &factory{onBuild: func(ctx context.Context, id int) error {
			if id == 2 {
				return errOf(hung.hold(ctx))
			}
			return nil
		}}
		begin := time.Now()
		_, err := tunny.NewOf(4, f.build, quiet(), tunny.WithStallTimeout(time.Second))
		require.ErrorIs(t, err, tunny.ErrStalled)
		assert.Equal(t, time.Second, time.Since(begin))
		assert.Zero(t, f.live())
		hung.open()
		synctest.Wait()
		assert.EqualValues(t, 4, f.closed.Load(), "it is closed if it ever returns")
	})
}

// dialsForEver is a constructor that, while down is set, returns only when its context ends.
func dialsForEver(down *atomic.Bool, dialling *atomic.Int64) func(context.Context, int) error {
	return func(ctx context.Context, _ int) error {
		if !down.Load() {
			return nil
		}
		dialling.Add(1)
		defer dialling.Add(-1)
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestWithAStallTimeoutCloseEndsThoughEveryConstructorStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		p := (&factory{onBuild: dialsForEver(&down, new(atomic.Int64))}).pool(t, 1, quiet(), tunny.WithStallTimeout(time.Second))
		down.Store(true)
		require.Error(t, errOf(p.Process(background, fail(tunny.ErrWorkerBroken))))
		call := process(background, p, give(1))
		advance(time.Minute)
		require.False(t, call.returned(), "calls wait while the pool is open")
		assert.NoError(t, p.Shutdown(timeout(t, time.Hour)))
		assert.ErrorIs(t, call.wait(), tunny.ErrStalled)
	})
}

func TestWithAStallTimeoutOneSlotProbesForConstructorsThatStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		var dialling atomic.Int64
		p := (&factory{onBuild: dialsForEver(&down, &dialling)}).pool(t, 1, quiet(), tunny.WithStallTimeout(time.Second))
		down.Store(true)
		p.SetSize(20)
		advance(time.Minute)
		assert.LessOrEqual(t, dialling.Load(), int64(1))
		down.Store(false)
		advance(time.Minute)
		assert.Equal(t, 20, p.Stats().Idle)
	})
}

func TestAConstructorThatOnceHungDoesNotDelayAFailedMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := (&factory{onBuild: func(_ context.Context, id int) error {
			if id == 3 {
				time.Sleep(time.Hour)
			}
			return nil
		}}).pool(t, 2, quiet())
		require.Error(t, errOf(p.Process(background, fail(tunny.ErrWorkerBroken))))
		advance(2 * time.Hour)
		failing := func(context.Context) (int, error) {
			time.Sleep(time.Second)
			return 0, errBoom
		}
		assert.Equal(t, time.Second, timeTaken(func() {
			assert.ErrorIs(t, errOf(p.Map(background, []task{untilCancelled, failing})), errBoom)
		}))
	})
}

func TestEachTimeThatEveryWorkerHangsInReadyIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pause atomic.Int64
		errs, handler := handled()
		p := (&factory{onReady: func(context.Context, int) error {
			time.Sleep(time.Duration(pause.Swap(0)))
			return nil
		}}).pool(t, 1, handler)
		for range 2 {
			pause.Store(int64(10 * time.Minute))
			require.NoError(t, errOf(p.Process(background, give(1))))
			require.Error(t, errOf(p.Process(timeout(t, 5*time.Minute), give(1))))
			advance(time.Hour)
		}
		assert.Len(t, errs.all(), 2)
	})
}
