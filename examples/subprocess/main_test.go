//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const asProgram = "SUBPROCESS_TEST_AS_PROGRAM"

// TestMain lets the test binary stand in for the program, and so for its children.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		m.Run()
		return
	}
	main()
	syscall.Exit(0) // skips the race detector's second of sleep at exit
}

type program struct {
	*exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr *bufio.Scanner
	children       []int
}

func startProgram(t *testing.T) *program {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), asProgram+"=1")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	p := &program{Cmd: cmd, stdin: stdin, stdout: bufio.NewScanner(stdout), stderr: bufio.NewScanner(stderr)}
	t.Cleanup(func() {
		defer cancel()
		_ = stdin.Close() // a test may have closed it
		require.NoError(t, cmd.Wait())
		for _, pid := range p.children {
			assert.False(t, exists(pid), "child %d was left behind", pid)
		}
	})
	p.awaitLog(t, "type some lines")
	require.Len(t, p.children, 2)
	return p
}

func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

// awaitLog reads the log up to a line that starts with want. On the way, it may only tell of new children.
func (p *program) awaitLog(t *testing.T, want string) {
	t.Helper()
	for p.stderr.Scan() {
		number, started := strings.CutPrefix(p.stderr.Text(), "started child ")
		if started {
			pid, err := strconv.Atoi(number)
			require.NoError(t, err)
			p.children = append(p.children, pid)
		}
		if strings.HasPrefix(p.stderr.Text(), want) {
			return
		}
		require.True(t, started, p.stderr.Text())
	}
	require.FailNow(t, "the log ended", "want %q", want)
}

func (p *program) ask(text string) string {
	fmt.Fprintln(p.stdin, text)
	p.stdout.Scan()
	return strings.TrimSpace(strings.TrimPrefix(p.stdout.Text(), text))
}

func TestAChildThatHangsOrDiesCostsOneJob(t *testing.T) {
	p := startProgram(t)
	assert.Equal(t, "error: job request timed out", p.ask("hang"))
	p.awaitLog(t, "started child")
	assert.Equal(t, "ONE", p.ask("one"))
	assert.Equal(t, "error: worker is broken: the child died", p.ask("die"))
	p.awaitLog(t, "started child")
	assert.Equal(t, `"TWO"`, p.ask(`"two"`))
}

func TestStoppingWhileAChildStartsReportsNoFailure(t *testing.T) {
	p := startProgram(t)
	require.Contains(t, p.ask("die"), "error")
	require.NoError(t, p.stdin.Close())
	for p.stderr.Scan() {
		assert.Contains(t, p.stderr.Text(), "started child")
	}
}

func TestChildrenKilledWhileIdleCostNoJob(t *testing.T) {
	p := startProgram(t)
	for _, pid := range p.children {
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		p.awaitLog(t, "started child")
	}
	for range 10 {
		assert.Equal(t, "ONE", p.ask("one"))
	}
}

func TestSIGHUPReplacesEveryChildAndCostsNoJob(t *testing.T) {
	p := startProgram(t)
	asking, stop := context.WithCancel(t.Context())
	asked := make(chan int, 1)
	go func() {
		n := 0
		for ; asking.Err() == nil && assert.Equal(t, fmt.Sprint("WORD", n), p.ask(fmt.Sprint("word", n))); n++ {
		}
		asked <- n
	}()
	for range 3 {
		require.NoError(t, p.Process.Signal(syscall.SIGHUP))
		p.awaitLog(t, "reloaded")
	}
	stop()
	assert.Positive(t, <-asked)
	require.Len(t, p.children, 8)
	for _, pid := range p.children[:6] {
		assert.Eventually(t, func() bool { return !exists(pid) }, time.Minute, time.Millisecond)
	}
}
