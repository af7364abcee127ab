// Stream prints the SHA-256 of each line of its input, in the input's order and
// in constant memory, however long the input is:
//
//	seq 10000000 | go run ./examples/stream > digests.txt
//
// If standard error is a terminal, and standard output is not, it shows progress.
// On Ctrl-C it writes every digest that it has begun, and stops.
package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"time"

	"github.com/tunny/tunny"
)

const maxLine = 1 << 20

func digest(_ context.Context, line string) (string, error) {
	sum := sha256.Sum256([]byte(line))
	return hex.EncodeToString(sum[:]), nil
}

func isTerminal(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// showProgress rewrites one line on w until stop is called.
func showProgress(w io.Writer, stats func() tunny.Stats) (stop func()) {
	stopping, stopped, begin := make(chan struct{}), make(chan struct{}), time.Now()
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-time.After(200 * time.Millisecond):
			case <-stopping:
				last = true
			}
			lines := stats().Succeeded
			fmt.Fprintf(w, "\r%d lines, %.0f a second ", lines, float64(lines)/time.Since(begin).Seconds())
		}
		fmt.Fprintln(w)
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func run() error {
	pool := tunny.NewFuncOf(runtime.GOMAXPROCS(0), digest)
	defer pool.Close()
	if isTerminal(os.Stderr) && !isTerminal(os.Stdout) {
		defer showProgress(os.Stderr, pool.Stats)()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	// Cancelling the stream would drop the results that it holds. Closing its pool
	// stops the reading, even if that is blocked, and lets them through.
	context.AfterFunc(ctx, pool.Close)

	in, out := bufio.NewScanner(os.Stdin), bufio.NewWriter(os.Stdout)
	in.Buffer(nil, maxLine)
	lines := func(yield func(string) bool) {
		for in.Scan() && yield(in.Text()) {
		}
	}
	for sum, err := range pool.Stream(context.WithoutCancel(ctx), lines) {
		if errors.Is(err, tunny.ErrPoolNotRunning) {
			err = context.Cause(ctx)
		}
		if err == nil {
			_, err = fmt.Fprintln(out, sum)
		}
		if err != nil {
			return errors.Join(err, out.Flush()) // so that the output ends with a whole line
		}
	}
	return errors.Join(out.Flush(), in.Err())
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
