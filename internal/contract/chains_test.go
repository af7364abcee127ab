package contract_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// bytesPerLink returns the memory that is live at the end of a chain of jobs, each of which
// starts the next through handOn.
func bytesPerLink(t *testing.T, handOn func(ctx context.Context, p *taskPool, next task)) int {
	const length = 3000
	p := newPool(t, 2)
	var links atomic.Int64
	last := make(chan context.Context)
	var link task
	link = doing(func(ctx context.Context) {
		if links.Add(1) == length {
			last <- ctx
		} else {
			handOn(ctx, p, link)
		}
	})
	_, before := footprint()
	require.NoError(t, p.Go(background, link))
	defer runtime.KeepAlive(<-last)
	runtime.GC() // a sync.Pool keeps what it holds through one
	_, after := footprint()
	return (int(after) - int(before)) / length
}

func TestAChainOfCallsKeepsNoChainOfContexts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Less(t, bytesPerLink(t, func(ctx context.Context, p *taskPool, next task) {
			go func() { assert.NoError(t, errOf(p.Process(ctx, next))) }()
		}), 200)
	})
}

func TestAChainThroughShortLivedPoolsKeepsNoneOfThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Less(t, bytesPerLink(t, func(ctx context.Context, p *taskPool, next task) {
			inner := tunny.NewFuncOf(1, runTask)
			defer inner.Close()
			assert.NoError(t, errOf(inner.Map(ctx, []task{func(ctx context.Context) (int, error) { return 0, p.Go(ctx, next) }})))
		}), 1500)
	})
}
