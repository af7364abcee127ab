package contract_test

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func double(payload any) any { return 2 * payload.(int) }

func TestProcessRaisesAJobsPanicWithItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1, quiet())
		err := panicOf(t, func() { p.Process(task(explode)) })
		assert.ErrorContains(t, err, "kaboom")
		assert.ErrorContains(t, err, "contract_test.explode")
		assert.ErrorAs(t, err, new(*tunny.PanicError))
	})
}

func TestProcessIsExemptFromLimitsItCouldOnlyPanicOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1, tunny.WithMaxWaiting(0), tunny.WithJobTimeout(time.Second))
		first := start(func() (any, error) { return p.Process(sleep(time.Minute)), nil })
		assert.Equal(t, 1, p.Process(sleep(time.Minute)))
		require.NoError(t, first.wait())
		assert.Equal(t, 1, first.out)
	})
}

func TestACallThatIsOverBeforeItBeginsNeverStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		var runs atomic.Int64
		p := f.pool(t, 2)
		for range 1000 {
			require.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(count(&runs), 0)))
			require.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(count(&runs), -time.Second)))
			require.Same(t, context.Canceled, errOf(p.ProcessCtx(cancelled(), count(&runs))))
		}
		synctest.Wait()
		assert.Zero(t, runs.Load())
		assert.Zero(t, f.interrupted.Load())
	})
}

func TestATimeoutCoversWaitingAndRunningTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1)
		begin := time.Now()
		startFunc(func() { p.Process(sleep(3 * time.Second)) })
		assert.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(sleep(3*time.Second), 4*time.Second)))
		assert.Equal(t, 4*time.Second, time.Since(begin))
	})
}

func TestEachTimedCallKeepsItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1)
		for _, limit := range []time.Duration{time.Hour, time.Second, time.Minute, time.Millisecond} {
			require.NoError(t, errOf(p.ProcessTimed(give(1), limit/2)))
			require.NoError(t, errOf(p.ProcessTimed(give(1), 2*limit)))
			begin := time.Now()
			assert.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(task(untilCancelled), limit)))
			assert.Equal(t, limit, time.Since(begin))
		}
	})
}

func TestAnEarlierCallsTimeoutDoesNotHitALaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1)
		require.NoError(t, errOf(p.ProcessTimed(give(1), time.Second)))
		assert.Equal(t, 1, p.Process(sleep(time.Minute)))
	})
}

func TestTheLongestTimeoutDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1)
		time.Sleep(time.Hour)
		assert.NoError(t, errOf(p.ProcessTimed(sleep(time.Hour), math.MaxInt64)))
	})
}

func TestACallWhoseTurnComesAtItsDeadlineNeverStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := new(classicFactory).pool(t, 1)
		for range 200 {
			startFunc(func() { p.Process(sleep(time.Second)) })
			require.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(count(&runs), time.Second)))
			synctest.Wait()
		}
		assert.Zero(t, runs.Load())
	})
}

func TestQueueLengthCountsWaitingAndRunningButNotAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 2)
		g := newGate(t)
		require.Error(t, errOf(p.ProcessTimed(task(g.hold), time.Second)))
		assert.Zero(t, p.QueueLength())
		for range 3 {
			startFunc(func() { p.Process(task(g.hold)) })
		}
		require.NoError(t, p.Go(background, give(1)))
		assert.EqualValues(t, 4, p.QueueLength())
		g.open()
		synctest.Wait()
		assert.Zero(t, p.QueueLength())
	})
}

func TestBadArgumentsPanicByNameAndLeaveThePoolUsable(t *testing.T) {
	var noContext context.Context
	p := newPool(t, 1)
	classic := tunny.NewFunc(1, double)
	defer classic.Close()
	future := submit(background, t, p, give(1))
	for name, c := range map[string]struct {
		naming string
		call   func()
	}{
		"New size":       {"size", func() { tunny.New(-1, new(classicFactory).build) }},
		"NewOf size":     {"size", func() { _, _ = tunny.NewOf(-1, new(factory).build) }},
		"SetSize":        {"size", func() { p.SetSize(-1) }},
		"New":            {"ctor", func() { tunny.New(1, nil) }},
		"New nil worker": {"ctor", func() { tunny.New(1, func() tunny.Worker { return nil }) }},
		"New inline":     {"WithInline", func() { tunny.New(1, new(classicFactory).build, tunny.WithInline()) }},
		"NewOf":          {"ctor", func() { _, _ = tunny.NewOf[task, int, *worker](1, nil) }},
		"NewFunc":        {"f is", func() { tunny.NewFunc(1, nil) }},
		"NewFuncOf":      {"f is", func() { tunny.NewFuncOf[int, int](1, nil) }},
		"nil option":     {"Option", func() { tunny.NewCallback(1, nil) }},
		"ProcessCtx":     {"ctx", func() { _, _ = classic.ProcessCtx(noContext, 1) }},
		"Process":        {"ctx", func() { _, _ = p.Process(noContext, give(1)) }},
		"Submit":         {"ctx", func() { _, _ = p.Submit(noContext, give(1)) }},
		"Wait":           {"ctx", func() { _, _ = future.Wait(noContext) }},
		"Go":             {"ctx", func() { _ = p.Go(noContext, give(1)) }},
		"Group":          {"ctx", func() { p.Group(noContext) }},
		"Map":            {"ctx", func() { _, _ = p.Map(noContext, nil) }},
		"Stream":         {"ctx", func() { p.Stream(noContext, slices.Values([]task{})) }},
		"Stream source":  {"source", func() { p.Stream(background, nil) }},
		"Stream2":        {"ctx", func() { p.Stream2(noContext, func(func(task, error) bool) {}) }},
		"Stream2 source": {"source", func() { p.Stream2(background, nil) }},
		"Renew":          {"ctx", func() { _ = p.Renew(noContext) }},
		"Retire":         {"ctx", func() { tunny.Retire(noContext) }},
		"NewTasks":       {"size", func() { tunny.NewTasks(-1) }},
		"stall timeout":  {"WithStallTimeout", func() { tunny.WithStallTimeout(0) }},
		"read ahead":     {"WithReadAhead", func() { tunny.WithReadAhead(0) }},
		"discard":        {"WithDiscard", func() { tunny.WithDiscard[int](nil) }},
		"lanes":          {"WithLanes", func() { tunny.WithLanes[int](nil) }},
		"both orders":    {"WithStrictOrder", func() { tunny.NewCallback(1, tunny.WithStrictOrder(), tunny.WithShedding()) }},
		"Shutdown":       {"ctx", func() { _ = p.Shutdown(noContext) }},
		"queue size":     {"WithQueueSize", func() { tunny.WithQueueSize(-1) }},
		"max waiting":    {"WithMaxWaiting", func() { tunny.WithMaxWaiting(-1) }},
		"job timeout":    {"WithJobTimeout", func() { tunny.WithJobTimeout(0) }},
		"idle timeout":   {"WithIdleTimeout: d", func() { tunny.WithIdleTimeout(0, 1) }},
		"keep":           {"keep", func() { tunny.WithIdleTimeout(1, -1) }},
		"max jobs":       {"WithMaxJobs", func() { tunny.WithMaxJobs(0) }},
		"max age":        {"WithMaxAge", func() { tunny.WithMaxAge(0) }},
		"handler":        {"WithErrorHandler", func() { tunny.WithErrorHandler(nil) }},
		"observer":       {"WithObserver", func() { tunny.WithObserver(nil) }},
	} {
		assert.ErrorContains(t, panicOf(t, c.call), c.naming, name)
	}
	require.NoError(t, errOf(p.Process(background, give(1))))
	assert.Equal(t, 2, classic.Process(1))
}

func TestAPanicRaisedThroughTwoPoolsPrintsNoStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := new(classicFactory).pool(t, 1, quiet())
		_, err := newPool(t, 1, quiet()).Process(background, func(context.Context) (int, error) {
			return inner.Process(task(explode)).(int), nil
		})
		var panicked *tunny.PanicError
		require.ErrorAs(t, err, &panicked)
		assert.EqualError(t, panicked, "panic: kaboom")
		assert.Contains(t, string(panicked.Stack), "contract_test.explode")
	})
}
