//go:build linux

package subprocess_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

// A diarist notes each step of its life, and at one of them does as the environment says.
type diarist struct{ life context.Context }

var diarists = subprocess.Worker("diarist", func(ctx context.Context) (*diarist, error) {
	return &diarist{ctx}, step("build")
}, subprocess.WithErrors(errDeclared))

func (d *diarist) Ready(context.Context) error { return step("ready") }

func (d *diarist) Process(ctx context.Context, o order) (string, error) {
	note(os.Getenv("DIARY"), "job")
	if d.life.Err() != nil {
		return "", d.life.Err()
	}
	return act(ctx, o)
}

func (d *diarist) Close() error { return step(fmt.Sprintf("close,ended=%v", d.life.Err() != nil)) }

func step(name string) error {
	note(os.Getenv("DIARY"), name)
	switch os.Getenv("TROUBLE") {
	case name + " fails":
		return fmt.Errorf("in %s: %w", name, errDeclared)
	case name + " panics":
		return explode()
	case name + " exits":
		os.Exit(3)
	case name + " hangs":
		select {}
	}
	return nil
}

const closing = "close,ended=true"

func newDiary(t *testing.T, trouble string) string {
	path := tempPath(t)
	t.Setenv("DIARY", path)
	t.Setenv("TROUBLE", trouble)
	return path
}

func TestWorkerLivesItsWholeLifeInTheChild(t *testing.T) {
	diary := newDiary(t, "")
	pool := open(t, diarists, 1)
	pid := childPID(t, pool)
	assert.Equal(t, pid, childPID(t, pool))
	eventually(t, func() bool { return len(notes(diary)) == 6 }, "Ready did not follow the job")
	pool.Close()
	assert.Equal(t, []string{"build", "ready", "job", "ready", "job", "ready", closing}, notes(diary))
	assert.NotEqual(t, os.Getpid(), pid)
	assert.Empty(t, children())
}

func TestConstructorsTroubleFailsNewPoolAndLeavesNoChild(t *testing.T) {
	for trouble, text := range map[string]string{
		"build fails":  "in build: declared",
		"build panics": "panic: declared",
		"build exits":  "exit status 3",
	} {
		newDiary(t, trouble)
		handler, _ := reports()
		_, err := diarists.NewPool(3, handler)
		assert.ErrorContains(t, err, text)
		assert.Empty(t, children())
	}
}

func TestHungConstructorIsKilledAtTheStallTimeout(t *testing.T) {
	newDiary(t, "build hangs")
	handler, _ := reports()
	goroutines := runtime.NumGoroutine()
	_, err := diarists.NewPool(1, tunny.WithStallTimeout(100*time.Millisecond), handler)
	assert.ErrorIs(t, err, tunny.ErrStalled)
	// On a loaded machine the constructor may have yet to start its child, which the next test would find.
	eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines }, "the constructor runs on")
	eventually(t, func() bool { return len(children()) == 0 }, "a child is left")
}

func TestReadysTroubleIsToldByName(t *testing.T) {
	for trouble, text := range map[string]string{
		"ready fails":  "in ready: declared",
		"ready panics": "panic: declared",
		"ready exits":  "exit status 3",
	} {
		newDiary(t, trouble)
		handler, _ := reports()
		pool, err := diarists.NewPool(1, handler)
		if err == nil {
			_, err = pool.Process(t.Context(), echo(""))
			pool.Close()
		}
		assert.ErrorContains(t, err, text)
		assert.Empty(t, children())
	}
}

func TestClosesTroubleIsReported(t *testing.T) {
	for trouble, text := range map[string]string{" fails": "declared", " panics": "panic: declared", " exits": "exit status 3"} {
		newDiary(t, closing+trouble)
		handler, reported := reports()
		open(t, diarists, 1, handler).Close()
		assert.ErrorContains(t, receive(t, reported), text)
		assert.Empty(t, children())
	}
}

func TestWorkerIsClosedAfterItsJobPanics(t *testing.T) {
	diary := newDiary(t, "")
	handler, _ := reports()
	assert.ErrorIs(t, costsOneChild(t, open(t, diarists, 1, handler), panicking("")), errDeclared)
	assert.Contains(t, notes(diary), closing)
}

func TestWorkerWhoseJobIsCutShortIsReplaced(t *testing.T) {
	newDiary(t, "")
	pool := open(t, diarists, 1)
	pids := cancelOnceBegun(t, pool, obey(tempPath(t)))
	assert.NotEqual(t, pids[0], childPID(t, pool))
}

func TestChildrenFollowSetSizeAndRenew(t *testing.T) {
	pool := open(t, actor, 1)
	pool.SetSize(3)
	eventually(t, func() bool { return len(children()) == 3 }, "the pool did not grow")
	pool.SetSize(2)
	old := children()
	require.Len(t, old, 2)
	require.NoError(t, pool.Renew(t.Context()))
	assert.False(t, slices.Contains(old, childPID(t, pool)))
	awaitDeaths(t, old)
}

func TestPoolTakesTheOrdinaryOptions(t *testing.T) {
	for name, c := range map[string]struct {
		option   tunny.Option
		children int
	}{
		"WithMaxJobs": {tunny.WithMaxJobs(1), 4},
		"WithInline":  {tunny.WithInline(), 1},
	} {
		pool := open(t, actor, 1, c.option)
		pids := map[int]bool{}
		for range 4 {
			pids[childPID(t, pool)] = true
		}
		assert.Len(t, pids, c.children, name)
		assert.ErrorAs(t, costsOneChild(t, pool, exit("")), new(*subprocess.CrashError))
	}
}

func TestMapKeepsItsOrderOverSeveralChildren(t *testing.T) {
	var orders []order
	var want []string
	for i := range 500 {
		orders = append(orders, echo(strconv.Itoa(i)))
		want = append(want, strconv.Itoa(i))
	}
	got, err := open(t, actor, 4).Map(t.Context(), orders)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
