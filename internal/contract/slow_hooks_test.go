package contract_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// slowlyHandled is handled, with a handler that takes two minutes, which is longer than a stall.
func slowlyHandled() (*log[error], tunny.Option) {
	errs := new(log[error])
	return errs, tunny.WithErrorHandler(func(err error) {
		time.Sleep(2 * time.Minute)
		errs.add(err)
	})
}

// requireOnlyReport closes p, which waits for the handler, and checks that errBoom was all it got.
func requireOnlyReport(t *testing.T, p controls, errs *log[error]) {
	t.Helper()
	p.Close()
	require.Len(t, errs.all(), 1)
	require.ErrorIs(t, errs.all()[0], errBoom)
}

// panicsOnce returns a hook that panics the first time it is called.
func panicsOnce() func() {
	var called atomic.Bool
	return func() {
		if !called.Swap(true) {
			panic(errBoom)
		}
	}
}

func TestASlowHandlerCostsAPanickingJobsCallerAndWorkerMilliseconds(t *testing.T) {
	errs, handler := slowlyHandled()
	routes{except: []string{"classic Process"}, opts: []tunny.Option{handler}}.each(t, func(t *testing.T, r *route) {
		*errs = log[error]{}
		assert.Less(t, timeTaken(func() {
			_ = r.run(background, doing(func(context.Context) { panic(errBoom) }))
			require.NoError(t, r.run(background, give(1)))
		}), briefly)
		requireOnlyReport(t, r, errs)
	})
}

func TestASlowHandlerCostsTheCallerOfAFailedObserverMilliseconds(t *testing.T) {
	errs, handler := slowlyHandled()
	var observe func()
	rs := routes{opts: []tunny.Option{handler, tunny.WithObserver(func(context.Context, tunny.JobInfo) { observe() })}}
	for name, call := range map[string]func(*testing.T, *route){
		"success":   func(t *testing.T, r *route) { require.NoError(t, r.run(background, give(1))) },
		"abandoned": func(t *testing.T, r *route) { _ = r.run(timeout(t, 1), sleep(2)) },
		"refused":   func(_ *testing.T, r *route) { _ = r.run(timeout(t, 0), give(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			rs.each(t, func(t *testing.T, r *route) {
				*errs, observe = log[error]{}, panicsOnce()
				assert.Less(t, timeTaken(func() {
					call(t, r)
					require.NoError(t, r.run(background, give(1)))
				}), briefly)
				requireOnlyReport(t, r, errs)
			})
		})
	}
}

func TestASlowHandlerCostsTheCallersAroundAFailedHookMilliseconds(t *testing.T) {
	sites := hookSites()
	for _, name := range []string{"discard", "Ready", "BlockUntilReady", "Interrupt"} {
		inBubble(t, name, func(t *testing.T) {
			var armed atomic.Bool
			errs, handler := slowlyHandled()
			p, provoke := sites[name](t, func() {
				if armed.CompareAndSwap(true, false) {
					panic(errBoom)
				}
			}, handler)
			armed.Store(true)
			assert.Less(t, timeTaken(provoke), time.Second+briefly)
			time.Sleep(time.Second) // for an abandoned job to return
			assert.Less(t, timeTaken(func() { require.NoError(t, p.enter(background, "Submit", give(1))) }), briefly)
			requireOnlyReport(t, p, errs)
		})
	}
}

func TestASlowHandlerDelaysNeitherAConstructorsErrorNorItsNextAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := slowlyHandled()
		p := (&factory{onBuild: failFrom(1, 1)}).pool(t, 1, handler, tunny.WithIdleTimeout(time.Hour, 0))
		assert.Less(t, timeTaken(func() { assert.Same(t, errBoom, errOf(p.Process(background, give(1)))) }), briefly)
		assert.Less(t, timeTaken(func() { assert.Equal(t, 2, idOfNextWorker(t, p)) }), 20*time.Millisecond+briefly)
		requireOnlyReport(t, p, errs)
	})
}

func TestASlowHandlerDelaysNeitherAReplacementNorAShrinkAfterAFailedClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := slowlyHandled()
		f := factory{onClose: func(int) error { return errBoom }}
		p := f.pool(t, 1, handler)
		assert.Less(t, timeTaken(func() {
			breakWorker(t, p)
			assert.Equal(t, 2, idOfNextWorker(t, p))
			p.SetSize(0)
		}), briefly)
		p.Close()
		assert.Len(t, errs.all(), 2)
	})
}

func TestAWorkerWaitsThreeMillisecondsForAHandlerAndCloseUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := slowlyHandled()
		p := newPool(t, 1, handler)
		begin := time.Now()
		require.NoError(t, p.Go(background, fail(errBoom)))
		require.NoError(t, errOf(submit(background, t, p, give(1)).Wait(background)))
		assert.LessOrEqual(t, time.Since(begin), 3*time.Millisecond)
		requireOnlyReport(t, p, errs)
		assert.Equal(t, 2*time.Minute, time.Since(begin))
	})
}

func TestABlockedHandlerHoldsUpGoButNoWorkerAndLosesNoReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, jobs = 4, 1500
		var g *gate
		p := newPool(t, size, tunny.WithQueueSize(jobs), tunny.WithErrorHandler(func(error) { _, _ = g.hold(background) }))
		g = newGate(t)
		for range jobs {
			require.NoError(t, p.Go(background, fail(errBoom)))
		}
		advance(time.Hour)
		assert.EqualValues(t, 1024, g.entered.Load())
		assert.Zero(t, timeTaken(func() { assert.NoError(t, errOf(p.Process(background, give(1)))) }))
		assert.Equal(t, context.DeadlineExceeded, p.Go(timeout(t, time.Second), give(1)))
		producer := start(func() (int, error) { return 0, p.Go(background, give(1)) })
		g.open()
		require.NoError(t, producer.wait())
		p.Close()
		assert.EqualValues(t, jobs, g.entered.Load())
	})
}

func TestACallDoesNotWaitBehindASlowObserverBesideFreeSlots(t *testing.T) {
	var slow atomic.Bool
	observer := tunny.WithObserver(func(context.Context, tunny.JobInfo) {
		if slow.Swap(false) {
			time.Sleep(time.Minute)
		}
	})
	for _, opts := range [][]tunny.Option{{observer}, {observer, tunny.WithIdleTimeout(time.Hour, 0)}, {observer, tunny.WithIdleTimeout(time.Hour, 1)}} {
		routes{size: 8, opts: opts}.each(t, func(t *testing.T, r *route) {
			slow.Store(true)
			first := r.start(background, give(1))
			assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, give(1))) }))
			require.NoError(t, first.wait())
		})
	}
}
