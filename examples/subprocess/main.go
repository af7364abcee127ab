//go:build !js

// Subprocess gives each worker a long-lived child process: this program again,
// turning to upper case the lines that you type.
//
//   - The line "hang" or "die" costs one job, and that child is replaced.
//   - A child that is killed while idle is replaced, and costs no job.
//   - SIGHUP replaces every child, and costs no job.
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tunny/tunny"
)

type child struct {
	cmd       *exec.Cmd
	questions *json.Encoder
	answers   chan string // closed when the child has gone
}

// startChild ties the process to ctx, which ends when the worker is retired.
func startChild(ctx context.Context) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, "child")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// A child that cannot start must fail here, so that a reload keeps the old ones.
	output := json.NewDecoder(stdout)
	if err := output.Decode(new(string)); err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		// If ctx ended, say so: the pool does not report a cancel of its own.
		return nil, fmt.Errorf("no greeting from the child: %w", cmp.Or(ctx.Err(), err))
	}
	c := &child{cmd, json.NewEncoder(stdin), make(chan string)}
	go c.listen(ctx, output)
	log.Println("started child", cmd.Process.Pid)
	return c, nil
}

// listen reads even between jobs, so it sees at once when the child dies.
func (c *child) listen(ctx context.Context, output *json.Decoder) {
	defer close(c.answers)
	for answer := ""; output.Decode(&answer) == nil; {
		c.answers <- answer
	}
	tunny.Retire(ctx)
}

func (c *child) Process(ctx context.Context, text string) (string, error) {
	if err := c.questions.Encode(text); err != nil {
		return "", fmt.Errorf("%w: %w", tunny.ErrWorkerBroken, err)
	}
	select {
	case answer, ok := <-c.answers:
		if !ok {
			return "", fmt.Errorf("%w: the child died", tunny.ErrWorkerBroken)
		}
		return answer, nil
	case <-ctx.Done():
		// The pool replaces this worker, so a late answer reaches nobody.
		return "", ctx.Err()
	}
}

// Close reaps the child. Its exit status is of no interest: it was killed.
func (c *child) Close() {
	for range c.answers {
	}
	_ = c.cmd.Wait()
}

func beChild() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for text := "ready"; out.Encode(strings.ToUpper(text)) == nil && in.Decode(&text) == nil; {
		switch text {
		case "hang":
			time.Sleep(time.Hour)
		case "die":
			os.Exit(1)
		}
	}
}

func reloadOn(signals <-chan os.Signal, pool *tunny.PoolOf[string, string]) {
	for range signals {
		if err := pool.Renew(context.Background()); err != nil {
			log.Println("reload failed:", err)
		} else {
			log.Println("reloaded")
		}
	}
}

func serve() error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// The stall timeout is for what no context ends: a write to a child that does not read.
	pool, err := tunny.NewOf(2, startChild, tunny.WithJobTimeout(time.Second), tunny.WithStallTimeout(10*time.Second))
	if err != nil {
		return err
	}
	defer pool.Close()
	go reloadOn(hangups, pool)
	log.Printf("type some lines; to reload: kill -HUP %d", os.Getpid())

	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		answer, err := pool.Process(context.Background(), lines.Text())
		if err != nil {
			answer = "error: " + err.Error()
		}
		fmt.Printf("%-5s  %s\n", lines.Text(), answer)
	}
	return lines.Err()
}

func main() {
	log.SetFlags(0)
	if slices.Contains(os.Args[1:], "child") {
		beChild()
	} else if err := serve(); err != nil {
		log.Fatal(err)
	}
}
