package main

import (
	"context"
	"runtime"
	"time"

	jeffail "github.com/Jeffail/tunny"

	"github.com/tunny/tunny"
)

// footprint is what a program holds on to.
type footprint struct {
	name              string
	bytes, goroutines float64
}

func footprintNow() footprint {
	time.Sleep(50 * time.Millisecond) // lets workers reach their first wait
	runtime.GC()
	runtime.GC() // the first only shrinks stacks and demotes sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return footprint{bytes: float64(stats.HeapAlloc + stats.StackInuse), goroutines: float64(runtime.NumGoroutine())}
}

func (f footprint) since(before footprint, name string, per float64) footprint {
	return footprint{name, (f.bytes - before.bytes) / per, (f.goroutines - before.goroutines) / per}
}

type idleWorkerOf struct{}

func (idleWorkerOf) Process(_ context.Context, in any) (any, error) { return in, nil }

// measureMemory must come first: the runtime keeps the records of goroutines
// that have ended, and a later pool would get them for nothing.
func measureMemory() (all []footprint) {
	const workers = 16384
	var pools []classicPool
	for _, p := range []struct {
		name string
		open func() classicPool
	}{
		{"Jeffail/tunny", func() classicPool {
			return jeffail.New(workers, func() jeffail.Worker { return funcWorker(same[any]) })
		}},
		{"`New`", func() classicPool { return tunny.New(workers, func() tunny.Worker { return funcWorker(same[any]) }) }},
		{"`NewOf`", func() classicPool {
			return &tunny.Pool{PoolOf: must(tunny.NewOf(workers, func(context.Context) (idleWorkerOf, error) { return idleWorkerOf{}, nil }))}
		}},
		{"`NewFunc`, before it is needed", func() classicPool { return tunny.NewFunc(workers, same) }},
	} {
		before := footprintNow()
		pools = append(pools, p.open())
		all = append(all, footprintNow().since(before, "an idle worker of "+p.name, workers))
	}
	for _, p := range pools {
		p.Close()
	}

	for _, n := range []struct {
		name string
		jobs int
	}{{"ten thousand", 10_000}, {"ten million", 10_000_000}} {
		all = append(all, whileRunning("`Go`, after "+n.name+" jobs", func(p *tunny.PoolOf[int, int], look func()) {
			for i := range n.jobs {
				check(p.Go(background, i))
			}
			look()
		}), whileRunning("`Stream`, after "+n.name+" items", func(p *tunny.PoolOf[int, int], look func()) {
			for i, err := range p.Stream(background, upTo(2*n.jobs)) {
				if check(err); i == n.jobs {
					look()
					break
				}
			}
		}))
	}
	return all
}

func whileRunning(name string, run func(p *tunny.PoolOf[int, int], look func())) (f footprint) {
	before := footprintNow()
	p := ourPool(shape{workers: 2})
	defer p.Close()
	run(p, func() { f = footprintNow().since(before, name, 1) })
	return f
}
