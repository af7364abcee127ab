// Subprocess gives each worker a long-lived child process: this program again,
// turning lines to upper case. A child that hangs or is killed costs one job, and
// its worker is replaced.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tunny/tunny"
)

type child struct {
	cmd    *exec.Cmd
	stdin  io.Writer
	stdout *bufio.Reader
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
	return &child{cmd, stdin, bufio.NewReader(stdout)}, cmd.Start()
}

func (c *child) Process(ctx context.Context, text string) (string, error) {
	// Killing the child is the only way to end a read that it will never answer.
	spare := context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })
	answer, err := c.ask(text)
	if !spare() {
		err = ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", tunny.ErrWorkerBroken, err)
	}
	return answer, nil
}

// ask quotes the text, so that it is one line whatever it holds.
func (c *child) ask(text string) (string, error) {
	if _, err := fmt.Fprintf(c.stdin, "%q\n", text); err != nil {
		return "", err
	}
	line, err := c.stdout.ReadString('\n')
	if err != nil {
		return "", err
	}
	return strconv.Unquote(strings.TrimSpace(line))
}

// Close reaps the child. Its exit status is of no interest: it was killed.
func (c *child) Close() { _ = c.cmd.Wait() }

func beChild() {
	for in := bufio.NewReader(os.Stdin); ; {
		var text string
		if _, err := fmt.Fscanf(in, "%q\n", &text); err != nil {
			return
		}
		switch text {
		case "hang":
			time.Sleep(time.Hour)
		case "die":
			os.Exit(1)
		}
		fmt.Printf("%q\n", strings.ToUpper(text))
	}
}

func main() {
	if slices.Contains(os.Args[1:], "child") {
		beChild()
		return
	}
	pool, err := tunny.NewOf(2, startChild, tunny.WithJobTimeout(time.Second))
	if err != nil {
		log.Fatal(err)
	}
	for _, text := range []string{"one", "hang", "two", "die", "three"} {
		answer, err := pool.Process(context.Background(), text)
		if err != nil {
			answer = "error: " + err.Error()
		}
		fmt.Printf("%-5s  %s\n", text, answer)
	}
	pool.Close()
}
