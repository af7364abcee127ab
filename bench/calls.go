package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	jeffail "github.com/Jeffail/tunny"
	"github.com/alitto/pond/v2"
	"github.com/jackc/puddle/v2"
	"github.com/panjf2000/ants/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny"
)

const (
	ourName     = "ours"
	jeffailName = "Jeffail/tunny"
)

// classicPool is the API that we share with Jeffail/tunny.
type classicPool interface {
	Process(any) any
	ProcessTimed(any, time.Duration) (any, error)
	ProcessCtx(context.Context, any) (any, error)
	SetSize(int)
	GetSize() int
	QueueLength() int64
	Close()
}

// A classicCall is made by each caller, with a cancellable context of its own.
type classicCall func(ctx context.Context, p classicPool, payload any)

func callProcess(_ context.Context, p classicPool, payload any) { p.Process(payload) }

func callProcessTimed(_ context.Context, p classicPool, payload any) {
	must(p.ProcessTimed(payload, time.Minute))
}

func callProcessCtx(ctx context.Context, p classicPool, payload any) {
	must(p.ProcessCtx(ctx, payload))
}

func withFreshDeadline(call classicCall) classicCall {
	return func(_ context.Context, p classicPool, payload any) {
		ctx, cancel := context.WithTimeout(background, time.Minute)
		call(ctx, p, payload)
		cancel()
	}
}

func classic(name string, newPool func(shape, funcWorker) classicPool, call classicCall) contender {
	return contender{name, func(s shape) (func(int), func()) {
		work := s.work()
		p := newPool(s, func(payload any) any {
			work(payload.(int))
			return payload
		})
		return func(n int) {
			s.share(n, func(first, end int) {
				ctx, cancel := context.WithCancel(background)
				defer cancel()
				for i := first; i < end; i++ {
					call(ctx, p, i%250) // small enough to be boxed without an allocation
				}
			})
		}, p.Close
	}}
}

// funcWorker is a classic worker with nothing but a job.
type funcWorker func(any) any

func (w funcWorker) Process(payload any) any { return w(payload) }
func (funcWorker) BlockUntilReady()          {}
func (funcWorker) Interrupt()                {}
func (funcWorker) Terminate()                {}

func ourClassic(call classicCall) contender {
	return classic(ourName, func(s shape, f funcWorker) classicPool {
		if s.note == ownWorkers {
			return tunny.New(s.workers, func() tunny.Worker { return f })
		}
		return tunny.NewFunc(s.workers, f)
	}, call)
}

func jeffailClassic(call classicCall) contender {
	return classic(jeffailName, func(s shape, f funcWorker) classicPool {
		if s.note == ownWorkers {
			return jeffail.New(s.workers, func() jeffail.Worker { return f })
		}
		return jeffail.NewFunc(s.workers, f)
	}, call)
}

type readyWorker func(int) int

var _ tunny.WorkerOf[int, int] = readyWorker(nil)

func (w readyWorker) Process(_ context.Context, i int) (int, error) { return w(i), nil }
func (readyWorker) Ready(context.Context) error                     { return nil }

// ourPool makes the typed pool that the shape's note describes.
func ourPool(s shape, opts ...tunny.Option) *tunny.PoolOf[int, int] {
	work := s.work()
	opts = slices.Concat(opts, optionsFor[s.note])
	switch s.note {
	case withReady:
		return must(tunny.NewOf(s.workers, func(context.Context) (readyWorker, error) { return work, nil }, opts...))
	case asksForDone:
		return tunny.NewFuncOf(s.workers, func(ctx context.Context, i int) (int, error) {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			default:
				return work(i), nil
			}
		}, opts...)
	}
	return tunny.NewFuncOf(s.workers, func(_ context.Context, i int) (int, error) { return work(i), nil }, opts...)
}

func ourProcess(opts ...tunny.Option) contender {
	return contender{ourName, func(s shape) (func(int), func()) {
		p := ourPool(s, opts...)
		return func(n int) {
			s.share(n, func(first, end int) {
				for i := first; i < end; i++ {
					must(p.Process(background, i))
				}
			})
		}, p.Close
	}}
}

var ourProcessWithDeadline = contender{ourName, func(s shape) (func(int), func()) {
	p := ourPool(s)
	return s.each(func(i int) {
		ctx, cancel := context.WithTimeout(background, time.Minute)
		must(p.Process(ctx, i))
		cancel()
	}), p.Close
}}

// antsReply gives each caller one reply channel for all its calls, which is the
// cheapest way to get a result from ants.
func antsReply[T any](payload func(int) T, job func(shape) func(T) T) contender {
	type request struct {
		in    T
		reply chan T
	}
	return contender{"ants", func(s shape) (func(int), func()) {
		work := job(s)
		p := must(ants.NewPoolWithFuncGeneric(s.workers, func(r *request) { r.reply <- work(r.in) }))
		return func(n int) {
			s.share(n, func(first, end int) {
				r := &request{reply: make(chan T, 1)}
				for i := first; i < end; i++ {
					r.in = payload(i)
					check(p.Invoke(r))
					<-r.reply
				}
			})
		}, p.Release
	}}
}

func pondWait[T any](payload func(int) T, job func(shape) func(T) T) contender {
	return contender{"pond", func(s shape) (func(int), func()) {
		work, p := job(s), pond.NewResultPool[T](s.workers, pond.WithQueueSize(s.queueSize()))
		return s.each(func(i int) {
			in := payload(i)
			must(p.Submit(func() T { return work(in) }).Wait())
		}), p.StopAndWait
	}}
}

func same[T any](in T) T { return in }

var roundTripPeers = []contender{jeffailClassic(callProcess), antsReply(same, shape.work), pondWait(same, shape.work)}

type kibibyte [128]int64

func newKibibyte(i int) kibibyte { return kibibyte{int64(i)} }

func echo(shape) func(kibibyte) kibibyte { return same }

var ourKibibyte = contender{ourName, func(s shape) (func(int), func()) {
	p := tunny.NewFuncOf(s.workers, func(_ context.Context, in kibibyte) (kibibyte, error) { return in, nil })
	return s.each(func(i int) { must(p.Process(background, newKibibyte(i))) }), p.Close
}}

var kibibytePeers = []contender{
	{jeffailName, func(s shape) (func(int), func()) {
		p := jeffail.NewFunc(s.workers, func(in any) any {
			out := in.(kibibyte)
			out[1]++
			return out
		})
		return s.each(func(i int) { _ = p.Process(newKibibyte(i)).(kibibyte) }), p.Close
	}},
	antsReply(newKibibyte, echo),
	pondWait(newKibibyte, echo),
}

var puddleAcquire = contender{"puddle", func(s shape) (func(int), func()) {
	p := must(puddle.NewPool(&puddle.Config[func(int) int]{
		Constructor: func(context.Context) (func(int) int, error) { return s.work(), nil },
		Destructor:  func(func(int) int) {},
		MaxSize:     int32(s.workers),
	}))
	return s.each(func(i int) {
		resource := must(p.Acquire(background))
		resource.Value()(i)
		resource.Release()
	}), p.Close
}}

var semaphoreAcquire = contender{"semaphore", func(s shape) (func(int), func()) {
	work, sem := s.work(), semaphore.NewWeighted(int64(s.workers))
	return s.each(func(i int) {
		check(sem.Acquire(background, 1))
		work(i)
		sem.Release(1)
	}), func() {}
}}

// pingPong gives each caller a goroutine of its own and no limit: the least that
// running a job on another goroutine can cost.
var pingPong = perRun("ping-pong", func(s shape, n int) {
	work := s.work()
	s.share(n, func(first, end int) {
		ping, pong := make(chan int), make(chan int)
		defer close(ping)
		go func() {
			for i := range ping {
				pong <- work(i)
			}
		}()
		for i := first; i < end; i++ {
			ping <- i
			<-pong
		}
	})
})

// allCores runs the jobs with no pool, on as many cores as the shape can use.
func allCores(blocking bool) contender {
	run := func(s shape, n int) {
		work, cores := s.work(), min(runtime.GOMAXPROCS(0), s.workers)
		if blocking {
			cores = min(cores, s.callers)
		}
		var next atomic.Int64
		var loops sync.WaitGroup
		for range cores {
			loops.Go(func() {
				for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
					work(i - 1)
				}
			})
		}
		loops.Wait()
	}
	return contender{"no pool", func(s shape) (func(int), func()) { return func(n int) { run(s, n) }, func() {} }}
}
