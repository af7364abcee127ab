package contract_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func goroutineID() string {
	stack := make([]byte, 64)
	return strings.Fields(string(stack[:runtime.Stack(stack, false)]))[1]
}

func TestAClassicConstructorRunsOnTheGoroutineThatAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var goroutines []string // no lock: -race shows any overlap
		f := classicFactory{onBuild: func() { goroutines = append(goroutines, goroutineID()) }}
		p := tunny.New(3, f.build)
		defer p.Close()
		p.SetSize(5)
		assert.Equal(t, slices.Repeat([]string{goroutineID()}, 5), goroutines)
	})
}

func TestClassicReplacementsAreBuiltOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := classicFactory{onBuild: func() { time.Sleep(time.Second) }}
		p := f.pool(t, 3, quiet())
		for range 3 {
			require.Error(t, errOf(p.ProcessCtx(background, task(explode))))
		}
		time.Sleep(2500 * time.Millisecond)
		assert.EqualValues(t, 3+2, f.built.Load())
	})
}

func TestAPanicInTheConstructorReachesNewAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		f.onBuild = func() {
			if f.built.Load() == 2 {
				panic("no third")
			}
		}
		assert.ErrorContains(t, panicOf(t, func() { tunny.New(5, f.build, quiet()) }), "no third")
		assert.EqualValues(t, 2, f.built.Load())
		assert.EqualValues(t, 2, f.terminated.Load())
	})
}

func TestAPanicInTheConstructorDuringSetSizeIsReportedAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts atomic.Int64
		f := classicFactory{onBuild: func() {
			if attempts.Add(1) == 2 {
				panic("not now")
			}
		}}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		p.SetSize(3)
		time.Sleep(time.Second)
		assert.Len(t, errs.all(), 1)
		assert.Equal(t, 3, p.Stats().Idle)
	})
}

func TestBlockUntilReadyRunsAtTheStartAndAfterEachJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		p := f.pool(t, 1)
		for job := range 3 {
			assert.EqualValues(t, 1+job, f.readied.Load())
			p.Process(give(1))
			synctest.Wait()
		}
	})
}

func TestAWorkerThatIsNotReadyGetsNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready := make(chan struct{})
		f := classicFactory{onReady: func() { <-ready }}
		p := f.pool(t, 1)
		call := startFunc(func() { p.Process(give(1)) })
		assert.False(t, call.returned())
		close(ready)
		assert.True(t, call.returned())
	})
}

func TestAQuickInterruptHasReturnedWhenTheCallDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		interrupted := false // no lock: -race shows a call that returns too soon
		f := classicFactory{onInterrupt: func() {
			time.Sleep(time.Millisecond)
			interrupted = true
		}}
		p := f.pool(t, 1)
		assert.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(task(untilCancelled), time.Second)))
		assert.True(t, interrupted)
	})
}

func TestAJobIsInterruptedOnceHoweverManyReasonsMeet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		p := f.pool(t, 1, tunny.WithJobTimeout(time.Second))
		call := start(func() (any, error) { return p.ProcessCtx(timeout(t, time.Second), sleep(time.Minute)) })
		require.Error(t, p.Shutdown(timeout(t, time.Second)))
		require.Error(t, call.wait())
		p.Close()
		assert.EqualValues(t, 1, f.interrupted.Load())
	})
}

func TestNeitherAWaitingCallNorCloseInterrupts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		p := f.pool(t, 1)
		startFunc(func() { p.Process(sleep(time.Minute)) })
		require.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(give(1), time.Second)))
		require.Equal(t, context.DeadlineExceeded, errOf(p.ProcessCtx(timeout(t, time.Second), give(1))))
		p.Close()
		assert.Zero(t, f.interrupted.Load())
	})
}

func TestASlowInterruptDoesNotHitTheNextJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := classicFactory{onInterrupt: func() { time.Sleep(500 * time.Millisecond) }}
		p := f.pool(t, 1)
		first := start(func() (any, error) { return p.ProcessTimed(sleep(1100*time.Millisecond), time.Second) })
		second := p.Process(task(func(ctx context.Context) (int, error) {
			time.Sleep(time.Minute)
			return 2, ctx.Err()
		}))
		assert.Same(t, tunny.ErrJobTimedOut, first.wait())
		assert.Equal(t, 2, second)
		assert.EqualValues(t, 1, f.built.Load())
	})
}

func TestAnInterruptThatBlocksCostsTheCallerMillisecondsAndTheWorkerItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unblock := make(chan struct{})
		defer close(unblock)
		f := classicFactory{onInterrupt: func() { <-unblock }}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		begin := time.Now()
		require.Error(t, errOf(p.ProcessTimed(sleep(5*time.Second), time.Second)))
		assert.Less(t, time.Since(begin), time.Second+5*time.Millisecond)

		assert.Equal(t, 1, p.Process(give(1)))
		assert.Equal(t, 6*time.Second, time.Since(begin))
		assert.EqualValues(t, 1, f.terminated.Load())
		require.Len(t, errs.all(), 1)
		assert.ErrorContains(t, errs.all()[0], "Interrupt")
		assert.Zero(t, timeTaken(p.Close))
	})
}

func TestAnInterruptThatPanicsIsReportedAndCostsTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := classicFactory{onInterrupt: func() { panic("kaboom") }}
		errs, handler := handled()
		p := f.pool(t, 1, handler)
		require.Same(t, tunny.ErrJobTimedOut, errOf(p.ProcessTimed(sleep(time.Minute), time.Second)))
		p.Process(give(1))
		assert.EqualValues(t, 2, f.built.Load())
		require.Len(t, errs.all(), 1)
		assert.ErrorAs(t, errs.all()[0], new(*tunny.PanicError))
	})
}

func TestAGoexitInTheConstructorLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		f.onBuild = func() {
			if f.built.Load() == 1 {
				runtime.Goexit()
			}
		}
		startFunc(func() { tunny.New(3, f.build) })
		assert.EqualValues(t, 1, f.terminated.Load())
	})
}
