// Package grpool runs functions from a channel on a fixed number of goroutines.
// It has the API of github.com/ivpusic/grpool, and replaces it by a change of
// import path. New code is better served by Go and Group in package tunny.
//
// A job that panics is logged and the program goes on. So where a job ends by
// calling [Pool.JobDone], move that call to its top and defer it: a panic would
// skip it, and [Pool.WaitAll] would never return. A job that [Pool.WaitCount] did
// not count must not call JobDone at all.
package grpool

import (
	"log/slog"
	"runtime/debug"
	"sync"
)

// Job is a function for a worker to run.
type Job func()

// Pool runs the jobs sent on JobQueue. Make one with [NewPool].
type Pool struct {
	// JobQueue takes the jobs, which start in order. A send blocks while the queue
	// is full. The pool never closes it; a job sent after Release is not run.
	JobQueue chan Job

	counted sync.WaitGroup // by WaitCount and JobDone

	workers    int
	gate       *gate         // of an unbuffered queue, which has an extra worker; otherwise nil
	listener   chan struct{} // held by the one idle worker that waits on a buffered queue
	freed      chan struct{} // a worker's place, handed to drain
	releasing  chan struct{}
	release    sync.Once
	goroutines sync.WaitGroup
}

// NewPool makes a pool that runs numWorkers jobs at once, with a JobQueue of
// capacity jobQueueLen. With a capacity of 0 one job may still wait, so that a
// job can queue its successor. NewPool panics if either number is negative.
func NewPool(numWorkers, jobQueueLen int) *Pool {
	if numWorkers < 0 {
		panic("grpool: numWorkers is negative")
	}
	if jobQueueLen < 0 {
		panic("grpool: jobQueueLen is negative")
	}
	p := &Pool{
		JobQueue:  make(chan Job, jobQueueLen),
		workers:   numWorkers,
		listener:  make(chan struct{}, 1),
		freed:     make(chan struct{}, numWorkers+1),
		releasing: make(chan struct{}),
	}
	if jobQueueLen == 0 && numWorkers > 0 {
		p.workers, p.gate = numWorkers+1, newGate(numWorkers)
	}
	for range p.workers {
		p.goroutines.Go(p.work)
	}
	return p
}

// WaitCount adds count to the number of JobDone calls that WaitAll waits for.
func (p *Pool) WaitCount(count int) { p.counted.Add(count) }

// JobDone marks one job that WaitCount counted as done, and panics if there is
// none. Defer it, so that a job's panic cannot skip it.
func (p *Pool) JobDone() { p.counted.Done() }

// WaitAll blocks until JobDone has been called as often as WaitCount said.
func (p *Pool) WaitAll() { p.counted.Wait() }

// Release runs the jobs already queued, and any that those queue, and returns
// when the workers have stopped. It may be called again, but not from a job.
func (p *Pool) Release() {
	p.release.Do(func() {
		close(p.releasing)
		p.goroutines.Go(p.drain)
	})
	p.goroutines.Wait()
}

// work runs jobs until Release, and then hands its place to drain.
func (p *Pool) work() {
	released := false
	defer func() {
		if released {
			p.freed <- struct{}{}
		} else { // a job called runtime.Goexit
			p.goroutines.Go(p.work)
		}
	}()
	for job, ok := p.next(); ok; job, ok = p.next() {
		p.run(job)
	}
	released = true
}

func (p *Pool) next() (job Job, ok bool) {
	if p.gate != nil {
		p.gate.listen()
		job, ok = p.receive()
		p.gate.stopListening(ok)
		return job, ok
	}
	select {
	case job, ok = <-p.JobQueue:
		return job, ok
	default:
	}
	// If every idle worker waited on JobQueue, each send would wake one. This way
	// they wake one after another, and those awake take what has come meanwhile.
	p.listener <- struct{}{}
	job, ok = p.receive()
	<-p.listener
	return job, ok
}

func (p *Pool) receive() (job Job, ok bool) {
	select {
	case job, ok = <-p.JobQueue:
	case <-p.releasing:
	}
	return job, ok
}

func (p *Pool) run(job Job) {
	defer func() {
		if value := recover(); value != nil {
			slog.Error("grpool: job panicked", "panic", value, "stack", string(debug.Stack()))
		}
		if p.gate != nil {
			p.gate.finish()
		}
	}()
	job()
}

// drain starts jobs in the places that workers give up, until all are free and
// the queue is empty. No worker can tell that moment for itself, since a running
// job may yet queue another.
func (p *Pool) drain() {
	queue, places := p.JobQueue, max(1, p.workers) // with none, queued jobs would be lost
	for free := places - p.workers; free < places || len(queue) > 0; {
		jobs := queue
		if free == 0 {
			jobs = nil
		}
		select {
		case <-p.freed:
			free++
		case job, ok := <-jobs:
			if !ok {
				queue = nil // its owner closed it
				continue
			}
			free--
			if p.gate != nil {
				p.gate.start()
			}
			p.goroutines.Go(func() {
				defer func() { p.freed <- struct{}{} }()
				p.run(job)
			})
		}
	}
}
