package fifo_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/fifo"
)

func TestAQueueKeepsItsOrderThroughRemovalsAnywhere(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var q fifo.Queue[int]
	var want []fifo.Place[int]
	for step := range 4000 {
		if growing := step/500%2 == 0; len(want) > 0 && growing == (r.IntN(4) == 0) {
			i := r.IntN(len(want)) * r.IntN(2)
			q.Remove(want[i])
			want = slices.Delete(want, i, i+1)
		} else {
			place := q.Push()
			require.Zero(t, *place.Value())
			*place.Value() = step + 1
			want = append(want, place)
			require.Equal(t, want[0], q.Front())
		}
		require.Equal(t, len(want), q.Len())
		require.True(t, slices.Equal(want, slices.Collect(q.All())))
	}
}

func TestValuesRemovedBehindAStuckOneCostNoMemory(t *testing.T) {
	var q fifo.Queue[int]
	q.Push()
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for range 1000 {
			q.Remove(q.Push())
		}
	}))
}
