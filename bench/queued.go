package main

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/alitto/pond/v2"
	ivpusic "github.com/ivpusic/grpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/grpool"
)

func (s shape) queueSize() int {
	if s.note == unbuffered {
		return 0
	}
	return 1024 // our default
}

// funcs makes the jobs for pools that take a func(): a closure for each input,
// unless the job needs no input.
func funcs(s shape) func(i int) func() {
	work := s.workByHand()
	if s.note == counting {
		job := func() { work(0) }
		return func(int) func() { return job }
	}
	return func(i int) func() { return func() { work(i) } }
}

var ourGo = perRun(ourName, func(s shape, n int) {
	p := ourPool(s)
	s.each(func(i int) { check(p.Go(background, i)) })(n)
	p.Close()
})

var ourGroup = perRun(ourName, func(s shape, n int) {
	p := ourPool(s)
	group := p.Group(background)
	s.each(func(i int) { check(group.Go(i)) })(n)
	check(group.Wait())
	p.Close()
})

var goPeers = []contender{
	perRun("pond", func(s shape, n int) {
		job, p := funcs(s), pond.NewPool(s.workers, pond.WithQueueSize(s.queueSize()))
		s.each(func(i int) { check(p.Go(job(i))) })(n)
		p.StopAndWait()
	}),
	perRun("ants", func(s shape, n int) {
		var done sync.WaitGroup
		done.Add(n)
		work := s.work()
		p := must(ants.NewPoolWithFuncGeneric(s.workers, func(i int) {
			work(i)
			done.Done()
		}))
		s.each(func(i int) { check(p.Invoke(i)) })(n)
		done.Wait()
		p.Release()
	}),
	perRun("conc", func(s shape, n int) {
		job, p := funcs(s), concpool.New().WithMaxGoroutines(s.workers)
		s.each(func(i int) { p.Go(job(i)) })(n)
		p.Wait()
	}),
	perRun("errgroup", func(s shape, n int) {
		work := s.work()
		var group errgroup.Group
		group.SetLimit(s.workers)
		s.each(func(i int) {
			group.Go(func() error {
				work(i)
				return nil
			})
		})(n)
		check(group.Wait())
	}),
}

var plainChannel = perRun("channel", func(s shape, n int) {
	work, jobs := s.work(), make(chan int, s.queueSize())
	var workers sync.WaitGroup
	for range s.workers {
		workers.Go(func() {
			for i := range jobs {
				work(i)
			}
		})
	}
	s.each(func(i int) { jobs <- i })(n)
	close(jobs)
	workers.Wait()
})

// submitThenWait has each caller submit up to 256 jobs, and then wait for them.
func submitThenWait[F any](s shape, n int, submit func(context.Context, int) F, wait func(F)) {
	s.share(n, func(first, end int) {
		ctx := background
		if s.note == cancellable {
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
		}
		futures := make([]F, 0, 256)
		for i := first; i < end; i++ {
			futures = append(futures, submit(ctx, i))
			if len(futures) == cap(futures) || i == end-1 {
				for _, f := range futures {
					wait(f)
				}
				futures = futures[:0]
			}
		}
	})
}

var ourSubmit = perRun(ourName, func(s shape, n int) {
	p := ourPool(s)
	submitThenWait(s, n,
		func(ctx context.Context, i int) *tunny.Future[int] { return must(p.Submit(ctx, i)) },
		func(f *tunny.Future[int]) { must(f.Wait(background)) })
	p.Close()
})

var pondSubmit = perRun("pond", func(s shape, n int) {
	work, p := s.work(), pond.NewResultPool[int](s.workers, pond.WithQueueSize(s.queueSize()))
	submitThenWait(s, n,
		func(_ context.Context, i int) pond.ResultTask[int] { return p.Submit(func() int { return work(i) }) },
		func(f pond.ResultTask[int]) { must(f.Wait()) })
	p.StopAndWait()
})

// In a mixed load, every other caller blocks for its results.
func mixed(s shape, n int, blocking, queued func(i int)) {
	var callers atomic.Int64
	s.share(n, func(first, end int) {
		call := blocking
		if callers.Add(1)%2 == 0 {
			call = queued
		}
		for i := first; i < end; i++ {
			call(i)
		}
	})
}

var ourMixed = perRun(ourName, func(s shape, n int) {
	p := ourPool(s)
	mixed(s, n, func(i int) { must(p.Process(background, i)) }, func(i int) { check(p.Go(background, i)) })
	p.Close()
})

var pondMixed = perRun("pond", func(s shape, n int) {
	job, p := funcs(s), pond.NewPool(s.workers, pond.WithQueueSize(s.queueSize()))
	mixed(s, n, func(i int) { check(p.Submit(job(i)).Wait()) }, func(i int) { check(p.Go(job(i))) })
	p.StopAndWait()
})

// countedJobs are made in advance: both grpools take a func(), so a closure for
// each job would only add the same cost to both.
func countedJobs(s shape, done func()) (jobs [10]func()) {
	work := s.work()
	for i := range jobs {
		jobs[i] = func() {
			work(i)
			done()
		}
	}
	return jobs
}

var ourGrpool = perRun(ourName, func(s shape, n int) {
	p := grpool.NewPool(s.workers, s.queueSize())
	jobs := countedJobs(s, p.JobDone)
	p.WaitCount(n)
	s.each(func(i int) { p.JobQueue <- jobs[i%len(jobs)] })(n)
	p.WaitAll()
	p.Release()
})

var ivpusicGrpool = perRun("ivpusic/grpool", func(s shape, n int) {
	p := ivpusic.NewPool(s.workers, s.queueSize())
	jobs := countedJobs(s, p.JobDone)
	p.WaitCount(n)
	s.each(func(i int) { p.JobQueue <- jobs[i%len(jobs)] })(n)
	p.WaitAll()
	p.Release()
})
