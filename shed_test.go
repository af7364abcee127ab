package tunny_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// sheddingPool has one worker, which has learnt that jobs take 10 ms.
func sheddingPool(t *testing.T) *taskPool {
	p := newPool(t, 1, tunny.WithShedding())
	for range 20 {
		require.NoError(t, errOf(p.Process(background, sleep(10*time.Millisecond))))
	}
	return p
}

func TestACallThatIsTooLateIsShedInFavourOfOneWithTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t)
		var runs atomic.Int64
		process(background, p, sleep(10*time.Millisecond))
		late := process(timeout(t, 12*time.Millisecond), p, count(&runs))
		require.NoError(t, errOf(p.Process(timeout(t, time.Second), give(1))))
		assert.Same(t, tunny.ErrOverloaded, late.wait())
		assert.Zero(t, runs.Load())
	})
}

func TestALateCallIsServedWhenNoOtherCanUseTheWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t)
		process(background, p, sleep(10*time.Millisecond))
		assert.NoError(t, errOf(p.Process(timeout(t, 12*time.Millisecond), give(1))))
	})
}

func TestSheddingReadsTheTimeoutOfProcessTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(classicFactory).pool(t, 1, tunny.WithShedding())
		startFunc(func() { p.Process(sleep(10 * time.Millisecond)) })
		late := start(func() (any, error) { return p.ProcessTimed(give(1), 12*time.Millisecond) })
		p.Process(give(1))
		assert.Same(t, tunny.ErrOverloaded, late.wait())
	})
}

// A traffic is job times around a mean, and the deadline that goes with them.
type traffic struct {
	mean, deadline time.Duration
	draw           func(r *rand.Rand, mean time.Duration) time.Duration
}

func even(_ *rand.Rand, mean time.Duration) time.Duration { return mean }

// uneven makes one job in ten eleven times as slow as the others.
func uneven(r *rand.Rand, mean time.Duration) time.Duration {
	if r.IntN(10) == 0 {
		return mean * 11 / 2
	}
	return mean / 2
}

func exponential(r *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration(r.ExpFloat64() * float64(mean))
}

// offer sends calls at random moments, at load times the pool's capacity, for
// as long as the pool needs for the given number of jobs. It returns the share
// of the workers' time that went into answers in time, and the calls refused.
func offer(p *taskPool, tr traffic, load float64, jobs int) (useful float64, refused int64) {
	r := rand.New(rand.NewPCG(1, 2))
	perJob := tr.mean / time.Duration(p.GetSize())
	end := time.Now().Add(time.Duration(jobs) * perJob)
	var spent, shed atomic.Int64
	var callers sync.WaitGroup
	for time.Now().Before(end) {
		d := tr.draw(r, tr.mean)
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(background, tr.deadline)
			defer cancel()
			_, err := p.Process(ctx, func(ctx context.Context) (int, error) {
				select {
				case <-time.After(d):
				case <-ctx.Done():
				}
				return 0, nil
			})
			if errors.Is(err, tunny.ErrOverloaded) {
				shed.Add(1)
			} else if err == nil && time.Now().Before(end) {
				spent.Add(int64(d))
			}
		})
		time.Sleep(exponential(r, time.Duration(float64(perJob)/load)))
	}
	callers.Wait()
	return float64(spent.Load()) / float64(time.Duration(jobs)*tr.mean), shed.Load()
}

var traffics = map[string]traffic{
	"even":        {10 * time.Millisecond, 100 * time.Millisecond, even},
	"tight":       {10 * time.Millisecond, 40 * time.Millisecond, even},
	"uneven":      {10 * time.Millisecond, 150 * time.Millisecond, uneven},
	"exponential": {10 * time.Millisecond, 150 * time.Millisecond, exponential},
}

func TestSheddingKeepsAnOverloadedPoolAnswering(t *testing.T) {
	for name, tr := range traffics {
		for _, load := range []float64{2, 10} {
			synctest.Test(t, func(t *testing.T) {
				useful, _ := offer(newPool(t, 8, tunny.WithShedding()), tr, load, 2000)
				assert.Greater(t, useful, 0.95, "%s at %gx", name, load)
			})
		}
	}
}

func TestSheddingRefusesNothingBelowCapacity(t *testing.T) {
	for name, tr := range traffics {
		synctest.Test(t, func(t *testing.T) {
			_, refused := offer(newPool(t, 8, tunny.WithShedding()), tr, 0.7, 5000)
			assert.Zero(t, refused, name)
		})
	}
}

func TestSheddingFollowsJobTimesThatChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 8, tunny.WithShedding())
		for _, mean := range []time.Duration{2 * time.Millisecond, 40 * time.Millisecond, 2 * time.Millisecond} {
			useful, _ := offer(p, traffic{mean, 100 * time.Millisecond, even}, 3, 2000)
			assert.Greater(t, useful, 0.95, "jobs of %v", mean)
		}
		offer(p, traffic{40 * time.Millisecond, 100 * time.Millisecond, even}, 3, 200)
		_, refused := offer(p, traffic{time.Millisecond, 20 * time.Millisecond, even}, 0.7, 2000)
		assert.Zero(t, refused)
	})
}

func TestLateCallsAreShedInFavourOfOneAnywhereBehindThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t)
		process(background, p, sleep(10*time.Millisecond))
		short := timeout(t, 12*time.Millisecond)
		first, second := process(short, p, give(1)), process(short, p, give(1))
		process(background, p, give(1))
		process(short, p, give(1))
		assert.Same(t, tunny.ErrOverloaded, first.wait())
		assert.Same(t, tunny.ErrOverloaded, second.wait())
	})
}

func TestCallsThatCanAllBeServedAreNotShedAlongWithALateOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := sheddingPool(t)
		process(background, p, sleep(10*time.Millisecond))
		process(timeout(t, 12*time.Millisecond), p, give(1))
		var calls []*pending[int]
		for i := range 30 {
			calls = append(calls, process(timeout(t, time.Duration(400+i)*time.Millisecond), p, sleep(10*time.Millisecond)))
		}
		for _, call := range calls {
			assert.NoError(t, call.wait())
		}
	})
}
