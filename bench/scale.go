package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny"
)

type intPool = tunny.PoolOf[int, int]

// An entryPoint gives a pool one job, and returns when it has no more to wait for.
type entryPoint struct {
	name string
	call func(context.Context, *intPool)
}

const goJobs = "`Go` jobs"

var entryPoints = []entryPoint{
	{"calls", func(ctx context.Context, p *intPool) { _, _ = p.Process(ctx, 0) }},
	{"futures", func(ctx context.Context, p *intPool) { <-must(p.Submit(ctx, 0)).Done() }},
	{goJobs, func(ctx context.Context, p *intPool) { check(p.Go(ctx, 0)) }},
	{"Maps", func(ctx context.Context, p *intPool) { _, _ = p.Map(ctx, []int{0}) }},
	{"Groups", func(ctx context.Context, p *intPool) {
		group := p.Group(ctx)
		check(group.Go(0))
		_ = group.Wait()
	}},
	{"Streams", func(ctx context.Context, p *intPool) {
		for _, err := range p.Stream(ctx, upTo(1)) {
			if err != nil {
				return
			}
		}
	}},
}

// A crowd is callers who each have a context and one job in a pool. The jobs last
// until their contexts end.
type crowd struct {
	pool    *intPool
	cancel  context.CancelFunc // of every caller
	callers sync.WaitGroup
}

// gather returns once all the jobs are running, or all are waiting for a pool's one worker.
func gather(entry entryPoint, n int, running bool) *crowd {
	size := 1
	if running {
		size = n
	}
	var started atomic.Int64
	ctx, cancel := context.WithCancel(background)
	c := &crowd{cancel: cancel, pool: tunny.NewFuncOf(size, func(ctx context.Context, _ int) (int, error) {
		started.Add(1)
		<-ctx.Done()
		return 0, ctx.Err()
	}, tunny.WithQueueSize(n), tunny.WithErrorHandler(func(error) {}))}
	if !running {
		check(c.pool.Go(background, 0))
		sleepUntil(func() bool { return started.Load() == 1 })
	}
	for range n {
		c.callers.Go(func() {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			entry.call(ctx, c.pool)
		})
	}
	sleepUntil(func() bool {
		stats := c.pool.Stats()
		return started.Load() == int64(size) && (running || stats.Waiting+stats.Queued == n)
	})
	return c
}

func sleepUntil(done func() bool) {
	for begin := time.Now(); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Since(begin) > 2*time.Minute {
			panic("a crowd's jobs were not all running or waiting after two minutes")
		}
	}
}

func (c *crowd) cancelAll() {
	c.cancel()
	c.callers.Wait()
}

// shutDown gives the pool no time, and waits for the callers and the workers.
func (c *crowd) shutDown() {
	expired, cancel := context.WithCancel(background)
	cancel()
	_ = c.pool.Shutdown(expired)
	c.callers.Wait()
	c.pool.Close()
}

func timed(do func()) time.Duration {
	runtime.GC()
	begin := time.Now()
	do()
	return time.Since(begin)
}

var crowdActions = []struct {
	name string
	time func(*crowd) time.Duration
}{
	{"cancel", func(c *crowd) time.Duration { return timed(c.cancelAll) }},
	{"`Shutdown`", func(c *crowd) time.Duration { return timed(c.shutDown) }},
}

// timeStats times Stats on a pool for which n calls wait.
func timeStats(n int) time.Duration {
	const calls = 100
	c := gather(entryPoints[0], n, false)
	defer c.cancel()
	defer c.shutDown()
	return timed(func() {
		for range calls {
			c.pool.Stats()
		}
	}) / calls
}

// timeColdStart times n callers who arrive at a pool that has yet to build any of
// its n workers. No job ends until all have begun.
func timeColdStart(entry entryPoint, n int) time.Duration {
	var started, callers sync.WaitGroup
	started.Add(n)
	pool := must(tunny.NewOf(n, func(context.Context) (readyWorker, error) {
		return func(i int) int {
			started.Done()
			started.Wait()
			return i
		}, nil
	}, tunny.WithIdleTimeout(time.Minute, 0)))
	defer pool.Close()
	return timed(func() {
		for range n {
			callers.Go(func() { entry.call(background, pool) })
		}
		started.Wait()
		callers.Wait()
	})
}

// medianTime makes three trials, or fewer once they have taken seconds.
func medianTime(trial func() time.Duration) time.Duration {
	var times []float64
	for begin := time.Now(); len(times) < 3 && time.Since(begin) < 2*time.Second; {
		times = append(times, float64(trial()))
	}
	return time.Duration(median(times))
}

// scaleTable times each operation at a usual size and at ten times that. A ratio
// near 10 is linear, and one near 100 quadratic.
func scaleTable(progress func(line string)) string {
	var table strings.Builder
	write := func(line string) {
		progress(line)
		table.WriteString(line)
	}
	compare := func(who, what string, n int, trial func(n int) time.Duration) {
		usual := medianTime(func() time.Duration { return trial(n) })
		tenfold := medianTime(func() time.Duration { return trial(10 * n) })
		write(row(who, what, fmt.Sprint(n), threeDigits(usual), threeDigits(tenfold), fmt.Sprintf("%.1f", float64(tenfold)/float64(usual))))
	}
	write(header("Who", "What", "n", "Time for n", "For 10 n", "Ratio"))
	for _, entry := range entryPoints {
		for _, state := range []string{"waiting", "running"} {
			for _, action := range crowdActions {
				if entry.name == goJobs && action.name == "cancel" { // an accepted Go job outlives its context
					continue
				}
				compare(state+" "+entry.name, action.name, 2000, func(n int) time.Duration {
					c := gather(entry, n, state == "running")
					defer c.cancel()
					defer c.shutDown()
					return action.time(c)
				})
			}
		}
		compare(entry.name, "arrive at a cold pool", 1600, func(n int) time.Duration { return timeColdStart(entry, n) })
	}
	compare("waiting calls", "`Stats`", 2000, timeStats)
	write("\n" + header("A chain on 2 workers", "n", "Time for n", "For 10 n", "Ratio", "Peak kB for n", "For 10 n"))
	for _, c := range chains {
		write(c.row())
	}
	return table.String()
}

func threeDigits(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
