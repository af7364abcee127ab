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
