package span_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/span"
)

func TestEachIndexIsTakenOnceHoweverSpansAreStolenReleasedAndDrained(t *testing.T) {
	const n = 50_000
	for _, drainAt := range []int{n / 3, -1} {
		var mu sync.Mutex
		var set span.Set
		set.Fill(n)
		taken, drained := make([]int, n), 0
		var owners sync.WaitGroup
		for range 8 {
			owners.Go(func() {
				for {
					mu.Lock()
					own, index := set.Claim()
					mu.Unlock()
					if own == nil {
						return
					}
					taken[index]++
					for index%97 != 0 && index != drainAt && own.Next() {
						index++
						taken[index]++
					}
					mu.Lock()
					own.Release()
					if index == drainAt {
						drained, _ = set.Drain()
					}
					mu.Unlock()
				}
			})
		}
		owners.Wait()
		require.Equal(t, 1, slices.Max(taken))
		assert.Len(t, slices.DeleteFunc(taken, func(times int) bool { return times == 1 }), drained)
		assert.True(t, set.Empty())
	}
}

func TestTheLastIndexOfAnOwnedSpanCanBeStolen(t *testing.T) {
	var set span.Set
	set.Fill(2)
	first, _ := set.Claim()
	_, index := set.Claim()
	assert.Equal(t, 1, index)
	assert.False(t, first.Next())
}

func TestAskingAnEmptySpanForMoreChangesNothing(t *testing.T) {
	var set span.Set
	set.Fill(1)
	own, _ := set.Claim()
	require.False(t, own.Next())
	require.False(t, own.Next())
	index, left := own.Progress()
	assert.Equal(t, [2]int{1, 0}, [2]int{index, left})
	drained, _ := set.Drain()
	assert.Zero(t, drained)
}

func TestASetHoldsMoreIndexesThanFitInOneSpan(t *testing.T) {
	const n = min(math.MaxInt, 5*math.MaxInt32)
	var set span.Set
	set.Fill(n)
	drained, _ := set.Drain()
	assert.Equal(t, n, drained)
}
