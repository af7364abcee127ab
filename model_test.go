package tunny_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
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
		watchdog := time.AfterFunc(time.Minute, func() { panic(fmt.Sprintf("hung: -model.seed %d", seed)) })
		func() {
			passed := false
			defer func() {
				if !passed {
					t.Logf("to repeat: -model.seed %d", seed)
				}
			}()
			run(t, seed)
			passed = !t.Failed()
		}()
		watchdog.Stop()
		if t.Failed() {
			return
		}
	}
}

func onVirtualTime(t *testing.T, seed uint64) {
	synctest.Test(t, func(t *testing.T) { newModel(t, seed, true).run() })
}

func TestModelOnVirtualTime(t *testing.T) { eachSeed(t, 400, onVirtualTime) }

func TestModelOnRealTime(t *testing.T) {
	eachSeed(t, 40, func(t *testing.T, seed uint64) {
		before := runtime.NumGoroutine()
		newModel(t, seed, false).run()
		// A goroutine that has done its last work may take a moment to be gone.
		for runtime.NumGoroutine() > before {
			runtime.Gosched()
		}
	})
}

func FuzzModel(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(onVirtualTime)
}

// A model is one pool, and what is known to be true of it.
type model struct {
	t       *testing.T
	seed    uint64
	virtual bool
	tick    time.Duration // the unit of every delay

	pool                                             *tunny.PoolOf[any, any]
	classic                                          *tunny.Pool // nil for a typed pool
	inline, observed, hooked, onDemand, flaky, timed bool

	resizing               sync.Mutex   // held with TryLock, so that limit has one writer
	limit                  atomic.Int64 // the size, or the larger of two while it changes
	running, live, inHooks atomic.Int64
	hookDraws              atomic.Uint64
	observations           [5]atomic.Uint64
	halting                atomic.Bool

	jobs     log[*modelJob]
	workers  log[*modelWorker]
	futures  log[*tunny.Future[any]]
	streamed atomic.Bool // then some inputs may never have been offered
}

func newModel(t *testing.T, seed uint64, virtual bool) *model {
	m := &model{t: t, seed: seed, virtual: virtual, tick: 20 * time.Microsecond}
	if virtual {
		m.tick = time.Millisecond
	}
	r := m.source(0)
	size, kind := r.IntN(5), r.IntN(4)
	m.limit.Store(int64(size))
	opts := m.drawOptions(r, kind != 0)
	switch kind {
	case 0:
		m.hooked = true
		m.classic = tunny.New(size, func() tunny.Worker { return classicModelWorker{m.newWorker()} }, opts...)
	case 1:
		m.classic = tunny.NewFunc(size, func(in any) any { return classicResult(m.runJob(background, in)) }, opts...)
	case 2:
		m.pool = tunny.NewFuncOf(size, m.runJob, opts...)
	default:
		m.hooked, m.flaky = true, r.IntN(2) == 0
		withReady := r.IntN(2) == 0
		for m.pool == nil {
			m.pool, _ = tunny.NewOf(size, func(context.Context) (tunny.WorkerOf[any, any], error) {
				if err := m.hook(true); err != nil {
					return nil, err
				}
				if withReady {
					return readyModelWorker{m.newWorker()}, nil
				}
				return m.newWorker(), nil
			}, opts...)
		}
	}
	if m.classic != nil {
		m.pool = m.classic.PoolOf
	}
	return m
}

func (m *model) source(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(m.seed, stream)) }

func (m *model) ticks(r *rand.Rand, below int) time.Duration {
	return time.Duration(r.IntN(below)) * m.tick
}

func (m *model) drawOptions(r *rand.Rand, mayInline bool) []tunny.Option {
	opts := []tunny.Option{tunny.WithErrorHandler(m.handle)}
	rarity := 2 + r.IntN(8) // few options as often as many, since they turn fast paths off
	maybe := func(opt tunny.Option) bool {
		drawn := r.IntN(rarity) == 0
		if drawn {
			opts = append(opts, opt)
		}
		return drawn
	}
	maybe(tunny.WithQueueSize(r.IntN(4)))
	maybe(tunny.WithMaxWaiting(r.IntN(3)))
	maybe(tunny.WithShedding())
	maybe(tunny.WithMaxJobs(1 + r.IntN(6)))
	maybe(tunny.WithMaxAge(2*m.tick + m.ticks(r, 20)))
	m.timed = maybe(tunny.WithJobTimeout(m.tick + m.ticks(r, 4)))
	m.onDemand = maybe(tunny.WithIdleTimeout(m.tick+m.ticks(r, 4), r.IntN(3)))
	m.inline = mayInline && maybe(tunny.WithInline())
	m.observed = maybe(tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) {
		m.observations[info.Outcome].Add(1)
		assert.Equal(m.t, info.Outcome == tunny.Succeeded, info.Err == nil)
		assert.True(m.t, info.Wait >= 0 && info.Run >= 0, "%+v", info)
		_ = m.hook(false)
	}))
	return opts
}

func (m *model) run() {
	r := m.source(1)
	var clients, watcher sync.WaitGroup
	for i := range 1 + r.Uint64N(6) {
		clients.Go(func() {
			r := m.source(2 + i)
			for range 5 + r.IntN(20) {
				m.operate(r)
			}
		})
	}
	over := make(chan struct{})
	watcher.Go(func() { m.watch(over) })

	// Closing is also what ends calls that wait on a pool of size 0.
	time.Sleep(m.ticks(r, 120))
	if r.IntN(3) == 0 {
		ctx, cancel := context.WithTimeout(background, m.ticks(r, 4))
		m.halting.Store(true)
		if err := m.pool.Shutdown(ctx); err != nil {
			assert.Equal(m.t, context.DeadlineExceeded, err)
		}
		cancel()
	}
	m.pool.Close()
	m.checkClosed()
	clients.Wait()
	close(over)
	watcher.Wait()
	m.checkAccounts()
}

// watch checks the gauges as the clients run. It looks between ticks, so on
// virtual time nothing else moves meanwhile.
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
		s, length := m.pool.Stats(), m.pool.QueueLength()
		assert.GreaterOrEqual(m.t, min(s.Busy, s.Idle, s.Waiting, s.Queued, s.Workers-s.Busy-s.Idle, int(length)), 0, "%+v", s)
		assert.GreaterOrEqual(m.t, s.Succeeded, last.Succeeded)
		last = s
		if !m.virtual || m.inHooks.Load() > 0 {
			continue
		}
		waiting, running := s.Waiting+s.Queued, int(m.running.Load())
		assert.False(m.t, waiting > 0 && s.Idle > 0, "a job waits beside an idle worker: %+v", s)
		assert.False(m.t, waiting > 0 && running < s.Size && !m.flaky, "a job waits below the limit: %+v", s)
		assert.Equal(m.t, running, s.Busy, "%+v", s)
		assert.True(m.t, waiting <= int(length) && int(length) <= waiting+running, "QueueLength %d: %+v", length, s)
	}
}

func (m *model) checkClosed() {
	assert.Zero(m.t, m.running.Load())
	assert.Zero(m.t, m.pool.GetSize())
	assert.Zero(m.t, m.pool.QueueLength())
	for _, w := range m.workers.all() {
		assert.EqualValues(m.t, 1, w.closes.Load(), "each worker is closed once")
	}
	for _, f := range m.futures.all() {
		select {
		case <-f.Done():
		default:
			assert.Fail(m.t, "a future outlives Close")
		}
	}
}

func (m *model) checkAccounts() {
	var offered, mayBeOffered, ranWell, answered uint64
	for _, j := range m.jobs.all() {
		j.checkAtEnd(m)
		mayBeOffered++
		if !j.streamed {
			offered++
		}
		if j.runs.Load() == 1 && (j.ending == succeeds || m.classic != nil && j.ending < panics) {
			ranWell++
		}
		if j.answered.Load() {
			answered++
		}
	}
	s := m.pool.Stats()
	counts := [5]uint64{s.Succeeded, s.Failed, s.Panicked, s.Cancelled, s.Rejected}
	total := s.Succeeded + s.Failed + s.Panicked + s.Cancelled + s.Rejected
	assert.True(m.t, offered <= total && total <= mayBeOffered, "%d to %d jobs: %+v", offered, mayBeOffered, s)
	assert.True(m.t, answered <= s.Succeeded && s.Succeeded <= ranWell, "%d answered, %d ran well: %+v", answered, ranWell, s)
	assert.Zero(m.t, s.Workers+s.Busy+s.Idle+s.Waiting+s.Queued, "%+v", s)
	if m.virtual {
		time.Sleep(time.Minute) // for the sources of streams, which nothing waits for
	}
	if m.observed && !m.streamed.Load() {
		for outcome, want := range counts {
			assert.Equal(m.t, want, m.observations[outcome].Load(), tunny.Outcome(outcome))
		}
	}
}
