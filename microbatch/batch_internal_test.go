package microbatch

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/backlog"
)

// A worker can reach Run just after the batch's last caller left. No user code runs
// in that gap, so the public API cannot hold it open.
func TestABatchThatWasGivenUpTakesNoLaterCall(t *testing.T) {
	pool := tunny.NewFuncOf(0, func(_ context.Context, ins []int) ([]int, error) { return ins, nil })
	defer pool.Close()
	b := New(pool, 8)
	leaver := b.newCall(t.Context(), 1)
	givenUp, err := b.join(leaver, backlog.Lane{})
	require.NoError(t, err)
	require.True(t, b.leave(leaver))
	next, err := b.join(b.newCall(t.Context(), 2), backlog.Lane{})
	require.NoError(t, err)

	assert.Empty(t, givenUp.fill(idleWorker{}, nil))
	assert.Equal(t, []int{2}, next.fill(idleWorker{}, nil))
}

type idleWorker struct{ outdated bool }

func (idleWorker) Process(_ context.Context, ins []int) ([]int, error) { return ins, nil }
func (w idleWorker) Outdated() bool                                    { return w.outdated }

// Renew can return in that same gap.
func TestAnOutdatedWorkerTakesNoCallThatJoinedAfterItsBatchWasOpened(t *testing.T) {
	pool := tunny.NewFuncOf(0, idleWorker{}.Process)
	defer pool.Close()
	b := New(pool, 8)
	opened, err := b.join(b.newCall(t.Context(), 1), backlog.Lane{})
	require.NoError(t, err)
	_, err = b.join(b.newCall(t.Context(), 2), backlog.Lane{})
	require.NoError(t, err)

	assert.Equal(t, []int{1}, opened.fill(idleWorker{outdated: true}, nil))
}
