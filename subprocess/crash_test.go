//go:build linux

package subprocess_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

var (
	// segfault writes to a read-only page. Unlike a nil pointer, that is no panic.
	segfault = action(func(context.Context, string) (string, error) {
		page, err := syscall.Mmap(-1, 0, 1, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err == nil {
			page[0] = 1
		}
		return "", err
	})
	// leaveDaemon exits, and leaves its stderr open in a process outside its group.
	leaveDaemon = action(func(_ context.Context, path string) (string, error) {
		daemon := exec.Command("sleep", "600")
		daemon.Stderr = os.Stderr
		daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := daemon.Start()
		if err == nil {
			note(path, daemon.Process.Pid)
			os.Exit(3)
		}
		return "", err
	})
)

func crashOf(t *testing.T, err error) *subprocess.CrashError {
	t.Helper()
	crash, ok := errors.AsType[*subprocess.CrashError](err)
	require.True(t, ok, "not a crash: %v", err)
	require.ErrorIs(t, err, tunny.ErrWorkerBroken)
	return crash
}

// muteStderr keeps the crash dumps of children started from now on out of the test's output.
func muteStderr(t *testing.T) {
	file, err := os.Create(tempPath(t))
	require.NoError(t, err)
	stderr := os.Stderr
	os.Stderr = file
	t.Cleanup(func() {
		os.Stderr = stderr
		assert.NoError(t, file.Close())
	})
}

func TestExitCostsOneJob(t *testing.T) {
	muteStderr(t)
	err := costsOneChild(t, open(t, actor, 1), exit("last words"))
	assert.Equal(t, 3, crashOf(t, err).State.ExitCode())
	assert.Equal(t, "last words", crashOf(t, err).Stderr)
	assert.EqualError(t, err, `subprocess "actor": the child died: exit status 3`)
}

func TestSegfaultCostsOneJob(t *testing.T) {
	muteStderr(t)
	err := costsOneChild(t, open(t, actor, 1), segfault(""))
	assert.Contains(t, crashOf(t, err).Stderr, "SIGSEGV")
	assert.ErrorContains(t, err, "fatal error: fault")
}

func TestCrashKeepsBothEndsOfALongStderr(t *testing.T) {
	muteStderr(t)
	err := costsOneChild(t, open(t, actor, 1), exit("first"+string(make([]byte, 1<<20))+"last"))
	stderr := crashOf(t, err).Stderr
	require.InDelta(t, 64<<10, len(stderr), 100)
	assert.Equal(t, "first", stderr[:5])
	assert.Equal(t, "last", stderr[len(stderr)-4:])
}

func TestCrashIsToldThoughADaemonHoldsItsStderr(t *testing.T) {
	path := tempPath(t)
	err := costsOneChild(t, open(t, actor, 1), leaveDaemon(path))
	assert.NoError(t, syscall.Kill(awaitPIDs(t, path)[0], syscall.SIGKILL))
	assert.Equal(t, 3, crashOf(t, err).State.ExitCode())
}

func TestCrashSparesTheQueuedJobs(t *testing.T) {
	pool := open(t, actor, 1)
	var futures []*tunny.Future[string]
	for i := range 50 {
		o := echo(strconv.Itoa(i))
		if i%10 == 5 {
			o = exit("")
		}
		future, err := pool.Submit(t.Context(), o)
		require.NoError(t, err)
		futures = append(futures, future)
	}
	for i, future := range futures {
		text, err := future.Wait(t.Context())
		if i%10 == 5 {
			assert.ErrorAs(t, err, new(*subprocess.CrashError))
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, strconv.Itoa(i), text)
	}
}

func TestChildThatDiesIdleFailsNoJob(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, handler)
	for range 20 {
		pid := childPID(t, pool)
		// A child that was started for one such job retires after it, and may be gone already.
		require.Contains(t, []error{nil, syscall.ESRCH}, syscall.Kill(pid, syscall.SIGKILL))
		for stateOf(pid) != "" { // no sleep, so that the next job races with the pool's hearing of it
		}
	}
	assert.ErrorContains(t, crashOf(t, receive(t, reported)), "signal: killed")
}

func TestChildThatDiesBeforeItsFirstJobIsReplacedAfterAPause(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, handler)
	eventually(t, func() bool { return pool.Stats().Idle == 1 }, "the child is not ready")
	begin := time.Now()
	require.NoError(t, syscall.Kill(children()[0], syscall.SIGKILL))
	assert.ErrorAs(t, receive(t, reported), new(*subprocess.CrashError))
	assert.GreaterOrEqual(t, time.Since(begin), 250*time.Millisecond)
	assert.NotZero(t, childPID(t, pool))
}

func TestChildThatDiesIdleIsReplacedAndReportedUnasked(t *testing.T) {
	handler, reported := reports()
	pool := open(t, actor, 1, handler)
	pid := childPID(t, pool)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	assert.ErrorAs(t, receive(t, reported), new(*subprocess.CrashError))
	eventually(t, func() bool { return stateOf(pid) == "" && len(children()) == 1 }, "there is no new child")
	pool.Close()
	assert.Empty(t, reported)
}
