package contract_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

type payload [1 << 16]byte

func requireCollected[T any](t *testing.T, pointer weak.Pointer[T], what string) {
	t.Helper()
	synctest.Wait()
	runtime.GC()
	reachable := pointer.Value() != nil
	require.False(t, reachable, "%s is still reachable", what)
}

func TestAnOpenPoolKeepsNoPayloadResultOrContext(t *testing.T) {
	type key struct{}
	for name, enter := range entryPoints[*payload, *payload](func() error { return nil }) {
		for _, opts := range [][]tunny.Option{nil, {tunny.WithInline(), tunny.WithJobTimeout(time.Hour)}} {
			synctest.Test(t, func(t *testing.T) {
				p := tunny.NewFuncOf(0, func(_ context.Context, in *payload) (*payload, error) { return in, nil }, opts...)
				defer p.Close()
				send := func(limit time.Duration) weak.Pointer[payload] {
					in := new(payload)
					ctx, cancel := context.WithTimeout(background, limit)
					defer cancel()
					_ = enter(context.WithValue(ctx, key{}, in), p, in)
					return weak.Make(in)
				}
				if name != "Go" {
					requireCollected(t, send(time.Second), name+": a cancelled payload")
				}
				time.AfterFunc(time.Second, func() { p.SetSize(1) })
				waited := send(time.Hour)
				time.Sleep(2 * time.Second)
				requireCollected(t, waited, name+": a payload that waited")
				requireCollected(t, send(time.Hour), name+": a payload")
			})
		}
	}
}

func TestAFutureKeepsNoPayload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFuncOf(1, func(context.Context, *payload) (int, error) { return 1, nil })
		defer p.Close()
		in := new(payload)
		pointer := weak.Make(in)
		f, err := p.Submit(t.Context(), in)
		require.NoError(t, err)
		requireCollected(t, pointer, "the payload")
		assert.NoError(t, errOf(f.Wait(background)))
	})
}

func TestARemovedWorkerIsCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var built log[weak.Pointer[worker]]
		var f factory
		p, err := tunny.NewOf(3, func(ctx context.Context) (*worker, error) {
			w, err := f.build(ctx)
			built.add(weak.Make(w))
			return w, err
		}, tunny.WithJobTimeout(time.Hour), tunny.WithMaxAge(time.Hour))
		require.NoError(t, err)
		defer p.Close()
		require.NoError(t, errOf(p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 3))))
		p.SetSize(0)
		for _, pointer := range built.all() {
			requireCollected(t, pointer, "a worker")
		}
	})
}

type heavyError payload

func (*heavyError) Error() string { return "heavy" }

func TestTheErrorOfAWorkerThatWasNotReadyIsCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		var pointer weak.Pointer[heavyError]
		f.onReady = func(context.Context, int) error {
			if f.readied.Load() != 2 {
				return nil
			}
			err := new(heavyError)
			pointer = weak.Make(err)
			return err
		}
		p := f.pool(t, 1, quiet())
		require.NoError(t, errOf(p.Process(background, give(1))))
		synctest.Wait()
		require.EqualValues(t, 1, f.closed.Load())
		requireCollected(t, pointer, "the error")
	})
}

// This is set after the imports are initialised, and before any test runs.
var goroutinesAtStart = runtime.NumGoroutine()

func TestImportingThePackageStartsNothing(t *testing.T) {
	assert.Equal(t, 1, goroutinesAtStart)
}

func footprint() (goroutines int, heap uint64) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return runtime.NumGoroutine(), stats.HeapAlloc
}

func TestAFastProducerOnSlowWorkersStaysFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, job := newPool(t, 4), sleep(time.Millisecond)
		produce := func(n int) {
			for range n {
				require.NoError(t, p.Go(background, job))
			}
		}
		produce(10_000)
		goroutines, heap := footprint()
		produce(90_000)
		goroutinesAfter, heapAfter := footprint()
		assert.LessOrEqual(t, goroutinesAfter, goroutines)
		assert.Less(t, heapAfter, heap+256<<10)
	})
}

func TestPoolsThatRunOutOfTimeDoNotPileUpInALongLivedContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		giveUp := func(pools int) {
			for range pools {
				p := tunny.NewFuncOf(1, runTask)
				call := process(t.Context(), p, untilCancelled)
				synctest.Wait()
				require.ErrorIs(t, p.Shutdown(cancelled()), context.Canceled)
				p.Close()
				<-call.done
			}
		}
		giveUp(100)
		runtime.GC() // the second collection empties each sync.Pool
		_, heap := footprint()
		giveUp(3000)
		runtime.GC()
		_, heapAfter := footprint()
		assert.Less(t, heapAfter, heap+256<<10)
	})
}

func TestCallsAllocateNoMoreThanPromised(t *testing.T) {
	if raceDetector {
		t.Skip("under the race detector, sync.Pool drops what it is given")
	}
	classic := tunny.NewFunc(2, func(payload any) any { return payload })
	defer classic.Close()
	typed, inline, ctx := newIdentityPool(t, 2), newIdentityPool(t, 2, tunny.WithInline()), t.Context()
	for name, c := range map[string]struct {
		most float64
		call func()
	}{
		"classic Process":        {0, func() { classic.Process(nil) }},
		"ProcessTimed":           {0, func() { _, _ = classic.ProcessTimed(nil, time.Hour) }},
		"ProcessCtx":             {0, func() { _, _ = classic.ProcessCtx(ctx, nil) }},
		"Process":                {0, func() { _, _ = typed.Process(background, 1000) }},
		"Process with a context": {1, func() { _, _ = typed.Process(ctx, 1000) }},
		"inline":                 {0, func() { _, _ = inline.Process(background, 1000) }},
		"Go":                     {0, func() { _ = typed.Go(background, 1000) }},
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(10_000, c.call), c.most, name)
	}
}

func TestAResultIsNotKeptWhileTheNextJobRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results log[weak.Pointer[payload]]
		p := tunny.NewFuncOf(1, func(_ context.Context, d time.Duration) (*payload, error) {
			time.Sleep(d)
			out := new(payload)
			results.add(weak.Make(out))
			return out, nil
		})
		defer p.Close()
		for _, d := range []time.Duration{time.Second, time.Second, time.Second, time.Hour} {
			require.NoError(t, p.Go(background, d))
		}
		time.Sleep(time.Minute)
		for _, result := range results.all() {
			requireCollected(t, result, "the result")
		}
	})
}

func TestAnIdlePoolKeepsNothingOfAParentThatReturnedBeforeItsChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		held := new(payload)
		pointer := weak.Make(held)
		ctx, cancel := context.WithTimeout(background, time.Second)
		defer cancel()
		parent := func(ctx context.Context) (int, error) {
			defer runtime.KeepAlive(held)
			return p.Process(ctx, sleep(2*time.Second))
		}
		require.Equal(t, context.DeadlineExceeded, errOf(p.Process(ctx, parent)))
		time.Sleep(time.Minute)
		requireCollected(t, pointer, "the parent's payload")
	})
}

func TestToCancelAWideMapAllocatesInProportionToItsJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobs = 2000
		p := newPool(t, jobs)
		ctx, cancel := context.WithCancel(background)
		mapping := start(func() ([]int, error) { return p.Map(ctx, slices.Repeat([]task{sleep(time.Second)}, jobs)) })
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		cancel()
		require.Equal(t, context.Canceled, mapping.wait())
		runtime.ReadMemStats(&after)
		assert.Less(t, (after.TotalAlloc-before.TotalAlloc)/jobs, uint64(10_000))
	})
}

func TestSetSizeFromJobsKeepsNothingDuringAShrink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 5000
		p := (&factory{onClose: func(id int) error { return takeASecond(background, id) }}).pool(t, 2)
		shrink := doing(func(context.Context) { p.SetSize(1) })
		_, before := footprint()
		for range calls {
			require.NoError(t, errOf(p.Process(background, shrink)))
		}
		_, after := footprint()
		assert.Less(t, int64(after)-int64(before), int64(64*calls))
	})
}
