package contract_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestGrowingServesWaitingCallsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		for range 3 {
			process(background, p, g.hold)
		}
		p.SetSize(4)
		synctest.Wait()
		assert.EqualValues(t, 4, g.entered.Load())
	})
}

func TestShrinkingTakesIdleWorkersFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 10)
		occupy(t, p, 2)
		p.SetSize(2)
		assert.Equal(t, 2, f.live())
		assert.Equal(t, tunny.Stats{Size: 2, Workers: 2, Busy: 2}, p.Stats())
	})
}

func TestShrinkingEndsAReadyThatBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onReady: func(ctx context.Context, id int) error {
			if id > 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}}
		p := f.pool(t, 3)
		occupy(t, p, 1)
		p.SetSize(1)
		assert.Equal(t, 1, f.live())
	})
}

func TestShrinkingStartsNoJobBeyondTheNewSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 3)
		for i := range 3 {
			process(background, p, sleep(time.Duration(1+i)*time.Second))
		}
		begin := time.Now()
		next := process(background, p, give(1))
		p.SetSize(1)
		assert.Equal(t, 2*time.Second, time.Since(begin))
		require.NoError(t, next.wait())
		assert.Equal(t, 3*time.Second, time.Since(begin))
	})
}

func TestAShrinkThatWaitsBlocksNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		occupy(t, p, 2)
		shrink := startFunc(func() { p.SetSize(1) })
		assert.False(t, shrink.returned())
		assert.Equal(t, 1, p.GetSize())
		assert.EqualValues(t, 2, p.QueueLength())
		p.SetSize(3)
		assert.True(t, shrink.returned())
		assert.Zero(t, timeTaken(func() { assert.NoError(t, errOf(p.Process(background, give(1)))) }))
	})
}

func TestShrinkingReachesWorkersInTheMiddleOfAMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 4)
		begin := time.Now()
		batch := start(func() ([]int, error) { return p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 100)) })
		p.SetSize(1)
		assert.Equal(t, time.Second, time.Since(begin))
		require.NoError(t, batch.wait())
		assert.Equal(t, 97*time.Second, time.Since(begin))
	})
}

func TestResizingUnderLoadLosesNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 50)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				for range 20 {
					assert.NoError(t, errOf(p.Process(background, sleep(time.Second))))
				}
			})
		}
		synctest.Wait()
		for _, size := range []int{10, 40, 0, 25, 1, 200, 10} {
			p.SetSize(size)
			time.Sleep(1500 * time.Millisecond)
			synctest.Wait()
			stats := p.Stats()
			assert.Equal(t, size, stats.Workers)
			assert.Equal(t, min(size, 50), stats.Busy)
		}
		callers.Wait()
		assert.EqualValues(t, 1000, p.Stats().Succeeded)
	})
}

func TestAPoolCanGrowFarBeyondItsFirstSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 16384
		p := newPool(t, 1)
		p.SetSize(size)
		synctest.Wait()
		g := newGate(t)
		for range size + 1 {
			require.NoError(t, p.Go(background, g.hold))
		}
		synctest.Wait()
		assert.Equal(t, tunny.Stats{Size: size, Workers: size, Busy: size, Queued: 1}, p.Stats())
	})
}

func TestABurstOnAFreshPoolNeverExceedsTheSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, opts := range [][]tunny.Option{nil, {tunny.WithIdleTimeout(time.Second, 0)}} {
			var f factory
			p := f.pool(t, 4, opts...)
			g := newGate(t)
			for i := range 200 {
				go func() {
					if i%2 == 0 {
						assert.NoError(t, p.Go(background, g.hold))
					} else {
						assert.NoError(t, errOf(p.Process(background, g.hold)))
					}
				}()
			}
			synctest.Wait()
			assert.EqualValues(t, 4, g.entered.Load())
			assert.EqualValues(t, 4, f.attempts.Load())
		}
	})
}

func TestIdleTimeoutStartsKeepWorkersAndTheRestOnDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 10, tunny.WithIdleTimeout(time.Minute, 2))
		assert.Equal(t, 2, f.live())
		occupy(t, p, 5)
		assert.Equal(t, 5, f.live())
		assert.Equal(t, 10, p.GetSize())
	})
}

func TestIdleTimeoutRetiresThoseThatWentUnneeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 10, tunny.WithIdleTimeout(time.Minute, 2))
		occupy(t, p, 10).open()
		for range 30 {
			require.NoError(t, errOf(p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 4))))
			time.Sleep(9 * time.Second)
		}
		assert.Equal(t, 4, f.live())
		assert.EqualValues(t, 10, f.built.Load(), "none that was needed had to be rebuilt")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, 2, f.live())
	})
}

func TestALoneCallerHasOneWorkerBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 8, tunny.WithIdleTimeout(time.Minute, 0))
		for range 3000 {
			require.NoError(t, errOf(p.Process(background, give(1))))
		}
		assert.Equal(t, 1, p.Stats().Workers)
	})
}

func TestAJobAtTheInstantOfExpiryRunsWithoutALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1, tunny.WithIdleTimeout(time.Microsecond, 0))
		for i := range 600 {
			require.NoError(t, errOf(submit(background, t, p, give(1)).Wait(background)))
			time.Sleep(time.Duration(i%5) * 500 * time.Nanosecond)
		}
	})
}

func TestAPoolOnDemandStopsRetryingWhenNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(1, math.MaxInt)}
		p := f.pool(t, 4, tunny.WithIdleTimeout(time.Minute, 0), quiet())
		assert.Same(t, errBoom, errOf(p.Process(background, give(1))))
		time.Sleep(time.Hour)
		assert.EqualValues(t, 1, f.attempts.Load())
	})
}

func TestAShrinkWaitsOnlyForTheWorkersItRemovedEvenDuringClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onClose: func(int) error {
			time.Sleep(time.Second)
			return nil
		}}
		p := f.pool(t, 2)
		process(timeout(t, time.Millisecond), p, func(context.Context) (int, error) {
			p.SetSize(1)
			return 0, nil
		})
		p.Close()
		assert.Zero(t, f.live())
	})
}

func TestAShrinkGetsInBetweenInlineCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, tunny.WithInline())
		for range 20 {
			process(background, p, sleep(time.Second))
		}
		begin := time.Now()
		p.SetSize(1)
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestASlotThatCannotBeFilledDoesNotCountAsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(2, math.MaxInt)}
		p := f.pool(t, 2, tunny.WithIdleTimeout(100*time.Millisecond, 1), quiet())
		process(background, p, sleep(10*time.Second))
		require.NoError(t, errOf(p.Process(background, give(1))))
		time.Sleep(time.Minute)
		assert.NoError(t, errOf(p.Process(background, give(1))))
	})
}

func TestTheWorkerThatQueuedJobsUseOutlastsThoseThatWentUnneeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 4, tunny.WithIdleTimeout(time.Minute, 0))
		require.NoError(t, errOf(p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 4))))
		ids := map[int]bool{}
		for range 30 {
			time.Sleep(7 * time.Second)
			id, err := submit(background, t, p, workerID).Wait(background)
			require.NoError(t, err)
			ids[id] = true
		}
		require.Equal(t, 1, p.Stats().Workers)
		assert.Len(t, ids, 1)
	})
}
