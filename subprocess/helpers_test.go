//go:build linux

package subprocess_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

// patience bounds a wait for something that should happen at once, on a loaded machine too.
const patience = 30 * time.Second

func TestMain(m *testing.M) {
	scenario := os.Getenv(scenarioVariable)
	beforeMain(scenario)
	subprocess.Main()
	if scenario != "" {
		scenarios[scenario]()
		return
	}
	os.Exit(m.Run())
}

// An order tells a child which action to run.
type order struct {
	Action string
	Text   string
	Data   []byte
}

var actions = map[string]func(ctx context.Context, text string) (string, error){}

// action declares a job, and returns what makes orders for it.
func action(f func(ctx context.Context, text string) (string, error)) func(text string) order {
	name := strconv.Itoa(len(actions))
	actions[name] = f
	return func(text string) order { return order{Action: name, Text: text} }
}

func act(ctx context.Context, o order) (string, error) { return actions[o.Action](ctx, o.Text) }

var actor = subprocess.Func("actor", act, subprocess.WithErrors(errDeclared))

var (
	echo    = action(func(_ context.Context, text string) (string, error) { return text, nil })
	tellPID = action(func(context.Context, string) (string, error) { return strconv.Itoa(os.Getpid()), nil })
	exit    = action(func(_ context.Context, lastWords string) (string, error) {
		fmt.Fprint(os.Stderr, lastWords)
		os.Exit(3)
		return "", nil
	})
)

func open[In, Out any](t *testing.T, p *subprocess.Program[In, Out], n int, opts ...tunny.Option) *tunny.PoolOf[In, Out] {
	t.Helper()
	pool, err := p.NewPool(n, opts...)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// reports returns an error handler, and what it is given.
func reports() (tunny.Option, chan error) {
	reported := make(chan error, 100)
	return tunny.WithErrorHandler(func(err error) { reported <- err }), reported
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}

func childPID(t *testing.T, pool *tunny.PoolOf[order, string]) int {
	t.Helper()
	text, err := pool.Process(t.Context(), tellPID(""))
	require.NoError(t, err)
	pid, err := strconv.Atoi(text)
	require.NoError(t, err)
	return pid
}

// costsOneChild runs a job that must fail, and checks that a new child serves the next.
func costsOneChild(t *testing.T, pool *tunny.PoolOf[order, string], o order) error {
	t.Helper()
	before := childPID(t, pool)
	_, err := pool.Process(t.Context(), o)
	require.Error(t, err)
	require.NotEqual(t, before, childPID(t, pool))
	eventually(t, func() bool { return stateOf(before) == "" }, "the old child is not reaped")
	return err
}

func eventually(t *testing.T, condition func() bool, complaint string) {
	t.Helper()
	for begin := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(begin), patience, complaint)
	}
}

// statOf returns a process's state, its parent and so on, or nil if there is none.
func statOf(pid int) []string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(stat)
	return strings.Fields(text[strings.LastIndex(text, ")")+1:])
}

func stateOf(pid int) string {
	stat := statOf(pid)
	if len(stat) == 0 {
		return ""
	}
	return stat[0]
}

// awaitDeaths allows zombies, since an orphan is for process 1 to reap.
func awaitDeaths(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, func() bool { return stateOf(pid) == "" || stateOf(pid) == "Z" }, "a process lives on")
	}
}

// freeze stops a process, and waits until all its threads have stopped.
func freeze(t *testing.T, pid int) {
	t.Helper()
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	require.NoError(t, err)
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		eventually(t, func() bool { return stateOf(id) == "T" || stateOf(id) == "" }, "a thread runs on")
	}
}

// children lists this process's own, zombies included.
func children() []int {
	var pids []int
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		stat := statOf(pid)
		if len(stat) > 1 && stat[1] == strconv.Itoa(os.Getpid()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "note") }

// note adds a line to a file, for a test in another process to read.
func note(path string, words ...any) {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	fmt.Fprintln(file, words...)
}

func notes(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

func awaitPIDs(t *testing.T, path string) []int {
	t.Helper()
	eventually(t, func() bool { return len(notes(path)) > 0 }, "the job never began")
	var pids []int
	for _, word := range notes(path) {
		pid, err := strconv.Atoi(word)
		require.NoError(t, err)
		pids = append(pids, pid)
	}
	return pids
}
