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
	"github.com/tunny/tunny/internal/loadtest"
)

// The callers of overloadOneWorker go after overloadPatience, and its jobs take overloadJob.
const (
	overloadPatience = 100 * time.Millisecond
	overloadJob      = 20 * time.Millisecond
)

// overloadOneWorker offers twice what one worker can do, and lets it finish.
func overloadOneWorker(caller loadtest.Caller, serve loadtest.Server) loadtest.Calls {
	tr := loadtest.Usual(loadtest.Even, caller, 3*time.Second, 1)
	tr.Size, tr.Mean, tr.Patience = 1, overloadJob, overloadPatience
	defer time.Sleep(overloadJob)
	return tr.Steady(2).Offer(serve)
}

// overloadedPool has one idle worker, and has just seen jobs wasted on such callers.
func overloadedPool(t *testing.T, caller loadtest.Caller, opts ...tunny.Option) *taskPool {
	p := newPool(t, 1, opts...)
	overloadOneWorker(caller, func(ctx context.Context, job time.Duration) error { return errOf(p.Process(ctx, sleep(job))) })
	return p
}

// lateAndFresh makes two calls that take no time. When the worker comes free, the
// first has waited for the given time, and the second has only just arrived.
func lateAndFresh(t *testing.T, p *taskPool, lateCtx context.Context, wait time.Duration) (started []string, lateErr error) { //nolint:revive // t comes first in a test helper
	var order log[string]
	busy := occupy(t, p, 1)
	late := process(lateCtx, p, note(&order, "late"))
	time.Sleep(wait)
	fresh := process(timeout(t, overloadPatience), p, note(&order, "fresh"))
	busy.open()
	require.NoError(t, fresh.wait())
	lateErr = late.wait()
	return order.all(), lateErr
}

const nearlyAllPatience = overloadPatience - time.Millisecond

func TestCallsKeepTheirOrderUntilJobsAreWasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, err := lateAndFresh(t, newPool(t, 1, tunny.WithShedding()), timeout(t, overloadPatience), nearlyAllPatience)
		assert.NoError(t, err)
		assert.Equal(t, []string{"late", "fresh"}, started)
	})
}

func TestWhoIsPassedOverAfterAnOverload(t *testing.T) {
	deadline := func(d time.Duration) func(*testing.T) context.Context {
		return func(t *testing.T) context.Context { return timeout(t, d) }
	}
	uncancellable := func(*testing.T) context.Context { return background }
	inOrder, passedOver := []string{"late", "fresh"}, []string{"fresh", "late"}
	shedding, strict := []tunny.Option{tunny.WithShedding()}, []tunny.Option{tunny.WithStrictOrder()}
	for name, row := range map[string]struct {
		wastedOn    loadtest.Caller
		opts        []tunny.Option
		ctx         func(*testing.T) context.Context
		pause, wait time.Duration
		started     []string
		err         error
	}{
		"a call near its deadline is served when there is nothing better": {loadtest.HasDeadline, nil, deadline(overloadPatience), 0, nearlyAllPatience, passedOver, nil},
		"WithShedding refuses it":                                 {loadtest.HasDeadline, shedding, deadline(overloadPatience), 0, nearlyAllPatience, []string{"fresh"}, tunny.ErrOverloaded},
		"WithStrictOrder keeps its place":                         {loadtest.HasDeadline, strict, deadline(overloadPatience), 0, nearlyAllPatience, inOrder, nil},
		"what was learned fades":                                  {loadtest.HasDeadline, shedding, deadline(overloadPatience), time.Minute, nearlyAllPatience, inOrder, nil},
		"a call with time in hand keeps its place":                {loadtest.HasDeadline, shedding, deadline(overloadPatience), 0, overloadPatience / 4, inOrder, nil},
		"a call with a distant deadline keeps its place":          {loadtest.HasDeadline, shedding, deadline(time.Second), 0, nearlyAllPatience, inOrder, nil},
		"a call that may hang up is passed over, and not refused": {loadtest.HangsUp, shedding, (*testing.T).Context, 0, nearlyAllPatience, passedOver, nil},
		"so is one with a distant deadline":                       {loadtest.HangsUp, shedding, deadline(time.Second), 0, nearlyAllPatience, passedOver, nil},
		"one that far outwaits the others gets its place back":    {loadtest.HangsUp, nil, (*testing.T).Context, 0, 4 * overloadPatience, inOrder, nil},
		"a call that cannot be cancelled keeps its place":         {loadtest.HangsUp, shedding, uncancellable, 0, nearlyAllPatience, inOrder, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := overloadedPool(t, row.wastedOn, row.opts...)
				time.Sleep(row.pause)
				started, err := lateAndFresh(t, p, row.ctx(t), row.wait)
				assert.Equal(t, row.err, err)
				assert.Equal(t, row.started, started)
			})
		})
	}
}

func TestACallThatIsPassedOverLeavesAsItWouldHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overloadedPool(t, loadtest.HasDeadline)
		var runs atomic.Int64
		begin := time.Now()
		process(background, p, sleep(nearlyAllPatience))
		late := process(timeout(t, overloadPatience), p, count(&runs))
		process(background, p, sleep(overloadJob))
		assert.Equal(t, context.DeadlineExceeded, late.wait())
		assert.Equal(t, overloadPatience, time.Since(begin))
		assert.Zero(t, runs.Load())
	})
}

func TestSheddingRefusesNoCallThatHasTheWorkerToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := overloadedPool(t, loadtest.HasDeadline, tunny.WithShedding())
		process(background, p, sleep(nearlyAllPatience))
		assert.NoError(t, errOf(p.Process(timeout(t, overloadPatience), give(1))))
	})
}

func TestTheTimeoutOfProcessTimedCountsAsADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1, tunny.WithShedding())
		calls := overloadOneWorker(loadtest.Uncancellable, func(_ context.Context, job time.Duration) error {
			return errOf(p.ProcessTimed(sleep(job), overloadPatience))
		})
		refused := calls.Where(func(c loadtest.Call) bool { return c.Err == tunny.ErrOverloaded }) //nolint:errorlint // it arrives bare
		assert.Less(t, calls.Failed(), 0.6)
		assert.Greater(t, len(refused), len(calls)/4)
		assert.EqualValues(t, len(refused), p.Stats().Rejected)
	})
}

func TestJobsThatOutlastTheirCallersAreNoSignOfOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for range 20 {
			process(background, p, sleep(overloadPatience*3/4))
			require.Error(t, errOf(p.Process(timeout(t, overloadPatience), sleep(2*overloadPatience))))
			time.Sleep(2 * overloadPatience)
		}
		started, _ := lateAndFresh(t, p, timeout(t, overloadPatience), nearlyAllPatience)
		assert.Equal(t, []string{"late", "fresh"}, started)
	})
}

// poolOverloadedByFutures is overloadedPool for the queue, which learns apart from the calls.
func poolOverloadedByFutures(t *testing.T, opts ...tunny.Option) *taskPool {
	p := newPool(t, 1, opts...)
	overloadOneWorker(loadtest.HasDeadline, func(ctx context.Context, job time.Duration) error {
		return runnerOf(p).enter(ctx, "Submit", sleep(job))
	})
	return p
}

func TestWhichQueuedJobsArePassedOverAfterAnOverload(t *testing.T) {
	passedOver, inOrder := []string{"fresh", "late", "late too"}, []string{"late", "late too", "fresh"}
	for way, want := range map[string][]string{"Go": inOrder, "Submit": {"fresh", "late too", "late"}, "Group": passedOver, "Stream": passedOver} {
		inBubble(t, way, func(t *testing.T) {
			p := poolOverloadedByFutures(t, tunny.WithShedding())
			var order log[string]
			busy, ctx := occupy(t, p, 1), timeout(t, overloadPatience)
			jobs := []task{note(&order, "late"), note(&order, "late too")}
			switch way {
			case "Group":
				group := p.Group(ctx)
				require.NoError(t, errors.Join(group.Go(jobs[0]), group.Go(jobs[1])))
			case "Stream":
				startFunc(func() { collect(p.Stream(ctx, slices.Values(jobs))) })
			default:
				require.NoError(t, errors.Join(runnerOf(p).queue(ctx, way, jobs[0]), runnerOf(p).queue(ctx, way, jobs[1])))
			}
			time.Sleep(nearlyAllPatience)
			submit(timeout(t, overloadPatience), t, p, note(&order, "fresh"))
			busy.open()
			synctest.Wait()
			assert.Equal(t, want, order.all())
		})
	}
}

func TestAGroupThatHasBegunIsNotPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOverloadedByFutures(t)
		var order log[string]
		group := p.Group(timeout(t, overloadPatience))
		require.NoError(t, group.Go(sleep(nearlyAllPatience)))
		require.NoError(t, group.Go(note(&order, "begun")))
		time.Sleep(nearlyAllPatience - 1)
		submit(timeout(t, overloadPatience), t, p, note(&order, "fresh"))
		require.NoError(t, group.Wait())
		synctest.Wait()
		assert.Equal(t, []string{"begun", "fresh"}, order.all())
	})
}

func TestStrictOrderPassesOverNoFuture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := poolOverloadedByFutures(t, tunny.WithStrictOrder())
		var order log[string]
		busy := occupy(t, p, 1)
		submit(timeout(t, overloadPatience), t, p, note(&order, "late"))
		time.Sleep(nearlyAllPatience)
		submit(timeout(t, overloadPatience), t, p, note(&order, "fresh"))
		busy.open()
		synctest.Wait()
		assert.Equal(t, []string{"late", "fresh"}, order.all())
	})
}
