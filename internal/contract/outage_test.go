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

// attemptsInAMinute is about how often one slot is tried, with waits of 20 ms to 2 s less jitter.
const attemptsInAMinute = 40

// An outage fails a hook while it lasts.
type outage struct{ atomic.Bool }

func (o *outage) hook(context.Context, int) error {
	if o.Load() {
		return errBoom
	}
	return nil
}

func countDistinct[T comparable](values []T) int {
	seen := make(map[T]bool)
	for _, v := range values {
		seen[v] = true
	}
	return len(seen)
}

func TestOneQuickFailureOnAColdPoolFailsNoCall(t *testing.T) {
	for _, way := range []string{"Process", "Submit", "Map", "Stream"} {
		inBubble(t, way, func(t *testing.T) {
			f := factory{onBuild: func(_ context.Context, id int) error {
				if id == 1 {
					time.Sleep(10 * time.Millisecond)
					return errBoom
				}
				time.Sleep(100 * time.Millisecond)
				return nil
			}}
			errs, handler := handled()
			r := route{taskRunner: runnerOf(f.pool(t, 4, tunny.WithIdleTimeout(time.Minute, 0), handler)), way: way}
			var calls []*pending[int]
			for range 20 {
				calls = append(calls, r.start(background, give(1)))
			}
			for _, call := range calls {
				assert.NoError(t, call.wait())
			}
			assert.Len(t, errs.all(), 1)
		})
	}
}

func TestOneQuickFailureOnAColdClassicPoolFailsNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var readies atomic.Int64
		f := classicFactory{onReady: func() {
			if readies.Add(1) == 1 {
				time.Sleep(10 * time.Millisecond)
				panic(errBoom)
			}
			time.Sleep(100 * time.Millisecond)
		}}
		p := f.pool(t, 4, tunny.WithIdleTimeout(time.Minute, 0), quiet())
		var calls []*pending[any]
		for range 20 {
			calls = append(calls, start(func() (any, error) { return p.ProcessCtx(background, give(1)) }))
		}
		for _, call := range calls {
			assert.NoError(t, call.wait())
		}
	})
}

func TestCallsFailWhenTheLastFirstAttemptDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: func(_ context.Context, id int) error {
			if id == 2 {
				time.Sleep(time.Second)
			}
			time.Sleep(time.Millisecond)
			return errBoom
		}}
		p := f.pool(t, 2, tunny.WithIdleTimeout(time.Minute, 0), quiet())
		begin := time.Now()
		for _, call := range []*pending[int]{process(background, p, give(1)), process(background, p, give(1))} {
			assert.Same(t, errBoom, call.wait())
			assert.InDelta(t, time.Second, time.Since(begin), float64(briefly))
		}
	})
}

func TestDuringAnOutageOneSlotProbesForAllAndItsSuccessStartsTheRest(t *testing.T) {
	const size = 1000
	for name, open := range map[string]func(*testing.T, *outage, tunny.Option) controls{
		"constructor": func(t *testing.T, o *outage, handler tunny.Option) controls {
			return (&factory{onBuild: o.hook}).pool(t, 0, handler)
		},
		"first Ready": func(t *testing.T, o *outage, handler tunny.Option) controls {
			return (&factory{onReady: o.hook}).pool(t, 0, handler)
		},
		"classic constructor": func(t *testing.T, o *outage, handler tunny.Option) controls {
			return (&classicFactory{onBuild: func() {
				if o.Load() {
					panic(errBoom)
				}
			}}).pool(t, 0, handler)
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			var down outage
			errs, handler := handled()
			p := open(t, &down, handler)
			down.Store(true)
			p.SetSize(size)
			synctest.Wait()
			firstRound := len(errs.all())
			assert.LessOrEqual(t, firstRound, size)
			advance(time.Minute)
			assert.InDelta(t, attemptsInAMinute, len(errs.all())-firstRound, 10)
			down.Store(false)
			advance(2 * time.Second)
			assert.Equal(t, size, p.Stats().Idle)
		})
	}
}

func TestCallersDoNotHastenTheAttemptsOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(1, math.MaxInt)}
		p := f.pool(t, 50, tunny.WithIdleTimeout(time.Hour, 0), quiet())
		for range 600 {
			go func() { assert.Same(t, errBoom, errOf(p.Process(background, give(1)))) }()
			time.Sleep(100 * time.Millisecond)
		}
		assert.Less(t, f.attempts.Load(), int64(50+2*attemptsInAMinute))
		advance(2 * time.Second)
	})
}

func TestCloseDoesNotSitOutTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := (&factory{onBuild: failFrom(1, math.MaxInt)}).pool(t, 0, quiet())
		p.SetSize(10)
		advance(time.Minute)
		assert.Zero(t, timeTaken(p.Close))
	})
}

func TestBackoffDoublesToItsLimitAndIsShortenedAtRandom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times log[time.Time]
		f := factory{onBuild: func(ctx context.Context, id int) error {
			times.add(time.Now())
			return failFrom(2, 30)(ctx, id)
		}}
		breakWorker(t, f.pool(t, 1, quiet()))
		advance(time.Hour)
		at := times.all()[1:]
		require.Len(t, at, 30)
		var waits []time.Duration
		for i := range len(at) - 1 {
			wait, limit := at[i+1].Sub(at[i]), min(20*time.Millisecond<<i, 2*time.Second)
			assert.LessOrEqual(t, wait, limit)
			assert.GreaterOrEqual(t, wait, limit*3/4)
			waits = append(waits, wait)
		}
		assert.Greater(t, countDistinct(waits), 25)
	})
}

// noteCloses makes f add the time of each Close to closedAt.
func noteCloses(f *factory, closedAt *log[time.Time]) *factory {
	f.onClose = func(int) error {
		closedAt.add(time.Now())
		return nil
	}
	return f
}

// assertSpreadOverTheLastQuarter checks ages against a WithMaxAge of an hour.
func assertSpreadOverTheLastQuarter(t *testing.T, born time.Time, closedAt []time.Time) {
	t.Helper()
	first, last := closedAt[0].Sub(born), closedAt[len(closedAt)-1].Sub(born)
	assert.GreaterOrEqual(t, first, 45*time.Minute)
	assert.Greater(t, last-first, 2*time.Minute)
	assert.Len(t, slices.Compact(closedAt), len(closedAt))
}

func TestWorkersRebuiltAfterAnOutageDoNotAgeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down outage
		var closedAt log[time.Time]
		noteCloses(&factory{onBuild: down.hook}, &closedAt).pool(t, 16, tunny.WithMaxAge(time.Hour), quiet())
		down.Store(true)
		advance(time.Hour)
		require.Len(t, closedAt.all(), 16)
		down.Store(false)
		born := time.Now()
		advance(time.Hour + 2*time.Second)
		require.Len(t, closedAt.all(), 32)
		assertSpreadOverTheLastQuarter(t, born, closedAt.all()[16:])
	})
}

func TestPoolsStartedTogetherDoNotAgeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closedAt log[time.Time]
		born := time.Now()
		for range 10 {
			noteCloses(new(factory), &closedAt).pool(t, 1, tunny.WithMaxAge(time.Hour))
			(&classicFactory{onTerminate: func() { closedAt.add(time.Now()) }}).pool(t, 1, tunny.WithMaxAge(time.Hour))
		}
		advance(time.Hour)
		require.Len(t, closedAt.all(), 20)
		assertSpreadOverTheLastQuarter(t, born, closedAt.all())
	})
}

func TestEveryWorkersMaxJobsIsShortenedAtRandomByUpToAQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids, err := new(factory).pool(t, 1, tunny.WithMaxJobs(100)).Map(background, slices.Repeat([]task{workerID}, 3000))
		require.NoError(t, err)
		jobs := make([]int, slices.Max(ids))
		for _, id := range ids {
			jobs[id-1]++
		}
		jobs = jobs[:len(jobs)-1] // the last worker has some left
		assert.LessOrEqual(t, slices.Max(jobs), 100)
		assert.GreaterOrEqual(t, slices.Min(jobs), 75)
		assert.Greater(t, countDistinct(jobs), 5)
	})
}
