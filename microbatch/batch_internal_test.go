package microbatch

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// A worker can reach Run just after the batch's last caller left. No user code runs
// in that gap, so the public API cannot hold it open.
func TestABatchThatWasGivenUpTakesNoLaterCall(t *testing.T) {
	pool := tunny.NewFuncOf(0, func(_ context.Context, ins []int) ([]int, error) { return ins, nil })
	defer pool.Close()
	b := New(pool, 8)
	leaver := b.newCall(t.Context(), 1)
	givenUp := b.join(leaver)
	require.True(t, b.leave(leaver))
	next := b.join(b.newCall(t.Context(), 2))

	assert.Empty(t, givenUp.fill(nil))
	assert.Equal(t, []int{2}, next.fill(nil))
}
