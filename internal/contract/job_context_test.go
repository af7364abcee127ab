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

// keepContext runs a job that hands out its context and holds until the gate opens.
func keepContext(ctx context.Context, t *testing.T, p *taskPool) (context.Context, *gate) {
	g, kept := newGate(t), make(chan context.Context, 1)
	process(ctx, p, func(ctx context.Context) (int, error) {
		kept <- ctx
		return g.hold(ctx)
	})
	return <-kept, g
}

func TestAJobsDeadlineIsTheEarlierOfItsCallersAndTheJobTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 3, tunny.WithJobTimeout(time.Minute))
		for caller, want := range map[context.Context]time.Duration{
			timeout(t, time.Second): time.Second,
			timeout(t, time.Hour):   time.Minute,
			background:              time.Minute,
		} {
			ctx, _ := keepContext(caller, t, p)
			deadline, ok := ctx.Deadline()
			require.True(t, ok)
			assert.Equal(t, want, time.Until(deadline))
		}
	})
}

func TestAJobsContextEndsWithItsCallersErrorAndCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, cancel := context.WithCancelCause(background)
		ctx, _ := keepContext(caller, t, newPool(t, 1))
		require.NoError(t, ctx.Err())
		cancel(errBoom)
		assert.Same(t, context.Canceled, ctx.Err())
		assert.Same(t, errBoom, context.Cause(ctx))
		assert.True(t, ready(ctx.Done()))
	})
}

func TestTheJobTimeoutEndsAJobsContextAndItsChildren(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := keepContext(background, t, newPool(t, 1, tunny.WithJobTimeout(time.Second)))
		child, cancel := context.WithCancel(ctx)
		defer cancel()
		<-child.Done()
		assert.Equal(t, context.DeadlineExceeded, child.Err())
		assert.Same(t, tunny.ErrJobTimedOut, context.Cause(child))
	})
}

func TestAJobThatOnlyPollsErrSeesTheJobTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := keepContext(background, t, newPool(t, 1, tunny.WithJobTimeout(time.Second)))
		require.NoError(t, ctx.Err())
		time.Sleep(time.Second)
		assert.Equal(t, context.DeadlineExceeded, ctx.Err())
	})
}

func TestTheJobTimeoutDoesNotCountWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithJobTimeout(time.Minute))
		for range 5 {
			process(background, p, sleep(50*time.Second))
		}
		assert.NoError(t, errOf(p.Process(background, sleep(50*time.Second))))
	})
}

func TestAKeptContextNeverShowsAnotherJobsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		p := newPool(t, 1)
		var kept []context.Context
		for _, caller := range []context.Context{background, context.WithValue(background, key{}, "first")} {
			ctx, g := keepContext(caller, t, p)
			g.open()
			kept = append(kept, ctx)
		}
		keepContext(context.WithValue(background, key{}, "other"), t, p)
		assert.Nil(t, kept[0].Value(key{}))
		assert.Equal(t, "first", kept[1].Value(key{}))
	})
}
