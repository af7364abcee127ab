package main

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	jeffail "github.com/Jeffail/tunny"
	ivpusic "github.com/ivpusic/grpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/grpool"
)

// A transcript is what a scenario saw, and when, on virtual time.
type transcript struct {
	begin time.Time
	mu    sync.Mutex
	lines []string
}

func (tr *transcript) say(words ...any) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.lines = append(tr.lines, fmt.Sprintln(time.Since(tr.begin), words))
}

// assertSame runs a scenario on the original and on ours, and compares what it saw.
func assertSame[Library any](t *testing.T, original, ours Library, scenarios map[string]func(Library, *transcript)) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			record := func(library Library) []string {
				var tr transcript
				synctest.Test(t, func(*testing.T) {
					tr.begin = time.Now()
					scenario(library, &tr)
				})
				return tr.lines
			}
			want := record(original)
			require.NotEmpty(t, want)
			// Events of one instant may come in any order; each line has its time.
			assert.ElementsMatch(t, want, record(ours))
		})
	}
}

// talkingWorker sleeps for its payload, unless it is interrupted.
type talkingWorker struct {
	tr          *transcript
	warmUp      time.Duration
	interrupted chan struct{}
}

func (w *talkingWorker) Process(payload any) any {
	w.tr.say("Process", payload)
	select {
	case <-time.After(payload.(time.Duration)):
	case <-w.interrupted:
	}
	return payload
}

func (w *talkingWorker) BlockUntilReady() {
	w.tr.say("BlockUntilReady")
	time.Sleep(w.warmUp)
}

func (w *talkingWorker) Interrupt() {
	w.tr.say("Interrupt")
	w.interrupted <- struct{}{}
}

func (w *talkingWorker) Terminate() { w.tr.say("Terminate") }

type classicLibrary struct {
	newPool     func(int, func() tunny.Worker) classicPool
	newFunc     func(int, func(any) any) classicPool
	newCallback func(int) classicPool
}

func (l classicLibrary) talking(tr *transcript, n int, warmUp time.Duration) classicPool {
	return l.newPool(n, func() tunny.Worker {
		tr.say("built")
		return &talkingWorker{tr, warmUp, make(chan struct{}, 1)}
	})
}

// callSoon starts a call, and returns once it is running or waiting.
func callSoon(callers *sync.WaitGroup, p classicPool, tr *transcript, d time.Duration) {
	callers.Go(func() { tr.say("result", p.Process(d)) })
	synctest.Wait()
}

var classicScenarios = map[string]func(classicLibrary, *transcript){
	"functions": func(l classicLibrary, tr *transcript) {
		p := l.newFunc(2, func(payload any) any { return fmt.Sprint("got ", payload) })
		tr.say(p.Process(1), p.Process(nil))
		tr.say(p.ProcessTimed(2, time.Second))
		tr.say(p.ProcessCtx(background, 3))
		p.Close()
	},
	"callbacks": func(l classicLibrary, tr *transcript) {
		p := l.newCallback(1)
		tr.say(p.Process(func() { tr.say("ran") }), p.Process("no func"))
		tr.say(p.ProcessTimed(7, time.Second))
		p.Close()
	},
	"a worker's life": func(l classicLibrary, tr *transcript) {
		p := l.talking(tr, 1, time.Second)
		tr.say(p.Process(time.Minute))
		tr.say(p.Process(time.Hour))
		p.Close()
		tr.say("closed", p.GetSize())
	},
	"order and QueueLength": func(l classicLibrary, tr *transcript) {
		p := l.talking(tr, 2, 0)
		var callers sync.WaitGroup
		for i := range 7 {
			callSoon(&callers, p, tr, time.Minute+time.Duration(i)*time.Second)
			tr.say("length", i, p.QueueLength())
		}
		callers.Wait()
		tr.say("length", p.QueueLength())
		p.Close()
	},
	"timeouts and cancels": func(l classicLibrary, tr *transcript) {
		p := l.talking(tr, 1, time.Minute)
		tr.say(p.ProcessTimed(time.Hour, time.Second))
		tr.say(p.ProcessTimed(time.Hour, 2*time.Minute))
		for _, limit := range []time.Duration{time.Second, 2 * time.Minute} {
			ctx, cancel := context.WithTimeout(background, limit)
			tr.say(p.ProcessCtx(ctx, time.Hour))
			cancel()
		}
		tr.say("length", p.QueueLength())
		p.Close()
	},
	"resizing": func(l classicLibrary, tr *transcript) {
		p := l.talking(tr, 0, 0)
		var callers sync.WaitGroup
		for range 3 {
			callSoon(&callers, p, tr, time.Minute)
		}
		for _, size := range []int{3, 0, 2} {
			time.Sleep(time.Second)
			p.SetSize(size)
			tr.say("size", p.GetSize())
		}
		callers.Wait()
		p.Close()
	},
	"a closed pool": func(l classicLibrary, tr *transcript) {
		p := l.talking(tr, 1, 0)
		var callers sync.WaitGroup
		callSoon(&callers, p, tr, time.Minute)
		p.Close()
		callers.Wait()
		tr.say(p.ProcessTimed(time.Second, time.Minute))
		tr.say(p.ProcessCtx(background, time.Second))
		defer func() { tr.say("panic", recover()) }()
		p.Process(time.Second)
	},
}

func TestTheClassicAPIBehavesAsJeffailTunnyDoes(t *testing.T) {
	assertSame(t, classicLibrary{
		func(n int, ctor func() tunny.Worker) classicPool {
			return jeffail.New(n, func() jeffail.Worker { return ctor() })
		},
		func(n int, f func(any) any) classicPool { return jeffail.NewFunc(n, f) },
		func(n int) classicPool { return jeffail.NewCallback(n) },
	}, classicLibrary{
		func(n int, ctor func() tunny.Worker) classicPool { return tunny.New(n, ctor) },
		func(n int, f func(any) any) classicPool { return tunny.NewFunc(n, f) },
		func(n int) classicPool { return tunny.NewCallback(n) },
	}, classicScenarios)
}

type countingPool interface {
	WaitCount(int)
	JobDone()
	WaitAll()
	Release()
}

type grpoolLibrary func(workers, queueLen int) (p countingPool, send func(func()))

func grpoolScenario(workers, queueLen int) func(grpoolLibrary, *transcript) {
	return func(newPool grpoolLibrary, tr *transcript) {
		p, send := newPool(workers, queueLen)
		p.WaitCount(12)
		for i := range 10 {
			send(func() {
				defer p.JobDone()
				tr.say("start", i)
				time.Sleep(time.Minute + time.Duration(i*7%5)*time.Second)
			})
			if queueLen == 0 { // with a buffer, the original holds one job more than it says
				tr.say("sent", i)
			}
		}
		time.Sleep(time.Until(tr.begin.Add(time.Hour)))
		send(func() {
			defer p.JobDone()
			send(p.JobDone)
			tr.say("queued its successor")
		})
		p.WaitAll()
		p.Release()
		tr.say("released")
	}
}

func TestGrpoolBehavesAsIvpusicGrpoolDoes(t *testing.T) {
	assertSame[grpoolLibrary](t, func(workers, queueLen int) (countingPool, func(func())) {
		p := ivpusic.NewPool(workers, queueLen)
		return p, func(job func()) { p.JobQueue <- job }
	}, func(workers, queueLen int) (countingPool, func(func())) {
		p := grpool.NewPool(workers, queueLen)
		return p, func(job func()) { p.JobQueue <- job }
	}, map[string]func(grpoolLibrary, *transcript){
		"one worker, no queue":     grpoolScenario(1, 0),
		"one worker, a long queue": grpoolScenario(1, 50),
		"three workers, no queue":  grpoolScenario(3, 0),
		"three workers, a queue":   grpoolScenario(3, 2),
	})
}
