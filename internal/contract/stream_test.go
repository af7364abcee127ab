package contract_test

import (
	"context"
	"errors"
	"iter"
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

func collect[Out any](results iter.Seq2[Out, error]) (outs []Out, errs []error) {
	for out, err := range results {
		outs, errs = append(outs, out), append(errs, err)
	}
	return outs, errs
}

// breakAtFirst leaves the loop at its first result, and returns that one's error.
func breakAtFirst[Out any](results iter.Seq2[Out, error]) error {
	for _, err := range results {
		return err
	}
	return nil
}

// thenBlock yields the jobs, and then blocks until the test ends.
func thenBlock(t *testing.T, jobs ...task) iter.Seq[task] {
	g := newGate(t)
	return func(yield func(task) bool) {
		slices.Values(jobs)(yield)
		<-g.opened
	}
}

func TestStreamYieldsInInputOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFuncOf(8, func(_ context.Context, in int) (int, error) {
			time.Sleep(time.Duration(in*7%13) * time.Millisecond)
			return in, nil
		})
		defer p.Close()
		outs, errs := collect(p.Stream(background, slices.Values(numbers(5000))))
		require.NoError(t, errors.Join(errs...))
		assert.Equal(t, numbers(5000), outs)
	})
}

func TestAStreamGetsNothingFromThoseBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ins := newIdentityPool(t, 2), numbers(3000)
		for i, n := range slices.Repeat([]int{1, 15, 16, 17, 2000, 31, 32, 100}, 4) {
			if i%3 == 0 {
				require.NoError(t, breakAtFirst(p.Stream(background, slices.Values(ins))))
			}
			own := ins[i : i+n]
			outs, errs := collect(p.Stream(background, slices.Values(own)))
			require.NoError(t, errors.Join(errs...))
			require.Equal(t, own, outs)
		}
	})
}

func TestAStreamCanBeRangedOverAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := newIdentityPool(t, 2).Stream(background, slices.Values(numbers(3)))
		for range 2 {
			outs, _ := collect(results)
			assert.Equal(t, numbers(3), outs)
		}
	})
}

func TestStreamReadsABoundedWayAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, bound := range map[int]int{4: 1024, 1000: 8000} {
			var read atomic.Int64
			endless := func(yield func(int) bool) {
				for yield(int(read.Add(1))) {
				}
			}
			for out, err := range newIdentityPool(t, size).Stream(background, endless) {
				require.NoError(t, err)
				synctest.Wait()
				ahead := int(read.Load()) - out + 1
				require.LessOrEqual(t, ahead, bound)
				require.GreaterOrEqual(t, ahead, 4*size)
				if out == 3000 {
					break
				}
			}
		}
	})
}

func TestStreamYieldsAResultWhileItsSourceBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		yielded, begin := 0, time.Now()
		for _, err := range newPool(t, 1).Stream(background, thenBlock(t, give(1), sleep(time.Second))) {
			require.NoError(t, err)
			if yielded++; yielded == 2 {
				break
			}
		}
		assert.Equal(t, 2, yielded)
		assert.Equal(t, time.Second, time.Since(begin))
	})
}

func TestStreamYieldsAFailureInItsPlaceAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2, quiet(), tunny.WithJobTimeout(time.Second))
		outs, errs := collect(p.Stream(background, slices.Values([]task{give(1), fail(errBoom), explode, untilCancelled, give(5)})))
		require.Equal(t, []int{1, 0, 0, 0, 5}, outs)
		for _, err := range errs[1:4] {
			require.ErrorAs(t, err, new(*tunny.JobError))
		}
		require.ErrorIs(t, errs[1], errBoom)
		require.ErrorIs(t, errs[3], tunny.ErrJobTimedOut)
		assert.NoError(t, errs[4])
	})
}

func TestStreamYieldsACancelLastAndBare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for _, source := range []iter.Seq[task]{thenBlock(t, give(1)), slices.Values([]task{give(1), untilCancelled, give(3)})} {
			_, errs := collect(p.Stream(timeout(t, time.Second), source))
			assert.Equal(t, []error{nil, context.DeadlineExceeded}, errs)
		}
	})
}

func TestStreamYieldsWhatWasAcceptedAndThenThatThePoolClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		time.AfterFunc(time.Second, p.Close)
		_, errs := collect(p.Stream(background, thenBlock(t, sleep(time.Minute), give(2))))
		assert.Equal(t, []error{nil, nil, tunny.ErrPoolNotRunning}, errs)
	})
}

func TestAStreamThatWasWhollyAcceptedEndsWellDespiteClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		time.AfterFunc(time.Second, p.Close)
		_, errs := collect(p.Stream(background, slices.Values([]task{sleep(time.Minute), give(2)})))
		assert.Equal(t, []error{nil, nil}, errs)
	})
}

func TestAStreamRefusedPartWayEndsWithErrPoolNotRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(1))
		time.AfterFunc(time.Second, p.Close)
		_, errs := collect(p.Stream(background, slices.Values(slices.Repeat([]task{sleep(time.Minute)}, 5))))
		assert.Equal(t, []error{nil, nil, tunny.ErrPoolNotRunning}, errs)
	})
}

func TestBreakingOutOfAStreamCancelsTheRestAndStopsTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		stopped := make(chan struct{})
		for _, err := range p.Stream(background, func(yield func(task) bool) {
			defer close(stopped)
			for more := yield(sleep(time.Second)); more; {
				more = yield(untilCancelled)
			}
		}) {
			require.NoError(t, err)
			break
		}
		assert.True(t, ready(stopped))
		assert.Equal(t, 2, p.Stats().Idle)
		assert.Zero(t, p.QueueLength())
	})
}

func TestASourcesPanicIsRaisedInTheConsumerAfterTheEarlierResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs, handler := handled()
		results := newPool(t, 1, handler).Stream(background, func(yield func(task) bool) {
			yield(sleep(time.Second))
			panic("kaboom")
		})
		yielded := 0
		assert.PanicsWithValue(t, "kaboom", func() {
			for _, err := range results {
				require.NoError(t, err)
				yielded++
			}
		})
		assert.Equal(t, 1, yielded)
		assert.Len(t, errs.all(), 1, "with the source's own stack")
	})
}

func TestASourcesGoexitDoesNotPassForItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, errs := collect(newPool(t, 1).Stream(background, func(func(task) bool) { runtime.Goexit() }))
		require.Len(t, errs, 1)
		assert.ErrorContains(t, errs[0], "Goexit")
	})
}

func TestASourceThatEndsBecauseOfTheCancelDoesNotPassForComplete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		for range 200 {
			ctx, cancel := context.WithCancel(background)
			var last error
			for _, last = range p.Stream(ctx, func(yield func(task) bool) {
				yield(give(1))
				<-ctx.Done()
			}) {
				cancel()
				synctest.Wait()
			}
			cancel()
			require.Same(t, context.Canceled, last)
		}
	})
}
