// Timeout computes Fibonacci numbers, the slow way, under ProcessTimed. Small
// ones finish. Large ones time out while they run, and are interrupted; the
// calls behind them time out while they wait.
package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny"
)

type job struct {
	n       int
	started atomic.Bool
}

type worker struct{ interrupted atomic.Bool }

func (w *worker) Process(payload any) any {
	j := payload.(*job)
	j.started.Store(true)
	return w.fibonacci(j.n)
}

func (w *worker) fibonacci(n int) int {
	if n < 2 || w.interrupted.Load() {
		return n
	}
	return w.fibonacci(n-1) + w.fibonacci(n-2)
}

// BlockUntilReady is the place to clear the flag: an Interrupt may come just
// before Process begins, but never between jobs.
func (w *worker) BlockUntilReady() { w.interrupted.Store(false) }
func (w *worker) Interrupt()       { w.interrupted.Store(true) }
func (w *worker) Terminate()       {}

func main() {
	pool := tunny.New(2, func() tunny.Worker { return new(worker) })
	defer pool.Close()

	call := func(n int, timeout time.Duration) {
		j := &job{n: n}
		result, err := pool.ProcessTimed(j, timeout)
		switch {
		case err == nil:
			fmt.Printf("fibonacci(%d) = %d\n", n, result)
		case j.started.Load():
			fmt.Printf("fibonacci(%d): %v while running\n", n, err)
		default:
			fmt.Printf("fibonacci(%d): %v while waiting\n", n, err)
		}
	}

	call(20, time.Second)
	var callers sync.WaitGroup
	callers.Go(func() { call(80, time.Second) })
	callers.Go(func() { call(90, time.Second) })
	time.Sleep(200 * time.Millisecond) // by now those two have both workers
	call(21, 100*time.Millisecond)
	call(22, 100*time.Millisecond)
	callers.Wait()
	call(23, time.Second)
}
