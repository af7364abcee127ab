//go:build linux

package subprocess_test

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

type contextKey struct{}

var (
	// spin starts a descendant, notes both processes, and ignores its context.
	spin = action(func(_ context.Context, path string) (string, error) {
		descendant := exec.Command("sleep", "600")
		err := descendant.Start()
		if err != nil {
			return "", err
		}
		note(path, os.Getpid(), descendant.Process.Pid)
		for { //nolint:staticcheck // it is meant to spin
		}
	})
	hang = action(func(context.Context, string) (string, error) { select {} })
	obey = action(func(ctx context.Context, path string) (string, error) {
		note(path, os.Getpid())
		<-ctx.Done()
		note(path+".err", ctx.Err())
		return "", ctx.Err()
	})
	tellDeadline = action(func(ctx context.Context, _ string) (string, error) {
		deadline, _ := ctx.Deadline()
		return strconv.FormatInt(deadline.UnixNano(), 10), nil
	})
	tellContext = action(func(ctx context.Context, _ string) (string, error) {
		value, _ := ctx.Value(contextKey{}).(string)
		return value, ctx.Err()
	})
)

// cancelOnceBegun returns the processes that the job noted.
func cancelOnceBegun(t *testing.T, pool *tunny.PoolOf[order, string], o order) []int {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	future, err := pool.Submit(ctx, o)
	require.NoError(t, err)
	pids := awaitPIDs(t, o.Text)
	cancel()
	_, err = future.Wait(t.Context())
	require.Equal(t, context.Canceled, err)
	return pids
}

func TestSpinningJobIsKilledWithItsDescendants(t *testing.T) {
	pool := open(t, actor, 1)
	pids := cancelOnceBegun(t, pool, spin(tempPath(t)))
	require.Len(t, pids, 2)
	awaitDeaths(t, pids)
	assert.NotEqual(t, pids[0], childPID(t, pool))
}

func TestHungJobIsKilledAtTheJobTimeout(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, tunny.WithJobTimeout(200*time.Millisecond), handler)
	first := children()
	require.Len(t, first, 1)
	_, err := pool.Process(t.Context(), hang(""))
	assert.Equal(t, tunny.ErrJobTimedOut, err)
	awaitDeaths(t, first)
	pool.Close()
	assert.Empty(t, reported, "a kill that was asked for is no failure")
}

// A loaded machine can hold a child up past its 100 ms, so these have several tries.
func TestChildThatObeysACancelIsKept(t *testing.T) {
	pool := open(t, actor, 1)
	eventually(t, func() bool {
		path := tempPath(t)
		pids := cancelOnceBegun(t, pool, obey(path))
		kept := childPID(t, pool) == pids[0]
		return kept && assert.Equal(t, []string{"context", "canceled"}, notes(path+".err"))
	}, "every child was killed")
}

func TestChildSeesADeadlineAsOne(t *testing.T) {
	pool := open(t, actor, 1, tunny.WithJobTimeout(20*time.Millisecond))
	path := tempPath(t)
	eventually(t, func() bool {
		_, err := pool.Process(t.Context(), obey(path))
		require.Equal(t, tunny.ErrJobTimedOut, err)
		return len(notes(path+".err")) > 0
	}, "no child saw its context end")
	pool.Close()
	assert.Contains(t, notes(path+".err"), "deadline")
	assert.NotContains(t, notes(path+".err"), "canceled")
}

func TestChildHasTheDeadlineButNotTheValues(t *testing.T) {
	pool := open(t, actor, 1)
	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), contextKey{}, "secret"), deadline)
	defer cancel()

	text, err := pool.Process(ctx, tellDeadline(""))
	require.NoError(t, err)
	nanos, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	assert.WithinDuration(t, deadline, time.Unix(0, nanos), time.Second)

	value, err := pool.Process(ctx, tellContext(""))
	require.NoError(t, err)
	assert.Empty(t, value)
}

func TestCancelNeverHitsTheNextJob(t *testing.T) {
	pool := open(t, actor, 1)
	for i := range 1000 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Duration(i%50)*time.Microsecond, cancel)
		for ctx.Err() == nil {
			_, _ = pool.Process(ctx, echo(""))
		}
		_, err := pool.Process(t.Context(), tellContext(""))
		require.NoError(t, err)
	}
}

func TestShutdownKillsAHungJob(t *testing.T) {
	pool := open(t, actor, 1)
	path := tempPath(t)
	future, err := pool.Submit(t.Context(), spin(path))
	require.NoError(t, err)
	pids := awaitPIDs(t, path)

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, pool.Shutdown(ctx), context.DeadlineExceeded)
	_, err = future.Wait(t.Context())
	assert.ErrorIs(t, err, tunny.ErrPoolNotRunning)
	awaitDeaths(t, pids)
	eventually(t, func() bool { return len(children()) == 0 }, "a child is left")
}
