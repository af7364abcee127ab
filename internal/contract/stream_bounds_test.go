package contract_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// leads streams jobs to a consumer that takes a minute over one result in every
// so many, and returns how many jobs had started beyond each of those by then.
func leads[In, Out any](t *testing.T, p *tunny.PoolOf[In, Out], jobs []task, every int) (ahead []int) {
	var started atomic.Int64
	read := 0
	for _, err := range p.Stream(background, func(yield func(In) bool) {
		for _, job := range jobs {
			if !yield(any(task(func(ctx context.Context) (int, error) {
				started.Add(1)
				return job(ctx)
			})).(In)) {
				return
			}
		}
	}) {
		require.NoError(t, err)
		if read++; read%every == 0 {
			time.Sleep(time.Minute)
			ahead = append(ahead, int(started.Load())-read)
		}
	}
	return ahead
}

func jobsTaking(d time.Duration, n int) []task { return slices.Repeat([]task{sleep(d)}, n) }

func TestAStreamOfSlowJobsRuns32OrEightTimesTheSizeAheadHoweverFastItsConsumerWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for size, bound := range map[int]int{1: 32, 4: 32, 20: 160, 64: 512} {
			for _, every := range []int{1, 1500} {
				jobs := jobsTaking(time.Millisecond, every+2*bound)
				typed, classic := newPool(t, size), new(classicFactory).pool(t, size).PoolOf
				for _, most := range []int{slices.Max(leads(t, typed, jobs, every)), slices.Max(leads(t, classic, jobs, every))} {
					assert.LessOrEqual(t, most, bound, "size %d", size)
					assert.GreaterOrEqual(t, most, bound/2, "size %d", size)
				}
			}
		}
	})
}

func TestReadAheadSetsHowFarAStreamRunsAheadWhateverItsJobsTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, bound := range []int{1, 5, 1500} {
			for _, jobTime := range []time.Duration{0, time.Millisecond} {
				ahead := leads(t, newPool(t, 4, tunny.WithReadAhead(bound)), jobsTaking(jobTime, bound+100), 1)
				assert.LessOrEqual(t, slices.Max(ahead), bound)
				assert.GreaterOrEqual(t, slices.Max(ahead), bound-1)
			}
		}
	})
}

func TestWhenAStreamsLoopEndsItsJobsHaveEnded(t *testing.T) {
	for name, consume := range map[string]func(results iter.Seq2[int, error], cancel func()){
		"break": func(results iter.Seq2[int, error], _ func()) { _ = breakAtFirst(results) },
		"cancel": func(results iter.Seq2[int, error], cancel func()) {
			for _, err := range results {
				if err == nil {
					cancel()
				}
			}
		},
		"panic": func(results iter.Seq2[int, error], _ func()) {
			defer func() { _ = recover() }()
			for _, err := range results {
				panic(fmt.Sprint("the consumer was given ", err))
			}
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			var ended atomic.Int64
			slow := after(time.Minute/2, count(&ended))
			results := newPool(t, 4).Stream(ctx, thenBlock(t, sleep(time.Second), slow, slow, slow))
			assert.Equal(t, time.Minute/2, timeTaken(func() { consume(results, cancel) }))
			assert.EqualValues(t, 3, ended.Load())
		})
	}
}

func TestAStreamThatWasBrokenOffHoldsNoResultThoughItsSourceBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results log[weak.Pointer[payload]]
		p := tunny.NewFuncOf(4, func(context.Context, task) (*payload, error) {
			out := new(payload)
			results.add(weak.Make(out))
			return out, nil
		})
		t.Cleanup(p.Close)
		for _, err := range p.Stream(background, thenBlock(t, make([]task, 20)...)) {
			require.NoError(t, err)
			synctest.Wait()
			break
		}
		require.Len(t, results.all(), 20)
		for _, pointer := range results.all() {
			requireCollected(t, pointer, "a result")
		}
	})
}
