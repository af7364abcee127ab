package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/list"
)

func TestAListKeepsItsOrderThroughRemovalsAnywhere(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var l list.List[int]
	var want []*list.Node[int]
	for range 2000 {
		if len(want) > 0 && r.IntN(2) == 0 {
			i := r.IntN(len(want))
			want[i].Remove()
			require.False(t, want[i].Listed())
			want = slices.Delete(want, i, i+1)
		} else {
			want = append(want, new(list.Node[int]))
			l.PushBack(want[len(want)-1])
			require.Same(t, want[len(want)-1], l.Back())
		}
		require.Equal(t, len(want), l.Len())
		require.True(t, slices.Equal(want, slices.Collect(l.All())))
	}
}
