package contract_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

type closure = func(context.Context) error

func TestAPoolOfTasksRunsEachWithItsCallersContextAndReturnsItsError(t *testing.T) {
	for way, enter := range entryPoints[closure, struct{}](nil) {
		if way == "Go" {
			continue
		}
		inBubble(t, way, func(t *testing.T) {
			p := tunny.NewTasks(1)
			defer p.Close()
			assert.Same(t, errBoom, enter(withCaller(background, errBoom), p, func(ctx context.Context) error {
				return ctx.Value(callerKey{}).(error)
			}))
		})
	}
}

func TestAFailedTaskCancelsItsSiblings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewTasks(2)
		defer p.Close()
		g := p.Group(timeout(t, time.Hour))
		require.NoError(t, g.Go(func(ctx context.Context) error { return errOf(obeyContext(ctx)) }))
		require.NoError(t, g.Go(func(ctx context.Context) error { return errOf(after(time.Second, fail(errBoom))(ctx)) }))
		assert.Equal(t, time.Second, timeTaken(func() { assert.ErrorIs(t, g.Wait(), errBoom) }))
	})
}

func TestANilTaskGivesErrJobNotFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewTasks(1)
		defer p.Close()
		assert.Same(t, tunny.ErrJobNotFunc, errOf(p.Process(background, nil)))
	})
}
