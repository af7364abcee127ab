//go:build linux

package subprocess_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

var (
	errDeclared   = errors.New("declared")
	errUndeclared = errors.New("undeclared")

	knownErrors = []error{
		errDeclared, context.Canceled, context.DeadlineExceeded,
		tunny.ErrPoolNotRunning, tunny.ErrJobNotFunc, tunny.ErrWorkerClosed, tunny.ErrJobTimedOut, tunny.ErrOverloaded,
		tunny.ErrWorkerBroken, tunny.ErrStalled, tunny.ErrTooLarge, tunny.ErrDeadlock,
	}

	failBare = action(func(_ context.Context, index string) (string, error) {
		i, _ := strconv.Atoi(index)
		return "", knownErrors[i]
	})
	failWrapped = action(func(_ context.Context, index string) (string, error) {
		i, _ := strconv.Atoi(index)
		return "", fmt.Errorf("%w and %w", knownErrors[i], errUndeclared)
	})
	failBroken = action(func(context.Context, string) (string, error) { return "", tunny.ErrWorkerBroken })
	failPartly = action(func(_ context.Context, text string) (string, error) { return text, errDeclared })
	panicking  = action(func(context.Context, string) (string, error) { return "", explode() })
	goexit     = action(func(context.Context, string) (string, error) {
		runtime.Goexit()
		return "", nil
	})
)

func explode() error { panic(errDeclared) }

func TestKnownErrorArrivesAsItself(t *testing.T) {
	pool := open(t, actor, 1)
	for i, known := range knownErrors {
		_, err := pool.Process(t.Context(), failBare(strconv.Itoa(i)))
		assert.True(t, err == known, "%v for %v", err, known) //nolint:errorlint,testifylint // programs compare these with ==
	}
}

func TestWrappedErrorKeepsItsTextAndItsSentinels(t *testing.T) {
	pool := open(t, actor, 1)
	for i, known := range knownErrors {
		_, err := pool.Process(t.Context(), failWrapped(strconv.Itoa(i)))
		assert.EqualError(t, err, known.Error()+" and undeclared")
		for j, other := range knownErrors {
			assert.Equal(t, i == j, errors.Is(err, other), "%v in %v", other, err)
		}
	}
}

func TestOrdinaryErrorKeepsItsResultAndItsChild(t *testing.T) {
	pool := open(t, actor, 1)
	pid := childPID(t, pool)
	text, err := pool.Process(t.Context(), failPartly("half"))
	assert.ErrorIs(t, err, errDeclared)
	assert.Equal(t, "half", text)
	assert.Equal(t, pid, childPID(t, pool))
}

func TestErrWorkerBrokenReplacesTheChild(t *testing.T) {
	assert.ErrorIs(t, costsOneChild(t, open(t, actor, 1), failBroken("")), tunny.ErrWorkerBroken)
}

func TestPanicHasTheChildsStackAndIsReportedOnce(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, handler)
	err := costsOneChild(t, pool, panicking(""))
	var panicked *tunny.PanicError
	require.ErrorAs(t, err, &panicked)
	assert.EqualError(t, err, "panic: declared")
	assert.ErrorIs(t, err, errDeclared)
	assert.Contains(t, string(panicked.Stack), "subprocess_test.explode")

	assert.ErrorAs(t, receive(t, reported), &panicked)
	pool.Close()
	assert.Empty(t, reported)
}

func TestChildThatPanickedGetsNoQueuedJob(t *testing.T) {
	handler, _ := reports()
	pool := open(t, actor, 1, handler)
	var futures []*tunny.Future[string]
	for range 5 {
		require.NoError(t, pool.Go(t.Context(), panicking("")))
		future, err := pool.Submit(t.Context(), tellPID(""))
		require.NoError(t, err)
		futures = append(futures, future)
	}
	pids := map[string]bool{}
	for _, future := range futures {
		pid, err := future.Wait(t.Context())
		require.NoError(t, err)
		pids[pid] = true
	}
	assert.Len(t, pids, 5)
}

func TestPanicOfAGoJobIsReportedOnceWithItsInput(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, handler)
	require.NoError(t, pool.Go(t.Context(), panicking("input")))
	var failed *tunny.JobError
	require.ErrorAs(t, receive(t, reported), &failed)
	assert.ErrorContains(t, failed, "panic: declared")
	assert.Equal(t, panicking("input"), failed.Input)
	pool.Close()
	assert.Empty(t, reported)
}

func TestPanicCountsAsOne(t *testing.T) {
	handler, _ := reports()
	pool := open(t, actor, 1, handler)
	require.Error(t, costsOneChild(t, pool, panicking("")))
	assert.EqualValues(t, 1, pool.Stats().Panicked)
}

func TestGoexitGivesErrWorkerClosed(t *testing.T) {
	assert.ErrorIs(t, costsOneChild(t, open(t, actor, 1), goexit("")), tunny.ErrWorkerClosed)
}
