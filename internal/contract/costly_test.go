package contract_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// costlyPool has 8 workers that take two seconds to build.
func costlyPool(t *testing.T, opts ...tunny.Option) *taskPool {
	f := &factory{onBuild: func(context.Context, int) error {
		time.Sleep(2 * time.Second)
		return nil
	}}
	return f.pool(t, 8, opts...)
}

// obeying takes d, unless its context ends first.
func obeying(d time.Duration) task {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return 1, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestOneBadItemCostsNoCostlyWorker(t *testing.T) {
	throughEach(t, []string{"Map", "Group", "Stream"}, func(t *testing.T, way string) {
		p := costlyPool(t)
		jobs := slices.Repeat([]task{obeying(20 * time.Millisecond)}, 100)
		jobs[0] = after(5*time.Millisecond, fail(errBoom))
		assert.LessOrEqual(t, timeTaken(func() { require.ErrorIs(t, runAll(background, p, way, jobs), errBoom) }), 25*time.Millisecond)
		advance(time.Minute)
		assert.Zero(t, p.Stats().Replaced)
	})
}

func TestAStoppedBatchCancelsItsJobsOnceAWorkerCouldHaveBeenBuilt(t *testing.T) {
	throughEach(t, []string{"Map", "Group", "Stream"}, func(t *testing.T, way string) {
		p := costlyPool(t)
		jobs := []task{after(time.Second, fail(errBoom)), obeyContext}
		assert.Equal(t, 3*time.Second, timeTaken(func() { require.ErrorIs(t, runAll(background, p, way, jobs), errBoom) }))
	})
}

func TestACallersCancelReachesABatchOnCostlyWorkersAtOnce(t *testing.T) {
	throughEach(t, []string{"Map", "Group", "Stream"}, func(t *testing.T, way string) {
		p := costlyPool(t)
		jobs := []task{after(time.Second/2, fail(errBoom)), obeyContext}
		assert.Equal(t, time.Second, timeTaken(func() { require.Error(t, runAll(timeout(t, time.Second), p, way, jobs)) }))
	})
}

func TestLosingAFifthOfTheWorkersTimeToRebuildingIsReportedOnceWithTheRemedies(t *testing.T) {
	reportsWhenOneIn := func(n int) (reports []error) {
		synctest.Test(t, func(t *testing.T) {
			errs, handler := handled()
			p := costlyPool(t, handler)
			var callers sync.WaitGroup
			for i := range 4000 {
				job := obeying(80 * time.Millisecond)
				if i%n == 0 {
					job = obeyContext
				}
				callers.Go(func() { _, _ = p.Process(timeout(t, 200*time.Millisecond), job) })
				time.Sleep(20 * time.Millisecond)
			}
			callers.Wait()
			reports = errs.all()
		})
		return reports
	}
	assert.Empty(t, reportsWhenOneIn(500))
	reports := reportsWhenOneIn(40)
	require.Len(t, reports, 1)
	assert.ErrorContains(t, reports[0], "WithReuseAfterCancel")
}

func TestFloodsAtALowerPriorityGetNoUrgentJobRefusedOrBlocked(t *testing.T) {
	routes{kinds: typedKinds, opts: []tunny.Option{laneOfCaller(), tunny.WithMaxWaiting(64), tunny.WithQueueSize(64)}}.each(t, func(t *testing.T, r *route) {
		for i := range 8 * 20 {
			r.start(withCaller(t.Context(), tunny.Lane{Key: strconv.Itoa(i % 8)}), sleep(time.Second))
		}
		var urgent []*pending[int]
		for range 5 {
			urgent = append(urgent, r.start(withCaller(background, tunny.Lane{Key: "urgent", Priority: 1}), give(1)))
		}
		assert.Equal(t, time.Second, timeTaken(func() { startsOf(t, urgent...) }))
	})
}

func TestJobsCutShortOnAClosedPoolAreNotReportedAsRebuilding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		p := costlyPool(t, handler)
		for range 4 {
			process(timeout(t, time.Second), p, after(3*time.Second, obeyContext))
		}
		require.Error(t, p.Shutdown(timeout(t, 2*time.Second)))
		p.Close()
		assert.Empty(t, errs.all())
	})
}
