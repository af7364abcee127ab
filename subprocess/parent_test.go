//go:build linux

package subprocess_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/subprocess"
)

// These tests need a parent that they can kill or watch. It is this binary, with a scenario.
const scenarioVariable = "SUBPROCESS_TEST_SCENARIO"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func runOnce(o order) string { return must(must(actor.NewPool(1)).Process(context.Background(), o)) }

var (
	chatter = action(func(_ context.Context, text string) (string, error) {
		fmt.Printf("%q\n", "printed")
		fmt.Fprintln(os.Stderr, "logged")
		return text, nil
	})
	tellSurroundings = action(func(context.Context, string) (string, error) {
		return fmt.Sprint(os.Args, os.Environ()), nil
	})
	listInheritance = action(func(context.Context, string) (string, error) {
		output, err := exec.Command("sh", "-c", "env; for n in 3 4 5 6; do test -p /proc/$$/fd/$n && echo leaked; done; true").Output()
		return string(output), err
	})
)

var scenarios = map[string]func(){
	"spin": func() { runOnce(spin(os.Args[1])) },
	"print": func() {
		pool := must(actor.NewPool(1))
		answers := must(pool.Map(context.Background(), []order{chatter("a"), chatter("b")}))
		pool.Close()
		fmt.Println(answers)
	},
	"interrupt": func() {
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		pool := must(actor.NewPool(1))
		before := must(pool.Process(context.Background(), tellPID("")))
		_ = syscall.Kill(0, syscall.SIGINT) // to its own group, as a terminal would
		<-interrupts
		fmt.Println(before == must(pool.Process(context.Background(), tellPID(""))))
	},
	"replace": func() {
		must(0, os.Remove(os.Args[0]))
		must(0, os.WriteFile(os.Args[0], []byte("#!/bin/sh\nexit 9\n"), 0o700))
		fmt.Println(runOnce(echo("the old binary")))
	},
	"no status": func() {
		signal.Ignore(syscall.SIGCHLD) // so the system reaps the children
		fmt.Println(errorOf(must(actor.NewPool(1)).Process(context.Background(), scribbleAndClose(""))))
	},
	"slow start":  func() { runOnce(echo("")) },
	"early exit":  printNewPoolError,
	"parent only": func() { fmt.Println(errorOf(parentOnly.NewPool(1))) },
}

var parentOnly *subprocess.Program[order, string]

func errorOf[T any](_ T, err error) error { return err }

func printNewPoolError() { fmt.Println(errorOf(actor.NewPool(1))) }

func printPanic(f func()) {
	defer func() { fmt.Println(recover()) }()
	f()
}

// beforeMain runs in a scenario's parent and in its children.
func beforeMain(scenario string) {
	const marker = "SUBPROCESS_TEST_HAS_PARENT"
	if scenario == "" {
		return
	}
	isChild := os.Getenv(marker) != ""
	_ = os.Setenv(marker, "yes")
	switch {
	case scenario == "no Main":
		printNewPoolError()
		os.Exit(0)
	case scenario == "name twice":
		printPanic(func() { subprocess.Func("actor", act) })
		os.Exit(0)
	case scenario == "slow start" && isChild:
		note(os.Args[1], os.Getpid())
		time.Sleep(10 * time.Minute)
	case scenario == "early exit" && isChild:
		os.Exit(4)
	case scenario == "parent only" && !isChild:
		parentOnly = subprocess.Func("parent only", act)
	}
}

func parentOf(t *testing.T, binary, scenario string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Env = append(os.Environ(), scenarioVariable+"="+scenario, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func outputOf(t *testing.T, scenario string) string {
	t.Helper()
	output, err := parentOf(t, os.Args[0], scenario).Output()
	require.NoError(t, err)
	return string(output)
}

func TestKilledParentLeavesNothing(t *testing.T) {
	for _, c := range []struct {
		name, scenario string
		frozen         bool
	}{
		{"a spinning job and its descendant", "spin", false},
		{"a child that is stopped", "spin", true},
		{"a child that has not reached Main", "slow start", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := tempPath(t)
			parent := parentOf(t, os.Args[0], c.scenario, path)
			require.NoError(t, parent.Start())
			pids := awaitPIDs(t, path)
			if c.frozen {
				freeze(t, pids[0])
			}
			require.NoError(t, parent.Process.Kill())
			assert.ErrorContains(t, parent.Wait(), "killed")
			awaitDeaths(t, pids)
		})
	}
}

func TestPrintsReachTheParentsOutputAndAreNoReply(t *testing.T) {
	var stderr strings.Builder
	parent := parentOf(t, os.Args[0], "print")
	parent.Stderr = &stderr
	stdout, err := parent.Output()
	require.NoError(t, err)
	assert.Equal(t, "\"printed\"\n\"printed\"\n[a b]\n", string(stdout))
	assert.Equal(t, 2, strings.Count(stderr.String(), "logged\n"))
}

func TestCtrlCReachesOnlyTheParent(t *testing.T) {
	assert.Equal(t, "true\n", outputOf(t, "interrupt"))
}

func TestReplacedBinaryDoesNotChangeWhatIsStarted(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "program")
	require.NoError(t, exec.Command("cp", os.Args[0], binary).Run())
	output, err := parentOf(t, binary, "replace").Output()
	require.NoError(t, err)
	assert.Equal(t, "the old binary\n", string(output))
}

func TestNewPoolWithoutMainSaysSo(t *testing.T) {
	assert.Contains(t, outputOf(t, "no Main"), "subprocess.Main has not been called")
}

func TestChildThatExitsBeforeMainFailsNewPool(t *testing.T) {
	assert.Contains(t, outputOf(t, "early exit"), "exit status 4 (while it ran up to subprocess.Main)")
}

func TestProgramThatTheChildLacksFailsNewPool(t *testing.T) {
	assert.Contains(t, outputOf(t, "parent only"), `"parent only" was not declared before Main in the child`)
}

func TestNameUsedTwicePanics(t *testing.T) {
	assert.Equal(t, "subprocess: the name \"actor\" is used twice\n", outputOf(t, "name twice"))
}

func TestChildHasTheParentsArgumentsAndEnvironment(t *testing.T) {
	text, err := open(t, actor, 1).Process(t.Context(), tellSurroundings(""))
	require.NoError(t, err)
	same := text == fmt.Sprint(os.Args, os.Environ()) // not Equal, which would print the environment
	assert.True(t, same)
}

func TestProgramsThatAJobRunsInheritNothingOfThePool(t *testing.T) {
	text, err := open(t, actor, 1).Process(t.Context(), listInheritance(""))
	require.NoError(t, err)
	assert.Zero(t, strings.Count(text, "TUNNY_SUBPROCESS="))
	assert.Zero(t, strings.Count(text, "leaked\n"))
}

// This ends many threads, among them the idle one on which the child was started.
func TestChildOutlivesTheThreadThatStartedIt(t *testing.T) {
	pool := open(t, actor, 1)
	pid := childPID(t, pool)
	for range 100 {
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread() // never unlocked, so the thread ends
			close(locked)
		}()
		<-locked
	}
	assert.Equal(t, pid, childPID(t, pool))
}

func TestCrashIsToldThoughAnotherReapedTheChild(t *testing.T) {
	assert.Contains(t, outputOf(t, "no status"), "the child died: status unknown, because it closed its pipe")
}
