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

// nonLenders are the routes by which a job can wait for a child on NewOf workers.
func nonLenders(size int, opts ...tunny.Option) routes {
	return routes{kinds: typedKinds[:1], except: []string{"Go"}, size: size, opts: opts}
}

func TestAWorkerThatWaitsForItsOwnPoolOfOneGetsErrDeadlockAtOnce(t *testing.T) {
	nonLenders(1).each(t, func(t *testing.T, r *route) {
		job := r.awaiting(give(1))
		assert.Zero(t, timeTaken(func() { require.ErrorIs(t, r.run(background, job), tunny.ErrDeadlock) }))
		assert.NoError(t, r.run(background, give(1)), "the pool goes on")
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestOnlyTheWaitThatCompletesADeadlockFails(t *testing.T) {
	nonLenders(4).each(t, func(t *testing.T, r *route) {
		var calls []*pending[int]
		for i := range 4 {
			calls = append(calls, r.start(background, after(time.Duration(i+1)*time.Second, r.awaiting(give(1)))))
		}
		assert.Equal(t, 4*time.Second, timeTaken(func() { require.ErrorIs(t, calls[3].wait(), tunny.ErrDeadlock) }))
		for _, call := range calls[:3] {
			assert.NoError(t, call.wait())
		}
	})
}

func TestAChainOfWorkersFailsOnlyWhenItIsDeeperThanThePool(t *testing.T) {
	nonLenders(3).each(t, func(t *testing.T, r *route) {
		chain := r.awaiting(r.awaiting(sleep(time.Second)))
		require.NoError(t, r.run(background, chain))
		assert.ErrorIs(t, r.run(background, r.awaiting(chain)), tunny.ErrDeadlock)
	})
}

func TestAShrinkThatCompletesADeadlockFailsTheWait(t *testing.T) {
	nonLenders(2).each(t, func(t *testing.T, r *route) {
		parent := r.start(background, after(time.Second, r.awaiting(give(1))))
		r.SetSize(1)
		assert.ErrorIs(t, parent.wait(), tunny.ErrDeadlock)
	})
}

func TestAWorkersAwaitedChildGoesFirstWithinItsPriority(t *testing.T) {
	nonLenders(2, laneOfCaller()).each(t, func(t *testing.T, r *route) {
		var order log[string]
		r.start(background, sleep(2*time.Second))
		parent := r.start(background, after(time.Second, r.awaiting(after(time.Second, doing(func(context.Context) {
			order.add("child")
		})))))
		peer := r.start(background, note(&order, "peer"))
		r.start(withCaller(background, tunny.Lane{Priority: 1}), note(&order, "urgent"))
		require.NoError(t, parent.wait())
		require.NoError(t, peer.wait())
		assert.Equal(t, []string{"urgent", "child", "peer"}, order.all())
	})
}

// requireOneDeadlockReport checks that one comes after a minute, and no other.
func requireOneDeadlockReport(t *testing.T, errs *log[error]) {
	t.Helper()
	advance(time.Minute - time.Millisecond)
	require.Empty(t, errs.all())
	advance(time.Second)
	require.Len(t, errs.all(), 1)
	require.ErrorIs(t, errs.all()[0], tunny.ErrDeadlock)
	advance(10 * time.Minute)
	require.Len(t, errs.all(), 1)
}

func TestAWorkerThatWaitsOnAnotherGoroutineIsReportedOnceAfterAMinute(t *testing.T) {
	nonLenders(1).each(t, func(t *testing.T, r *route) {
		r.start(t.Context(), elsewhere(r.awaiting(give(1))))
		requireOneDeadlockReport(t, r.errs)
	})
}

func TestAJobThatWaitsOnAFuturesDoneIsReportedOnceAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		p := newPool(t, 1, handler)
		process(t.Context(), p, doing(func(ctx context.Context) { <-submit(ctx, t, p, give(1)).Done() }))
		requireOneDeadlockReport(t, errs)
	})
}

func TestAChildThatALimitHoldsBackForGoodIsReported(t *testing.T) {
	nonLenders(2, inLane(tunny.Lane{Limit: 1})).each(t, func(t *testing.T, r *route) {
		r.start(t.Context(), r.awaiting(give(1)))
		requireOneDeadlockReport(t, r.errs)
	})
}

func TestASlowChildThatRunsIsNoDeadlock(t *testing.T) {
	routes{kinds: typedKinds, except: []string{"Go"}, size: 2}.each(t, func(t *testing.T, r *route) {
		require.NoError(t, r.run(background, r.awaiting(sleep(time.Hour))))
		assert.Empty(t, r.errs.all())
	})
}

func TestWorkFromOutsideThatWaitsLongIsNoDeadlock(t *testing.T) {
	routes{kinds: typedKinds}.each(t, func(t *testing.T, r *route) {
		r.start(background, sleep(time.Hour))
		require.NoError(t, r.run(background, give(1)))
		assert.Empty(t, r.errs.all())
	})
}

func TestAWaitIsNotReportedWhileOtherJobsEnd(t *testing.T) {
	nonLenders(2, laneOfCaller()).each(t, func(t *testing.T, r *route) {
		r.start(withCaller(t.Context(), tunny.Lane{Key: "k", Limit: 1}), r.awaiting(give(1)))
		for range 5 {
			require.NoError(t, r.run(background, sleep(50*time.Second)))
		}
		requireOneDeadlockReport(t, r.errs)
	})
}

func TestTwoPoolsThatFeedEachOtherUntilBothAreFullAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		pools := []*taskPool{newPool(t, 1, handler, tunny.WithQueueSize(2)), newPool(t, 1, handler, tunny.WithQueueSize(2))}
		var stopped atomic.Bool
		var feed func(to int) task
		feed = func(to int) task {
			return after(time.Millisecond, doing(func(ctx context.Context) {
				for i := 0; i < 3 && !stopped.Load(); i++ {
					_ = pools[to].Go(ctx, feed(1-to))
				}
			}))
		}
		require.NoError(t, pools[0].Go(background, feed(1)))
		advance(time.Hour)
		reports := errs.all()
		stopped.Store(true)
		for _, p := range pools {
			_ = p.Shutdown(cancelled())
		}
		require.NotEmpty(t, reports)
		assert.LessOrEqual(t, len(reports), len(pools))
		assert.ErrorIs(t, reports[0], tunny.ErrDeadlock)
	})
}

func TestChildrenThatKeepEndingAreNotReportedAsAHang(t *testing.T) {
	throughEach(t, fanOutWays, func(t *testing.T, way string) {
		errs, handler := handled()
		p := newPool(t, 1, handler)
		require.NoError(t, errOf(p.Process(background, func(ctx context.Context) (int, error) {
			return fanOut(ctx, p, way, slices.Repeat([]task{sleep(time.Second)}, 200))
		})))
		p.Close()
		assert.Empty(t, errs.all())
	})
}

func TestAWorkersAwaitedChildKeepsItsPlaceInALaneOfLimitOne(t *testing.T) {
	nonLenders(2, laneOfCaller()).each(t, func(t *testing.T, r *route) {
		var order log[string]
		serial := tunny.Lane{Key: "serial", Limit: 1}
		r.start(background, sleep(2*time.Second))
		parent := r.start(background, after(time.Second, func(ctx context.Context) (int, error) {
			return 0, r.run(withCaller(ctx, serial), note(&order, "child"))
		}))
		earlier := r.start(withCaller(background, serial), note(&order, "earlier"))
		require.NoError(t, parent.wait())
		require.NoError(t, earlier.wait())
		assert.Equal(t, []string{"earlier", "child"}, order.all())
	})
}
