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
)

const (
	meanJob      = 5 * time.Millisecond
	callDeadline = 100 * time.Millisecond
	sheddingName = "ours, WithShedding"
)

var loads = []float64{0.7, 1, 2, 10}

// traffic is a kind of job. Jobs do not watch their context.
type traffic struct {
	times string // even, uneven or changing
	onCPU bool
}

var traffics = []traffic{{"even", false}, {"uneven", false}, {"changing", false}, {"even", true}, {"uneven", true}, {"changing", true}}

func (t traffic) String() string {
	if t.onCPU {
		return t.times + ", CPU-bound"
	}
	return t.times + ", sleeping"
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
	switch {
	case t.times == "uneven" && r.IntN(10) == 0:
		return meanJob * 11 / 2, meanJob
	case t.times == "uneven":
		return meanJob / 2, meanJob
	case t.times == "changing" && int(3*progress) == 1:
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

// A server runs jobs for callers that have deadlines.
type server struct {
	name string
	open func(traffic) (call func(context.Context, time.Duration) error, shut func())
}

func ourServer(name string, opts ...tunny.Option) server {
	return server{name, func(t traffic) (func(context.Context, time.Duration) error, func()) {
		p := tunny.NewFuncOf(t.workers(), func(_ context.Context, job time.Duration) (struct{}, error) {
			t.do(job)
			return struct{}{}, nil
		}, opts...)
		return func(ctx context.Context, job time.Duration) error {
			_, err := p.Process(ctx, job)
			return err
		}, p.Close
	}}
}

var servers = []server{
	ourServer(sheddingName, tunny.WithShedding()),
	ourServer("ours, default"),
	{jeffailName, func(t traffic) (func(context.Context, time.Duration) error, func()) {
		p := jeffail.NewFunc(t.workers(), func(job any) any {
			t.do(job.(time.Duration))
			return nil
		})
		return func(ctx context.Context, job time.Duration) error {
			_, err := p.ProcessCtx(ctx, job)
			return err
		}, p.Close
	}},
	{"pond", func(t traffic) (func(context.Context, time.Duration) error, func()) {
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
	{"semaphore", func(t traffic) (func(context.Context, time.Duration) error, func()) {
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
	refused int64
}

// offer sends calls at even intervals, whatever becomes of earlier ones. Each
// deadline counts from when the call was due, and the caller's clock judges it.
func offer(s server, t traffic, load, capacity float64, runTime time.Duration) trial {
	call, shut := s.open(t)
	defer shut()
	var useful, refused atomic.Int64
	var callers sync.WaitGroup
	r, begin := rand.New(rand.NewPCG(1, 1)), time.Now()
	// The first deadline's worth is left out: until then no pool has a backlog.
	from, until := begin.Add(callDeadline), begin.Add(callDeadline+runTime)
	for due := begin; due.Before(until); {
		job, mean := t.draw(r, float64(due.Sub(from))/float64(runTime))
		time.Sleep(time.Until(due))
		deadline := due.Add(callDeadline)
		callers.Go(func() {
			ctx, cancel := context.WithDeadline(background, deadline)
			defer cancel()
			err := call(ctx, job)
			if now := time.Now(); err == nil && now.Before(deadline) && now.After(from) && now.Before(until) {
				useful.Add(int64(job))
			} else if errors.Is(err, tunny.ErrOverloaded) {
				refused.Add(1)
			}
		})
		due = due.Add(time.Duration(float64(mean) / capacity / load))
	}
	callers.Wait()
	return trial{float64(useful.Load()) / float64(runTime) / capacity, refused.Load()}
}

// A curve is a server's trials, one for each of loads.
type curve struct {
	server  string
	traffic traffic
	trials  []trial
}

// measureOverload tries shedding on all traffics, and the other servers on the
// first. Each trial is the median of three, beside a fresh measure of capacity.
func measureOverload(runTime time.Duration, progress func(curve)) (curves []curve) {
	for _, t := range traffics {
		for _, s := range servers {
			if s.name != sheddingName && t != traffics[0] {
				continue
			}
			c := curve{server: s.name, traffic: t}
			for _, load := range loads {
				var shares []float64
				var refused int64
				for range 3 {
					tr := offer(s, t, load, t.capacity(runTime/4), runTime)
					shares, refused = append(shares, tr.inTime), refused+tr.refused
				}
				c.trials = append(c.trials, trial{median(shares), refused})
			}
			progress(c)
			curves = append(curves, c)
		}
	}
	return curves
}
