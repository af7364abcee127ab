package contract_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// hangTime is how long a hung job or hook lasts. A pool does not wait for one
// that it has written off, so the test must, before it leaves its bubble.
const hangTime = time.Hour

const stallTimeout = 10 * time.Second

func stalls(errs *log[error]) []error {
	return slices.DeleteFunc(errs.all(), func(err error) bool { return !errors.Is(err, tunny.ErrStalled) })
}

// requireOneStallAfter checks that a stall is reported exactly d from now, and never again.
func requireOneStallAfter(t *testing.T, d time.Duration, errs *log[error]) {
	t.Helper()
	advance(d - 1)
	require.Empty(t, stalls(errs))
	advance(1)
	require.Len(t, stalls(errs), 1)
	advance(2 * hangTime)
	require.Len(t, stalls(errs), 1)
}

// timingOut is each route whose jobs time out after a second.
func timingOut(opts ...tunny.Option) routes {
	return routes{except: []string{"classic Process"}, opts: append(opts, tunny.WithJobTimeout(time.Second))}
}

func TestAJobThatHangsPastItsTimeoutIsReportedOnceAfterAMinute(t *testing.T) {
	timingOut().each(t, func(t *testing.T, r *route) {
		r.start(background, sleep(hangTime))
		requireOneStallAfter(t, time.Second+time.Minute, r.errs)
		assert.Zero(t, r.Stats().Replaced, "by default its worker is not written off")
	})
}

func TestAJobThatHangsAfterItsCallerLeftIsReportedOnceAfterAMinute(t *testing.T) {
	routes{except: []string{"classic Process", "Go", "inline"}}.each(t, func(t *testing.T, r *route) {
		r.start(timeout(t, time.Second), sleep(hangTime))
		requireOneStallAfter(t, time.Second+time.Minute, r.errs)
	})
}

func TestAStalledJobsReportHasItsInputAndDoesNotPrintIt(t *testing.T) {
	for way, enter := range entryPoints[string, int](func() error { return nil }) {
		inBubble(t, way, func(t *testing.T) {
			errs, handler := handled()
			p := tunny.NewFuncOf(1, func(ctx context.Context, _ string) (int, error) { return sleep(hangTime)(ctx) },
				handler, tunny.WithJobTimeout(time.Second))
			_ = enter(background, p, "secret")
			p.Close()
			require.Len(t, stalls(errs), 1)
			var report *tunny.JobError
			require.ErrorAs(t, stalls(errs)[0], &report)
			assert.Equal(t, "secret", report.Input)
			assert.NotContains(t, stalls(errs)[0].Error(), "secret")
		})
	}
}

func TestStatsCountAnAbandonedJobUntilItReturns(t *testing.T) {
	rs := timingOut()
	rs.except = append(rs.except, "inline") // which is settled only when it returns
	rs.each(t, func(t *testing.T, r *route) {
		r.start(background, sleep(3*time.Second))
		assert.Zero(t, r.Stats().Abandoned)
		advance(2 * time.Second)
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Busy: 1, Abandoned: 1, Cancelled: 1}, r.Stats())
		advance(time.Second)
		assert.Zero(t, r.Stats().Abandoned)
	})
}

func TestASlowJobThatIsStillWantedIsNoStall(t *testing.T) {
	routes{opts: []tunny.Option{tunny.WithStallTimeout(stallTimeout)}}.each(t, func(t *testing.T, r *route) {
		require.NoError(t, r.run(timeout(t, 2*hangTime), sleep(hangTime)))
		advance(3 * hangTime)
		assert.Empty(t, r.errs.all())
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestAnAbandonedJobThatEndsInTimeIsNoStallAndNorIsTheNext(t *testing.T) {
	routes{opts: []tunny.Option{tunny.WithStallTimeout(stallTimeout)}}.each(t, func(t *testing.T, r *route) {
		_ = r.run(timeout(t, time.Second), sleep(stallTimeout))
		require.NoError(t, r.run(background, sleep(hangTime)))
		assert.Empty(t, r.errs.all())
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestByDefaultNeitherAFirstConstructorNorAReadyThatBlocksIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: slowHook(hangTime), onReady: slowHook(hangTime)}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		for range 2 {
			advance(hangTime)
			assert.Equal(t, 1, idOfNextWorker(t, p))
		}
		assert.Empty(t, errs.all())
	})
}

func TestWithAStallTimeoutAPoolRecoversFromHungJobs(t *testing.T) {
	rs := timingOut(tunny.WithStallTimeout(stallTimeout))
	rs.size = 2
	rs.each(t, func(t *testing.T, r *route) {
		defer advance(hangTime)
		r.start(background, sleep(hangTime))
		r.start(background, sleep(hangTime))
		assert.InDelta(t, time.Second+stallTimeout, timeTaken(func() { require.NoError(t, r.run(background, give(1))) }), float64(briefly))
		advance(time.Minute)
		assert.Len(t, stalls(r.errs), 2)
		assert.Zero(t, timeTaken(r.Close))
	})
}

func TestAWrittenOffWorkersContextEndsAndItIsClosedIfItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		var discarded log[int]
		p := f.pool(t, 1, quiet(), tunny.WithStallTimeout(stallTimeout), tunny.WithDiscard(discarded.add))
		require.Error(t, errOf(p.Process(timeout(t, time.Second), after(hangTime, give(7)))))
		advance(stallTimeout - 1)
		require.NoError(t, lives.all()[0].Err())
		advance(1)
		assert.Error(t, lives.all()[0].Err())
		assert.Equal(t, 2, idOfNextWorker(t, p))
		assert.Equal(t, 1, p.Stats().Abandoned)
		assert.Zero(t, f.closed.Load(), "not under a running job")

		advance(hangTime)
		assert.EqualValues(t, 1, f.closed.Load())
		assert.Equal(t, []int{7}, discarded.all())
		assert.Equal(t, tunny.Stats{Size: 1, Workers: 1, Idle: 1, Succeeded: 1, Cancelled: 1, Replaced: 1}, p.Stats())
	})
}

func TestAShrinkOrACloseWaitsForAHungJobOnlyUntilItIsWrittenOff(t *testing.T) {
	for name, stop := range map[string]func(controls){"Close": controls.Close, "SetSize": func(p controls) { p.SetSize(0) }} {
		t.Run(name, func(t *testing.T) {
			timingOut(tunny.WithStallTimeout(stallTimeout)).each(t, func(t *testing.T, r *route) {
				defer advance(hangTime)
				r.start(background, sleep(hangTime))
				assert.InDelta(t, time.Second+stallTimeout, timeTaken(func() { stop(r) }), float64(briefly))
			})
		})
	}
}

func TestAtMostSizeWorkersAreWrittenOffAtATime(t *testing.T) {
	rs := timingOut(tunny.WithStallTimeout(stallTimeout))
	rs.size, rs.only = 2, []string{"Submit"}
	rs.each(t, func(t *testing.T, r *route) {
		defer advance(10 * hangTime)
		var jobs overlap
		for range 8 {
			r.start(background, doing(func(context.Context) { jobs.last(hangTime) }))
		}
		advance(hangTime - time.Second)
		assert.EqualValues(t, 4, jobs.now.Load())
		assert.Len(t, stalls(r.errs), 4, "those that must stay are reported all the same")
		advance(2 * time.Second)
		assert.Len(t, jobs.atRun.all(), 6, "the return of two lets the next two be written off")
		advance(3 * hangTime)
		assert.Equal(t, 4, jobs.most())
		assert.Len(t, stalls(r.errs), 8)
	})
}

func TestABatchStillWaitsForItsJobOnAWrittenOffWorker(t *testing.T) {
	rs := timingOut(tunny.WithStallTimeout(stallTimeout))
	rs.only = []string{"Map", "Group", "Stream", "Stream2", "inline"}
	rs.each(t, func(t *testing.T, r *route) {
		defer synctest.Wait()
		assert.Equal(t, hangTime, timeTaken(func() { assert.Same(t, tunny.ErrJobTimedOut, r.run(background, sleep(hangTime))) }))
	})
}

func TestAJobOnAWrittenOffWorkerStillCountsAgainstItsLanesLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, quiet(), tunny.WithStallTimeout(stallTimeout),
			tunny.WithLanes(func(context.Context, task) tunny.Lane { return tunny.Lane{Key: "one", Limit: 1} }))
		assert.Equal(t, hangTime, timeTaken(func() {
			require.Error(t, errOf(p.Process(timeout(t, time.Second), sleep(hangTime))))
			require.NoError(t, errOf(p.Process(background, give(1))))
		}))
	})
}

// withHungHook runs test on pools of one worker, which has just broken, and
// whose Close or whose replacement's constructor has just begun to hang.
func withHungHook(t *testing.T, test func(*testing.T, *route), opts ...tunny.Option) {
	sites := hookSites()
	for _, name := range []string{"constructor", "Close", "classic constructor", "Terminate"} {
		inBubble(t, name, func(t *testing.T) {
			defer advance(hangTime)
			var armed atomic.Bool
			errs, handler := handled()
			p, provoke := sites[name](t, func() {
				if armed.CompareAndSwap(true, false) {
					time.Sleep(hangTime)
				}
			}, append(opts, handler)...)
			armed.Store(true)
			provoke()
			synctest.Wait()
			test(t, &route{p, name, "Submit", errs})
		})
	}
}

func TestAHungCloseOrLaterConstructorIsReportedOnceAfterAMinute(t *testing.T) {
	withHungHook(t, func(t *testing.T, r *route) { requireOneStallAfter(t, time.Minute, r.errs) })
}

func TestAHungCloseOrLaterConstructorIsReportedOnceAfterTheStallTimeout(t *testing.T) {
	withHungHook(t, func(t *testing.T, r *route) {
		requireOneStallAfter(t, stallTimeout, r.errs)
		assert.Equal(t, 1, r.Stats().Workers)
	}, tunny.WithStallTimeout(stallTimeout))
}

func TestWithAStallTimeoutAPoolRecoversFromAHungCloseOrLaterConstructor(t *testing.T) {
	withHungHook(t, func(t *testing.T, r *route) {
		assert.InDelta(t, stallTimeout, timeTaken(func() { require.NoError(t, r.run(background, give(1))) }), float64(2*time.Second))
	}, tunny.WithStallTimeout(stallTimeout))
}

func TestCloseDoesNotWaitForAHungHookPastTheStallTimeout(t *testing.T) {
	withHungHook(t, func(t *testing.T, r *route) {
		assert.Equal(t, stallTimeout, timeTaken(r.Close))
	}, tunny.WithStallTimeout(stallTimeout))
}

func TestAWrittenOffConstructorIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: func(ctx context.Context, id int) error {
			if id == 2 {
				return errOf(obeyContext(ctx))
			}
			return nil
		}}
		errs, handler := handled()
		p := f.pool(t, 1, handler, tunny.WithStallTimeout(stallTimeout))
		breakWorker(t, p)
		advance(time.Minute)
		assert.Equal(t, 3, idOfNextWorker(t, p))
		require.Len(t, errs.all(), 1)
		assert.ErrorIs(t, errs.all()[0], tunny.ErrStalled)
	})
}

func TestRenewDoesNotWaitForAHungSuccessorPastTheStallTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer advance(hangTime)
		var f factory
		p := f.pool(t, 1, quiet(), tunny.WithStallTimeout(stallTimeout))
		f.onBuild = slowHook(hangTime)
		assert.Equal(t, stallTimeout, timeTaken(func() { assert.ErrorIs(t, p.Renew(background), tunny.ErrStalled) }))
		assert.Equal(t, 1, idOfNextWorker(t, p))
	})
}
