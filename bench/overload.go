package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	jeffail "github.com/Jeffail/tunny"
	"github.com/alitto/pond/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

const (
	meanJob      = 5 * time.Millisecond
	callDeadline = 100 * time.Millisecond
	noOptionName = "ours, no option"
)

var loads = []float64{0.7, 1, 2, 10}

// traffic is a kind of job and of caller. Jobs do not watch their context.
type traffic struct {
	times  loadtest.Times
	onCPU  bool
	caller loadtest.Caller
}

// changing jobs are even, and four times as long for the middle third of a run.
const changing loadtest.Times = "changing"

var traffics = []traffic{
	{loadtest.Even, false, loadtest.HasDeadline},
	{loadtest.Even, false, loadtest.HangsUp},
	{loadtest.Bimodal, false, loadtest.HasDeadline},
	{changing, false, loadtest.HasDeadline},
	{loadtest.Even, true, loadtest.HasDeadline},
	{loadtest.Even, true, loadtest.HangsUp},
	{loadtest.Bimodal, true, loadtest.HasDeadline},
	{changing, true, loadtest.HasDeadline},
}

func (t traffic) String() string {
	name := string(t.times) + ", sleeping"
	if t.onCPU {
		name = string(t.times) + ", CPU-bound"
	}
	if t.caller == loadtest.HangsUp {
		name += "; callers hang up"
	}
	return name
}

func (t traffic) workers() int {
	if t.onCPU {
		return runtime.GOMAXPROCS(0)
	}
	return 8
}

func (t traffic) do(d time.Duration) {
	if t.onCPU {
		spin(stepsIn(d))
	} else {
		time.Sleep(d)
	}
}

// draw returns the time of a job that arrives at the given share of a run, and
// the mean at that point.
func (t traffic) draw(r *rand.Rand, progress float64) (job, mean time.Duration) {
	if t.times != changing {
		return t.times.Draw(r, meanJob), meanJob
	}
	if int(3*progress) == 1 {
		return 4 * meanJob, 4 * meanJob
	}
	return meanJob, meanJob
}

// capacity returns the job time that the workers get through in a second, with
// no pool and no callers. Sleeps overrun, and by more when other timers are
// running, as those of callers will be.
func (t traffic) capacity(runTime time.Duration) float64 {
	var done atomic.Int64
	var workers sync.WaitGroup
	begin := time.Now()
	go func() {
		for time.Since(begin) < runTime {
			time.Sleep(meanJob / 16)
		}
	}()
	for i := range t.workers() {
		workers.Go(func() {
			r := rand.New(rand.NewPCG(uint64(i), 0))
			for time.Since(begin) < runTime {
				job, _ := t.draw(r, float64(time.Since(begin))/float64(runTime))
				t.do(job)
				done.Add(int64(job))
			}
		})
	}
	workers.Wait()
	return float64(done.Load()) / float64(time.Since(begin))
}

// A server runs jobs for callers that may leave.
type server struct {
	name string
	open func(traffic) (call loadtest.Server, shut func())
}

func ourServer(name string, opts ...tunny.Option) server {
	return server{name, func(t traffic) (loadtest.Server, func()) {
		p := tunny.NewFuncOf(t.workers(), func(_ context.Context, job time.Duration) (struct{}, error) {
			t.do(job)
			return struct{}{}, nil
		}, opts...)
		return loadtest.Through(p), p.Close
	}}
}

var servers = []server{
	ourServer(noOptionName),
	ourServer("ours, WithShedding", tunny.WithShedding()),
	{jeffailName, func(t traffic) (loadtest.Server, func()) {
		p := jeffail.NewFunc(t.workers(), func(job any) any {
			t.do(job.(time.Duration))
			return nil
		})
		return func(ctx context.Context, job time.Duration) error {
			_, err := p.ProcessCtx(ctx, job)
			return err
		}, p.Close
	}},
	{"pond", func(t traffic) (loadtest.Server, func()) {
		p := pond.NewPool(t.workers())
		return func(ctx context.Context, job time.Duration) error {
			task := p.Submit(func() {
				if ctx.Err() == nil {
					t.do(job)
				}
			})
			select {
			case <-task.Done():
			case <-ctx.Done():
			}
			return ctx.Err()
		}, p.StopAndWait
	}},
	{"semaphore", func(t traffic) (loadtest.Server, func()) {
		sem := semaphore.NewWeighted(int64(t.workers()))
		return func(ctx context.Context, job time.Duration) error {
			if err := sem.Acquire(ctx, 1); err != nil {
				return err
			}
			defer sem.Release(1)
			t.do(job)
			return nil
		}, func() {}
	}},
}

// A trial is one server under one load.
type trial struct {
	inTime  float64 // job time that went into answers in time, as a share of capacity
	refused int
}

// offer sends calls at even intervals, whatever becomes of earlier ones. Each
// caller's patience counts from when the call was due, and its own clock judges it.
func offer(s server, t traffic, load, capacity float64, runTime time.Duration) trial {
	serve, shut := s.open(t)
	defer shut()
	// The first deadline's worth is left out: until then no pool has a backlog.
	from, until := callDeadline, callDeadline+runTime
	r := rand.New(rand.NewPCG(1, 1))
	var calls loadtest.Calls
	for due := time.Duration(0); due < until; {
		job, mean := t.draw(r, float64(due-from)/float64(runTime))
		calls = append(calls, loadtest.Call{At: due, Job: job, Patience: callDeadline, Caller: t.caller})
		due += time.Duration(float64(mean) / capacity / load)
	}
	calls = calls.Offer(serve)
	refused := calls.Where(func(c loadtest.Call) bool { return errors.Is(c.Err, tunny.ErrOverloaded) })
	return trial{loadtest.Traffic{Size: 1, For: until}.Goodput(calls, from) / capacity, len(refused)}
}

// A curve is a server's trials, one for each of loads.
type curve struct {
	server  string
	traffic traffic
	trials  []trial
}

// measureOverload tries a pool with no option on all traffics, and the other
// servers on the first. Each curve gets a fresh measure of capacity.
func measureOverload(runTime time.Duration, progress func(curve)) (curves []curve) {
	for _, t := range traffics {
		for _, s := range servers {
			if s.name != noOptionName && t != traffics[0] {
				continue
			}
			c, capacity := curve{server: s.name, traffic: t}, t.capacity(runTime/3)
			for _, load := range loads {
				c.trials = append(c.trials, offer(s, t, load, capacity, runTime))
			}
			progress(c)
			curves = append(curves, c)
		}
	}
	return curves
}
