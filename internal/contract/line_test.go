package contract_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestWaitingCallsAreServedInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		var order log[int]
		var want []int
		for i := range 50 {
			process(background, p, note(&order, i))
			want = append(want, i)
		}
		g.open()
		synctest.Wait()
		assert.Equal(t, want, order.all())
	})
}

func TestAnAbandonedJobKeepsItsWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		begin := time.Now()
		require.Error(t, errOf(p.Process(timeout(t, time.Second), sleep(time.Minute))))
		assert.Equal(t, time.Second, time.Since(begin))
		out, err := p.Process(background, give(2))
		require.NoError(t, err)
		assert.Equal(t, 2, out)
		assert.Equal(t, time.Minute, time.Since(begin))
	})
}

func TestThousandsOfShortDeadlinesReturnOnTimeAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		g := occupy(t, p, 2)
		var runs atomic.Int64
		var callers sync.WaitGroup
		for i := range 3000 {
			callers.Go(func() {
				begin, limit := time.Now(), time.Duration(1+i%50)*time.Millisecond
				assert.Equal(t, context.DeadlineExceeded, errOf(p.Process(timeout(t, limit), count(&runs))))
				assert.Equal(t, limit, time.Since(begin))
			})
		}
		callers.Wait()
		assert.Equal(t, tunny.Stats{Size: 2, Workers: 2, Busy: 2, Cancelled: 3000}, p.Stats())
		g.open()
		p.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestAWaiterCancelledAsTheWorkerFreesDoesNotStrandTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, opts := range [][]tunny.Option{nil, {tunny.WithInline()}} {
			p := newPool(t, 1, opts...)
			for range 300 {
				g := occupy(t, p, 1)
				ctx, cancel := context.WithCancel(background)
				process(ctx, p, give(1))
				behind := process(background, p, give(2))
				go cancel()
				g.open()
				require.NoError(t, behind.wait())
				synctest.Wait()
			}
		}
	})
}

func TestAJobThatCallsItsOwnPoolNeedNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var queued *tunny.Future[int]
		_, err := p.Process(background, func(context.Context) (_ int, err error) {
			queued, err = p.TrySubmit(background, give(7))
			assert.NoError(t, err)
			return p.Process(timeout(t, time.Second), give(1))
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		out, err := queued.Wait(background)
		require.NoError(t, err)
		assert.Equal(t, 7, out)
	})
}

func TestMaxWaitingRefusesExactlyThoseBeyondIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, tunny.WithMaxWaiting(3))
		for range 100 {
			g := newGate(t)
			var refused atomic.Int64
			for range 20 {
				go func() {
					if err := errOf(p.Process(background, g.hold)); err != nil {
						assert.Same(t, tunny.ErrOverloaded, err)
						refused.Add(1)
					}
				}()
			}
			synctest.Wait()
			require.EqualValues(t, 15, refused.Load())
			g.open()
			synctest.Wait()
		}
	})
}

func TestMaxWaitingNeverRefusesALoneCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(context.Context, int) error {
			time.Sleep(time.Millisecond)
			return nil
		}}
		for _, p := range []*taskPool{f.pool(t, 1, tunny.WithMaxWaiting(0)), newPool(t, 1, tunny.WithMaxWaiting(0))} {
			for range 2000 {
				require.NoError(t, errOf(p.Process(background, give(1))))
			}
		}
	})
}

func TestAnInlineCallRunsOnItsCallersGoroutineAndReadyOnTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var readyOn log[string]
		f := factory{onReady: func(context.Context, int) error {
			readyOn.add(goroutineID())
			return nil
		}}
		p := f.pool(t, 1, tunny.WithInline())
		var ranOn string
		require.NoError(t, errOf(p.Process(background, func(context.Context) (int, error) {
			ranOn = goroutineID()
			return 0, nil
		})))
		synctest.Wait()
		assert.Equal(t, goroutineID(), ranOn)
		assert.Len(t, readyOn.all(), 2)
		assert.NotContains(t, readyOn.all(), ranOn)
	})
}

func TestAnInlineCallWaitsForItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithInline())
		begin := time.Now()
		require.ErrorIs(t, errOf(p.Process(timeout(t, time.Second), sleep(time.Minute))), context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(begin))
	})
}

func TestGoexitInAnInlineJobEndsTheCallerAndReplacesTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1, tunny.WithInline())
		wentOn := false
		startFunc(func() {
			_, _ = p.Process(background, goexit)
			wentOn = true
		})
		assert.False(t, wentOn)
		id, err := p.Process(background, workerID)
		require.NoError(t, err)
		assert.Equal(t, 2, id)
	})
}

func goexit(context.Context) (int, error) {
	runtime.Goexit()
	return 0, nil
}
