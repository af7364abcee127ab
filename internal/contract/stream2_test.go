package contract_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestStream2YieldsItsSourcesErrorsInPlaceUnchangedAndRunsNoJobForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 2)
		outs, errs := collect(p.Stream2(background, func(yield func(task, error) bool) {
			_ = yield(explode, errBoom) && yield(after(time.Second, give(1)), nil) && yield(nil, context.Canceled) &&
				yield(nil, tunny.ErrPoolNotRunning) && yield(give(2), nil) && yield(nil, errBoom)
		}))
		assert.Equal(t, []int{0, 1, 0, 0, 2, 0}, outs)
		assert.Equal(t, []error{errBoom, nil, context.Canceled, tunny.ErrPoolNotRunning, nil, errBoom}, errs)
		stats := p.Stats()
		assert.Equal(t, [3]uint64{2, 0, 0}, [3]uint64{stats.Succeeded, stats.Failed, stats.Cancelled})
	})
}

func TestStream2YieldsASourcesErrorWhileTheSourceBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := newPool(t, 1).Stream2(background, func(yield func(task, error) bool) {
			yield(nil, errBoom)
			time.Sleep(time.Second)
		})
		assert.Zero(t, timeTaken(func() { assert.Same(t, errBoom, breakAtFirst(results)) }))
		advance(time.Second)
	})
}

func TestASourceOfNothingButErrorsIsReadABoundedWayAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read atomic.Int64
		for _, err := range newPool(t, 1, tunny.WithReadAhead(8)).Stream2(background, func(yield func(task, error) bool) {
			for read.Add(1) < 10_000 && yield(nil, errBoom) {
			}
		}) {
			require.Same(t, errBoom, err)
			synctest.Wait()
			break
		}
		assert.InDelta(t, 9, read.Load(), 1)
	})
}

func TestStreamsChain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		parser, squarer := tunny.NewFuncOf(2, parse), tunny.NewFuncOf(2, square)
		defer parser.Close()
		defer squarer.Close()
		outs, errs := collect(squarer.Stream2(background, parser.Stream(background, strings.FieldsSeq("2 x 3"))))
		assert.Equal(t, []int{4, 0, 9}, outs)
		var failed *tunny.JobError
		require.ErrorAs(t, errs[1], &failed)
		assert.Equal(t, "x", failed.Input)
	})
}

func TestStreamsChainOnOneWorkerWithNoQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newIdentityPool(t, 1, tunny.WithQueueSize(0))
		outs, errs := collect(p.Stream2(background, p.Stream(background, slices.Values(numbers(2000)))))
		require.NoError(t, errors.Join(errs...))
		assert.Equal(t, numbers(2000), outs)
	})
}

func TestBreakingOutOfAChainStopsEveryStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newIdentityPool(t, 2), newIdentityPool(t, 2)
		stopped := make(chan struct{})
		require.NoError(t, breakAtFirst(second.Stream2(background, first.Stream(background, func(yield func(int) bool) {
			defer close(stopped)
			for yield(1) {
			}
		}))))
		assert.True(t, ready(stopped))
		assert.Zero(t, first.QueueLength()+second.QueueLength())
	})
}

func parse(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }

func square(_ context.Context, n int) (int, error) { return n * n, nil }
