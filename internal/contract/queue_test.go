package contract_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestQueuedJobsStartInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(10))
		var order log[int]
		var want []int
		for i := range 500 {
			require.NoError(t, p.Go(background, note(&order, i)))
			want = append(want, i)
		}
		p.Close()
		assert.Equal(t, want, order.all())
	})
}

func TestTrySubmitAcceptsExactlyTheWorkersAndTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueSize := range []int{0, 1, 5} {
			for _, opts := range [][]tunny.Option{nil, {tunny.WithIdleTimeout(time.Minute, 1)}} {
				p := newPool(t, 4, append(opts, tunny.WithQueueSize(queueSize))...)
				g := newGate(t)
				for range 4 + queueSize {
					require.NoError(t, errOf(p.TrySubmit(background, g.hold)))
				}
				assert.Same(t, tunny.ErrOverloaded, errOf(p.TrySubmit(background, g.hold)))
				synctest.Wait()
				assert.Equal(t, tunny.Stats{Size: 4, Workers: 4, Busy: 4, Queued: queueSize, Rejected: 1}, p.Stats())
			}
		}
	})
}

func TestWithNoQueueALoneProducerIsNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(0))
		for range 3000 {
			f, err := p.TrySubmit(background, give(1))
			require.NoError(t, err)
			require.NoError(t, errOf(f.Wait(background)))
		}
	})
}

func TestBlockedProducersGetRoomInOrderAsItComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueSize := range []int{0, 1} {
			p := newPool(t, 1, tunny.WithQueueSize(queueSize))
			for range 1 + queueSize {
				submit(background, t, p, sleep(time.Second))
			}
			begin := time.Now()
			produce := func() (time.Duration, error) {
				err := p.Go(background, sleep(time.Second))
				return time.Since(begin), err
			}
			first, second := start(produce), start(produce)
			require.NoError(t, errors.Join(first.wait(), second.wait()))
			assert.Equal(t, time.Second, first.out)
			assert.Equal(t, 2*time.Second, second.out)
		}
	})
}

func TestAProducerThatGivesUpLeavesNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := newPool(t, 1, tunny.WithQueueSize(0))
		g := occupy(t, p, 1)
		assert.Equal(t, context.DeadlineExceeded, p.Go(timeout(t, time.Second), count(&runs)))
		assert.Equal(t, context.DeadlineExceeded, errOf(p.Submit(timeout(t, time.Second), count(&runs))))
		g.open()
		p.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestAJobCancelledInTheQueueSettlesAndFreesItsPlaceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := newPool(t, 1, tunny.WithQueueSize(1))
		g := occupy(t, p, 1)
		ctx, cancel := context.WithCancel(background)
		f := submit(ctx, t, p, count(&runs))
		producer := start(func() (int, error) { return 0, p.Go(background, give(1)) })
		cancel()
		assert.True(t, ready(f.Done()))
		assert.True(t, producer.returned())
		assert.Same(t, context.Canceled, errOf(f.Wait(background)))
		g.open()
		p.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestAFutureSettlesWithItsContextWhileItsJobRunsOn(t *testing.T) {
	for _, queueSize := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			p := new(factory).pool(t, 1, tunny.WithQueueSize(queueSize))
			begin := time.Now()
			require.Error(t, errOf(submit(timeout(t, time.Second), t, p, sleep(time.Hour)).Wait(background)))
			assert.Equal(t, time.Second, time.Since(begin))
		})
	}
}

func TestEachQueuedJobOfABurstHasAWorkerBuiltForItAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &factory{onBuild: takeASecond}
		p := f.pool(t, 100, tunny.WithIdleTimeout(time.Hour, 0))
		for range 10 {
			require.NoError(t, p.Go(background, sleep(time.Minute)))
			synctest.Wait()
		}
		assert.EqualValues(t, 10, f.attempts.Load())
	})
}

func TestWithNoQueueACallGetsItsShareBesideJobsThatFoundWorkersIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 4, tunny.WithQueueSize(0))
		for _, d := range []time.Duration{time.Hour, time.Hour, time.Hour, time.Second} {
			require.NoError(t, p.Go(background, sleep(d)))
		}
		producer := startFunc(func() { assert.NoError(t, p.Go(background, sleep(time.Hour))) })
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, errOf(p.Process(background, give(1)))) }))
		<-producer.done
	})
}

func TestAProducerDoesNotWaitForAWorkerThatIsToBeBuiltForIt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the one worker has yet to wake
	synctest.Test(t, func(t *testing.T) {
		f := &factory{onBuild: takeASecond}
		byCaller := tunny.WithLanes(func(ctx context.Context, _ task) tunny.Lane {
			return tunny.Lane{Key: ctx.Value(callerKey{}).(string)}
		})
		p := f.pool(t, 10, tunny.WithQueueSize(1), tunny.WithIdleTimeout(time.Hour, 1), byCaller)
		begin := time.Now()
		for _, key := range []string{"a", "b", "b"} {
			require.NoError(t, p.Go(withCaller(background, key), sleep(time.Minute)))
		}
		assert.Zero(t, time.Since(begin))
	})
}

func TestACancelAsAJobEndsDoesNotHitTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for range 500 {
			submit(timeout(t, time.Second), t, p, sleep(time.Second))
			require.NoError(t, errOf(submit(background, t, p, sleep(time.Second)).Wait(background)))
		}
	})
}

func TestGivingUpOnAWaitDoesNotAffectTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := submit(background, t, newPool(t, 1), sleep(time.Minute))
		assert.Equal(t, context.DeadlineExceeded, errOf(f.Wait(timeout(t, time.Second))))
		<-f.Done()
		for range 2 {
			out, err := f.Wait(cancelled())
			require.NoError(t, err)
			assert.Equal(t, 1, out)
		}
	})
}

func TestAnAcceptedGoJobOutlivesItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		ctx, cancel := context.WithCancel(background)
		var seen log[error]
		require.NoError(t, p.Go(ctx, func(ctx context.Context) (int, error) {
			seen.add(ctx.Err())
			return 0, nil
		}))
		cancel()
		g.open()
		p.Close()
		assert.Equal(t, []error{nil}, seen.all())
	})
}

func TestAFailedGoJobIsReportedAtOnceWithItsInputUnprinted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		p := tunny.NewFuncOf(1, func(context.Context, string) (int, error) { return 0, errBoom }, handler)
		defer p.Close()
		require.NoError(t, p.Go(background, "secret"))
		synctest.Wait()
		require.Equal(t, []error{&tunny.JobError{Input: "secret", Err: errBoom}}, errs.all())
		assert.NotContains(t, errs.all()[0].Error(), "secret")
	})
}

func TestManyWorkersOnASmallQueueNeverStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		p := newPool(t, 100, tunny.WithQueueSize(5))
		for range 30000 {
			require.NoError(t, p.Go(background, count(&runs)))
		}
		synctest.Wait()
		assert.EqualValues(t, 30000, runs.Load())
	})
}

func TestCallsQueuedJobsAndMapsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, opts := range [][]tunny.Option{nil, {tunny.WithInline()}} {
			p := newPool(t, 1, opts...)
			g := occupy(t, p, 1)
			var order log[string]
			for range 10 {
				process(background, p, note(&order, "call"))
				require.NoError(t, p.Go(background, note(&order, "queued")))
			}
			start(func() ([]int, error) { return p.Map(background, slices.Repeat([]task{note(&order, "item")}, 10)) })
			g.open()
			synctest.Wait()
			require.Len(t, order.all(), 30)
			for round := range slices.Chunk(order.all(), 3) {
				assert.ElementsMatch(t, []string{"call", "queued", "item"}, round)
			}
		}
	})
}

func TestNewWorkersTakeTurnsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueSize := range []int{0, 4, 1000} {
			p := newPool(t, 1, tunny.WithMaxJobs(1), tunny.WithQueueSize(queueSize))
			producer := startFunc(func() {
				for range 100 {
					assert.NoError(t, p.Go(background, sleep(time.Second)))
				}
			})
			assert.NoError(t, errOf(p.Process(timeout(t, 2500*time.Millisecond), give(1))))
			require.NoError(t, producer.wait())
		}
	})
}

func TestWithNoQueueALoneProducerIsNotRefusedForAnObserver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(0), tunny.WithObserver(func(context.Context, tunny.JobInfo) { time.Sleep(time.Second) }))
		for range 100 {
			require.NoError(t, errOf(p.Process(background, give(1))))
			f, err := p.TrySubmit(background, give(1))
			require.NoError(t, err)
			require.NoError(t, errOf(f.Wait(background)))
		}
	})
}

func TestASteadyProducerWithNoQueueStarvesNeitherCallsNorMaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(0), tunny.WithObserver(func(context.Context, tunny.JobInfo) {}))
		producer := startFunc(func() {
			for range 100 {
				assert.NoError(t, p.Go(background, sleep(time.Second)))
			}
		})
		assert.NoError(t, errOf(p.Process(timeout(t, 3*time.Second), give(1))))
		assert.NoError(t, errOf(p.Map(timeout(t, 3*time.Second), []task{give(1)})))
		require.NoError(t, producer.wait())
	})
}

// Jobs that join others in the queue take a quicker way in than the first.
const pastTheFirstFew = 10

func TestEveryQueuedGoJobWaitsFromItsOwnArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits log[time.Duration]
		p := newPool(t, 0, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) { waits.add(info.Wait) }))
		var want []time.Duration
		for left := pastTheFirstFew; left > 0; left-- {
			require.NoError(t, p.Go(background, give(1)))
			want = append(want, time.Duration(left)*time.Second)
			time.Sleep(time.Second)
		}
		p.SetSize(1)
		p.Close()
		assert.Equal(t, want, waits.all())
	})
}

func TestEveryQueuedGoJobHasAContextThatShutdownEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 0, quiet())
		var ended atomic.Int64
		for range pastTheFirstFew {
			require.NoError(t, p.Go(background, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return int(ended.Add(1)), nil
			}))
		}
		p.SetSize(pastTheFirstFew)
		require.ErrorIs(t, p.Shutdown(timeout(t, time.Second)), context.DeadlineExceeded)
		synctest.Wait()
		assert.EqualValues(t, pastTheFirstFew, ended.Load())
	})
}
