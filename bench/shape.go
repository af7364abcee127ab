package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

var background = context.Background()

// shape is the load under which contenders are compared.
type shape struct {
	callers, workers int
	job              time.Duration // of CPU time
	procs            int           // GOMAXPROCS, or 0 to leave it
	items            int           // in each batch
	minCalls         int           // by each caller, where a sample would be too short to fill the workers or to pay for its goroutine
	uneven           bool          // one job in ten takes eleven times as long as the others
	slowTail         bool          // the last 2% of a batch take the job time, and the rest none
	note             string
	goal             goal // if it has one, the row is in the headline table
}

// A goal is the least ratio that a row should have, and the one we aim for.
type goal struct{ floor, target float64 }

func (s shape) aiming(floor, target float64) shape {
	s.goal = goal{floor, target}
	return s
}

func (s shape) taking(job time.Duration) shape {
	s.job = job
	return s
}

func (s shape) inBatchesOf(items int) shape {
	s.items = items
	return s
}

func (s shape) onProcs(procs int) shape {
	s.procs = procs
	return s
}

func (s shape) noted(note string) shape {
	s.note = note
	return s
}

func (s shape) String() string {
	parts := []string{fmt.Sprintf("%d on %d", s.callers, s.workers)}
	if s.items > 0 {
		parts = append(parts, fmt.Sprintf("%d items", s.items))
	}
	if s.job > 0 {
		parts = append(parts, s.job.String())
	}
	if s.uneven {
		parts = append(parts, "uneven")
	}
	if s.slowTail {
		parts = append(parts, "slow tail")
	}
	if s.procs > 0 {
		parts = append(parts, fmt.Sprintf("GOMAXPROCS %d", s.procs))
	}
	if s.note != "" {
		parts = append(parts, s.note)
	}
	return strings.Join(parts, ", ")
}

// work returns the job for input i, which gives i back.
func (s shape) work() func(i int) int {
	steps := stepsIn(s.job)
	switch {
	case s.note == counting:
		count := new(paddedCounter)
		return func(i int) int {
			count.Add(1)
			return i
		}
	case s.job == 0:
		return func(i int) int { return i }
	case s.slowTail:
		return func(i int) int {
			if i%s.items >= s.items*98/100 {
				spin(steps)
			}
			return i
		}
	case s.uneven:
		return func(i int) int {
			if i%10 == 0 {
				spin(5 * steps)
			}
			spin(steps / 2)
			return i
		}
	}
	return func(i int) int {
		spin(steps)
		return i
	}
}

// share splits the inputs 0 to n-1 among the shape's callers, and waits for them.
func (s shape) share(n int, caller func(first, end int)) {
	var callers sync.WaitGroup
	for c := range s.callers {
		callers.Go(func() { caller(n*c/s.callers, n*(c+1)/s.callers) })
	}
	callers.Wait()
}

// each has the callers make one call for each input.
func (s shape) each(call func(i int)) func(n int) {
	return func(n int) {
		s.share(n, func(first, end int) {
			for i := first; i < end; i++ {
				call(i)
			}
		})
	}
}

// useProcs applies the shape's GOMAXPROCS, and returns the way back.
func (s shape) useProcs() (restore func()) {
	previous := runtime.GOMAXPROCS(s.procs)
	return func() { runtime.GOMAXPROCS(previous) }
}

// spin does a fixed amount of work. One that watched the clock would finish on
// time even without a CPU.
//
//go:noinline
func spin(steps int) {
	x := uint64(steps)
	for range steps {
		x = x*6364136223846793005 + 1442695040888963407
	}
	if x == 1 { // so that the compiler cannot drop the loop
		runtime.Gosched()
	}
}

// stepsPerSecond takes short samples, so that other programs interrupt few of them.
var stepsPerSecond = sync.OnceValue(func() float64 {
	const steps = 100_000
	var rates []float64
	for range 401 {
		begin := time.Now()
		spin(steps)
		rates = append(rates, steps/time.Since(begin).Seconds())
	}
	return median(rates)
})

func stepsIn(d time.Duration) int { return int(d.Seconds() * stepsPerSecond()) }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// check stops a benchmark whose contender did not do its job.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
