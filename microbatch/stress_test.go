package microbatch_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

// Callers race with their own cancels, with failing jobs, with SetSize and with
// Close. Nothing sleeps, so the races are real ones; the bubble finds a hang or a leak.
func TestUnderStressEachItemRunsAtMostOnceAndHasOneEnd(t *testing.T) {
	for seed := range uint64(48) {
		bubble(t, func(t *testing.T) { stress(t, seed) })
	}
}

func stress(t *testing.T, seed uint64) {
	const callers, callsEach = 24, 100
	var runs, succeeded, ends [callers * callsEach]atomic.Int32
	r := rand.New(rand.NewPCG(seed, 0))
	maxBatch := 1 + r.IntN(12)
	opts := []tunny.Option{quiet, [...]tunny.Option{quiet, tunny.WithInline(), tunny.WithMaxWaiting(0)}[seed%3]}
	opts = append(opts, tunny.WithDiscard(func(outs []int) {
		for _, out := range outs {
			ends[out/10].Add(1)
		}
	}))
	pool := tunny.NewFuncOf(2, func(ctx context.Context, ins []int) ([]int, error) {
		assert.True(t, len(ins) >= 1 && len(ins) <= maxBatch, "seed %d: a batch of %d", seed, len(ins))
		for _, in := range ins {
			runs[in].Add(1)
		}
		if runtime.Gosched(); ins[0]%97 == 0 {
			panic(errBoom)
		}
		outs, _ := timesTen(ctx, ins)
		errs := make(microbatch.Errors, len(ins))
		for i, in := range ins {
			if in%7 == 0 {
				errs[i] = errBoom
			} else {
				succeeded[in].Add(1)
			}
		}
		return outs, errs
	}, opts...)
	batchers := []*microbatch.Batcher[int, int]{microbatch.New(pool, maxBatch), microbatch.New(pool, maxBatch)}

	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			r := rand.New(rand.NewPCG(seed, uint64(caller)))
			for in := caller * callsEach; in < (caller+1)*callsEach; in++ {
				ctx, cancel := context.WithCancel(background)
				switch r.IntN(3) {
				case 0:
					ctx = background
				case 1:
					all.Go(cancel)
				}
				out, err := batchers[caller%8/7].Process(ctx, in)
				switch _, panicked := errors.AsType[*tunny.PanicError](err); {
				case err == nil:
					assert.Equal(t, 10*in, out, "seed %d", seed)
					ends[in].Add(1)
				case panicked:
				case errors.Is(err, errBoom):
					assert.Zero(t, in%7, "seed %d", seed)
				case errors.Is(err, tunny.ErrPoolNotRunning), errors.Is(err, tunny.ErrOverloaded):
					assert.Zero(t, runs[in].Load(), "seed %d", seed)
				default:
					assert.Equal(t, ctx.Err(), err, "seed %d", seed)
				}
				cancel()
				if caller == 0 && in%10 == 0 {
					pool.SetSize(r.IntN(2))
					pool.SetSize(1 + r.IntN(4))
				}
			}
			if caller == 0 && seed%2 == 0 {
				pool.Close()
			}
		})
	}
	all.Wait()
	pool.Close()
	synctest.Wait()
	for in := range runs {
		assert.LessOrEqual(t, runs[in].Load(), int32(1), "seed %d, item %d", seed, in)
		assert.Equal(t, succeeded[in].Load(), ends[in].Load(), "seed %d: item %d must be received or discarded, once", seed, in)
	}
}
