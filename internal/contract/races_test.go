package contract_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// These tests aim at moments a few instructions long. Where they can, they hold
// one open from inside a context's method.

type hookedContext struct {
	context.Context
	beforeDone, afterErr func()
}

func (c hookedContext) Done() <-chan struct{} {
	callHook(c.beforeDone)
	return c.Context.Done()
}

func (c hookedContext) Err() error {
	defer callHook(c.afterErr)
	return c.Context.Err()
}

func TestACallerSlowToReadItsResultDoesNotLoseItToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		require.NoError(t, errOf(p.Process(background, give(0))))
		slow := process(hookedContext{Context: background, beforeDone: func() { time.Sleep(time.Second) }}, p, give(1))
		next := process(background, p, give(2))
		require.NoError(t, errors.Join(slow.wait(), next.wait()))
		assert.Equal(t, []int{1, 2}, []int{slow.out, next.out})
	})
}

func TestACancelJustAfterAnyLookAtTheContextIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for look := range int64(3) {
			p := newPool(t, 1)
			ctx, cancel := context.WithCancel(background)
			var looks atomic.Int64
			begin := time.Now()
			_, err := p.Process(hookedContext{Context: ctx, afterErr: func() {
				if looks.Add(1) == 1+look {
					cancel()
					time.Sleep(time.Millisecond)
				}
			}}, sleep(time.Hour))
			cancel()
			assert.Same(t, context.Canceled, err)
			assert.Less(t, time.Since(begin), time.Second)
		}
	})
}

func TestATimerThatFiresAsItsCallEndsDoesNotHitTheCallersNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1)
		for range 300 {
			startFunc(func() { p.Process(sleep(time.Second)) })
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					_, _ = p.ProcessTimed(give(1), time.Second)
					assert.NoError(t, errOf(p.ProcessTimed(sleep(time.Second), time.Hour)))
				})
			}
			callers.Wait()
		}
	})
}

func TestAJobAddedAsItsGroupIsCancelledIsNotLeftInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, tunny.WithQueueSize(math.MaxInt))
		for range 300 {
			ctx, cancel := context.WithCancel(background)
			group := p.Group(ctx)
			var producers sync.WaitGroup
			for range 4 {
				producers.Go(func() {
					for i := 0; group.Go(give(1)) == nil; i++ {
						if i == 50 {
							cancel()
						}
					}
				})
			}
			producers.Wait()
			cancel()
			require.Same(t, context.Canceled, group.Wait())
		}
	})
}

func TestAJobAcceptedWithNoQueueDoesNotLoseItsWorkerToACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(0))
		for range 100 {
			require.NoError(t, errOf(p.TrySubmit(background, sleep(time.Minute))))
			require.Error(t, errOf(p.Process(timeout(t, time.Second), give(1))))
			time.Sleep(time.Hour)
		}
	})
}

func TestAProducerGetsTheRoomThatAStreakMakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queueSize, jobs = 8, 20_000
		p := newPool(t, 1, tunny.WithQueueSize(queueSize))
		var accepted atomic.Int64
		for i := range int64(jobs) {
			require.NoError(t, p.Go(background, func(context.Context) (int, error) {
				if i%4 == 0 && i+queueSize < jobs { // time passes only if the producer is parked
					time.Sleep(time.Nanosecond)
					assert.Equal(t, i+1+queueSize, accepted.Load())
				}
				return 0, nil
			}))
			accepted.Add(1)
		}
		p.Close()
	})
}

func TestAJobSlowToSeeThatItsChildHasEndedLendsToNoStranger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for range 50 {
			var strangers atomic.Int64
			require.NoError(t, errOf(p.Process(background, doing(func(ctx context.Context) {
				assert.NoError(t, errOf(submit(ctx, t, p, give(1)).Wait(hookedContext{Context: ctx, beforeDone: func() {
					time.Sleep(time.Second)
					assert.NoError(t, errOf(p.Submit(t.Context(), count(&strangers))))
					time.Sleep(time.Second)
				}})))
				assert.Zero(t, strangers.Load())
			}))))
		}
	})
}

func TestAWorkerSlowToSeeThatItsChildHasEndedCompletesNoDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 2)
		slow := process(background, p, func(ctx context.Context) (int, error) {
			return submit(ctx, t, p, sleep(time.Second)).Wait(hookedContext{Context: ctx, beforeDone: func() { time.Sleep(time.Minute) }})
		})
		assert.NoError(t, errOf(p.Process(background, func(ctx context.Context) (int, error) { return p.Process(ctx, give(1)) })))
		assert.NoError(t, slow.wait())
	})
}

func TestAShutdownJustAfterAnyLookAtTheContextIsNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for look := range int64(2) {
			p := newPool(t, 1)
			require.NoError(t, errOf(p.Process(background, give(0))))
			var looks atomic.Int64
			ctx := hookedContext{Context: t.Context(), afterErr: func() {
				if looks.Add(1) == 1+look {
					_ = p.Shutdown(cancelled())
				}
			}}
			assert.Less(t, timeTaken(func() { assert.Same(t, tunny.ErrPoolNotRunning, errOf(p.Process(ctx, sleep(time.Hour)))) }), time.Second)
		}
	})
}

func TestACallerThatIsCancelledTooLateDoesNotLoseItsResultToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, cancelsOnceSettled())
		require.NoError(t, errOf(p.Process(background, give(0))))
		slow := process(slowToTellOfItsCancel(), p, fail(errBoom))
		advance(briefly)
		next := process(background, p, give(2))
		assert.NoError(t, next.wait())
		assert.Same(t, errBoom, slow.wait())
	})
}

// slowToTellOfItsCancel returns a context for cancelsOnceSettled, whose Err then takes a second.
func slowToTellOfItsCancel() context.Context {
	ctx, cancel := context.WithCancel(background)
	return hookedContext{Context: withCaller(ctx, cancel), afterErr: func() {
		if ctx.Err() != nil {
			time.Sleep(time.Second)
		}
	}}
}

// cancelsOnceSettled cancels a job's context just before its result is delivered.
func cancelsOnceSettled() tunny.Option {
	return tunny.WithObserver(func(ctx context.Context, _ tunny.JobInfo) {
		if cancel, ok := ctx.Value(callerKey{}).(context.CancelFunc); ok {
			cancel()
			time.Sleep(time.Millisecond)
		}
	})
}
