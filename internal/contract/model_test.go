package contract_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

// The model test draws a pool's configuration and its clients' operations from
// a seed, lets them race, and checks the contract. See CONTRIBUTING.md.

var (
	modelTime = flag.Duration("model.time", 0, "run each model test for this long, on fresh seeds")
	modelSeed = flag.Uint64("model.seed", 0, "run the model tests on this seed alone")
)

func eachSeed(t *testing.T, quick uint64, run func(*testing.T, uint64)) {
	first, end := uint64(1), time.Now().Add(*modelTime)
	if *modelTime > 0 {
		first = rand.Uint64()
	}
	for i := uint64(0); i < quick || time.Now().Before(end); i++ {
		seed := first + i
		if *modelSeed != 0 {
			seed = *modelSeed
		}
		// A hang never reaches t.Fatal, and its seed is the one most worth having.
		watchdog := time.AfterFunc(time.Minute, func() {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("hung: -model.seed %d", seed))
		})
		func() {
			defer watchdog.Stop()
			passed := false
			defer func() {
				if !passed {
					t.Logf("to repeat: -model.seed %d", seed)
				}
			}()
			run(t, seed)
			passed = !t.Failed()
		}()
		if t.Failed() {
			return
		}
	}
}

func onVirtualTime(t *testing.T, seed uint64) {
	synctest.Test(t, func(t *testing.T) {
		newModel(t, seed, true).run(func() { time.Sleep(time.Minute) })
	})
}

func onRealTime(t *testing.T, seed uint64) {
	before := runtime.NumGoroutine()
	newModel(t, seed, false).run(func() {
		for runtime.NumGoroutine() > before {
			runtime.Gosched()
		}
	})
}

func TestModelOnVirtualTime(t *testing.T) { eachSeed(t, 600, onVirtualTime) }

func TestModelOnRealTime(t *testing.T) { eachSeed(t, 40, onRealTime) }

func FuzzModel(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(onVirtualTime)
}

// A model is one pool, and what is known to be true of it.
type model struct {
	modelConfig
	t *testing.T

	pool    modelPool
	classic *tunny.Pool // nil for a typed pool
	client  modelClient
	open    atomic.Bool // the three above are set, so hooks may use them

	clock        atomic.Int64
	closeAt      int64         // the reading of clock at which a brisk run ends
	closeNow     chan struct{} // closed then
	hookDraws    atomic.Uint64
	ownUses      atomic.Int64
	halting      atomic.Bool
	retiredEarly atomic.Bool                  // Retire may have failed an attempt to start a worker
	refusing     atomic.Pointer[moment]       // when the pool was first seen to be closed
	renewal      atomic.Pointer[modelRenewal] // the latest that succeeded

	resizing sync.Mutex   // held with TryLock, so that limit has one writer
	limit    atomic.Int64 // the size, or the larger of two while it changes

	running, runningInSlots atomic.Int64 // the second leaves out jobs that may be written off
	live, inHooks, building atomic.Int64
	discards, spent         atomic.Int64
	observations            [5]atomic.Uint64

	jobs    log[*modelJob]
	workers log[*modelWorker]
	futures log[modelFuture]
}

// modelPool is the part of a pool that does not depend on its types.
type modelPool interface {
	SetSize(int)
	GetSize() int
	QueueLength() int64
	Stats() tunny.Stats
	Renew(context.Context) error
	Close()
	Shutdown(context.Context) error
}

// expect is assert.True under a name that suits any comparison. testify's
// comparisons take a lock even when they pass, which would keep calls apart.
func (m *model) expect(holds bool, msgAndArgs ...any) {
	if !holds {
		m.t.Helper()
		assert.Fail(m.t, "the contract is broken", msgAndArgs...)
	}
}

// run takes the pool through its life. rest waits for what nothing else waits
// for: the sources of streams, and workers that were written off.
func (m *model) run(rest func()) {
	defer func() {
		if m.t.Failed() {
			m.t.Logf("%+v", m.modelConfig)
		}
	}()
	r := m.source(1)
	var clients, watcher sync.WaitGroup
	for i := range m.clients {
		clients.Go(func() {
			r := m.source(2 + uint64(i))
			for range 5 + r.IntN(20) {
				m.client.operate(r)
			}
		})
	}
	over := make(chan struct{})
	watcher.Go(func() { m.watch(over) })

	// Closing is also what ends calls that wait on a pool of size 0.
	lasts := m.ticks(r, 120)
	if m.brisk && !m.virtual {
		lasts *= 10
	}
	select {
	case <-time.After(lasts):
	case <-m.closeNow:
	}
	if r.IntN(3) == 0 {
		m.shutdown(r)
	}
	m.pool.Close()
	m.checkClosed()
	clients.Wait()
	close(over)
	watcher.Wait()
	rest()
	m.checkAllEnded()
	m.checkAccounts()
	m.checkOrder()
}

// watch checks the gauges as the clients run. On virtual time nothing else moves
// while it looks.
func (m *model) watch(over <-chan struct{}) {
	var last tunny.Stats
	for {
		select {
		case <-over:
			return
		case <-time.After(m.tick * 7 / 5):
		}
		if m.virtual {
			synctest.Wait()
		}
		s, length := m.pool.Stats(), int(m.pool.QueueLength())
		m.expect(min(s.Busy, s.Idle, s.Waiting, s.Queued, s.Abandoned, s.Workers-s.Busy-s.Idle, length) >= 0, "a gauge is negative: %+v", s)
		m.expect(s.Succeeded >= last.Succeeded, "a counter fell: %+v after %+v", s, last)
		last = s
		if m.virtual && m.inHooks.Load() == 0 {
			m.checkGaugesAtRest(s, length)
		}
	}
}

// mayLackWorkers reports whether an attempt to start one may have failed.
func (m *model) mayLackWorkers() bool { return m.flaky || m.retiredEarly.Load() || m.stallTimeout > 0 }

func (m *model) checkGaugesAtRest(s tunny.Stats, length int) {
	waiting, running := s.Waiting+s.Queued, int(m.running.Load())
	if waiting > 0 && !m.someKeyMayBeFull() && !m.budgetMayBeFull() {
		m.expect(s.Idle == 0, "a job waits beside an idle worker: %+v", s)
		m.expect(running >= s.Size || m.mayLackWorkers(), "a job waits while %d run: %+v", running, s)
	}
	m.expect(int(m.runningInSlots.Load()) <= s.Busy && s.Busy <= running, "%d jobs run: %+v", running, s)
	m.expect(length == waiting+running-s.Abandoned, "QueueLength is %d and %d jobs run: %+v", length, running, s)

	left := 0
	for _, j := range m.jobs.all() {
		if j.inProgress.Load() && j.answered.Load() != nil {
			left++
		}
	}
	m.expect(left <= s.Abandoned && s.Abandoned <= running, "%d of %d running jobs have lost their callers: %+v", left, running, s)
}

func (m *model) checkClosed() {
	assert.Zero(m.t, m.pool.GetSize())
	assert.Zero(m.t, m.pool.QueueLength())
	assert.Zero(m.t, m.runningInSlots.Load(), "a job outlives Close")
	for _, f := range m.futures.all() {
		select {
		case <-f.done:
		default:
			assert.Fail(m.t, "a future outlives Close")
		}
	}
	if m.stallTimeout == 0 {
		m.checkAllEnded()
	}
}

func (m *model) checkAllEnded() {
	assert.Zero(m.t, m.running.Load())
	for _, w := range m.workers.all() {
		m.expect(w.closes.Load() == 1, "each worker is closed once")
		m.expect(w.ctx == nil || w.ctx.Err() != nil, "a constructor's context outlives its worker")
	}
}

func (m *model) checkAccounts() {
	for _, f := range m.futures.all() {
		f.collect()
	}
	var offered, mayBeOffered, returnedWell, succeeded, delivered, spoilers uint64
	countIf := func(count *uint64, is bool) {
		if is {
			*count++
		}
	}
	for _, j := range m.jobs.all() {
		m.checkJobAtEnd(j)
		mayBeOffered++
		countIf(&offered, j.way != byStream)
		countIf(&returnedWell, j.returnedWell.Load())
		countIf(&succeeded, j.succeeded.Load())
		countIf(&delivered, j.delivered())
		countIf(&spoilers, m.maySpoilWorker(j))
	}
	s := m.pool.Stats()
	total := s.Succeeded + s.Failed + s.Panicked + s.Cancelled + s.Rejected
	m.expect(offered <= total && total <= mayBeOffered, "%d to %d jobs: %+v", offered, mayBeOffered, s)
	m.expect(succeeded <= s.Succeeded && s.Succeeded <= returnedWell, "%d to %d succeeded: %+v", succeeded, returnedWell, s)
	assert.Zero(m.t, s.Workers+s.Busy+s.Idle+s.Waiting+s.Queued+s.Abandoned, "%+v", s)
	if m.discarding {
		assert.EqualValues(m.t, returnedWell-delivered, m.discards.Load(), "what is not delivered is discarded")
	}
	if !m.wearsOut && !m.renews && !m.flaky && m.stallTimeout == 0 {
		assert.LessOrEqual(m.t, s.Replaced, spoilers, "a sound worker was replaced")
	}
	if m.observed {
		for outcome, want := range []uint64{s.Succeeded, s.Failed, s.Panicked, s.Cancelled, s.Rejected} {
			assert.Equal(m.t, want, m.observations[outcome].Load(), tunny.Outcome(outcome))
		}
	}
}
