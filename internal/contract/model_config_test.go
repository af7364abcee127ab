package contract_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tunny/tunny"
)

const maxModelSize = 6

// modelKind is the constructor that makes a model's pool.
type modelKind int

const (
	ofClassicWorkers modelKind = iota
	ofClassicFunc
	ofTypedFunc
	ofTypedWorkers
	ofTasks
)

// modelConfig is what a seed decides before anything runs.
type modelConfig struct {
	seed    uint64
	virtual bool
	tick    time.Duration // the unit of every delay

	kind          modelKind
	size, clients int
	brisk         bool // few options or none, and bursts of quick calls with workers to spare: the path with no lock
	flaky         bool // constructors, Ready and Close sometimes fail
	renews        bool // clients call Renew and Retire
	usesItself    bool // jobs and hooks call the pool

	inline, observed, timed, wearsOut, strict, reuses, discarding bool

	stallTimeout time.Duration
	readAhead    int
	keys         []*modelKey // nil without lanes
	priorities   int
	budget       int64 // 0 without one
}

func (c *modelConfig) source(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(c.seed, stream)) }

func (c *modelConfig) ticks(r *rand.Rand, below int) time.Duration {
	return time.Duration(r.IntN(below)) * c.tick
}

func (c *modelConfig) isClassic() bool { return c.kind <= ofClassicFunc }

func newModel(t *testing.T, seed uint64, virtual bool) *model {
	m := &model{t: t, closeNow: make(chan struct{})}
	m.seed, m.virtual, m.tick = seed, virtual, 20*time.Microsecond
	if virtual {
		m.tick = time.Millisecond
	}
	r := m.source(0)
	m.kind = []modelKind{ofClassicWorkers, ofClassicWorkers, ofClassicFunc, ofTypedFunc, ofTypedWorkers, ofTypedWorkers, ofTypedWorkers, ofTasks}[r.IntN(8)]
	m.size, m.clients, m.brisk = r.IntN(5), 1+r.IntN(6), r.IntN(3) == 0
	m.flaky, m.renews, m.usesItself = m.kind == ofTypedWorkers && r.IntN(3) == 0, r.IntN(2) == 0, r.IntN(3) == 0
	if m.brisk {
		m.size = min(maxModelSize, max(1, m.clients-1+r.IntN(4)))
		m.closeAt = 1 + r.Int64N(3000)
	}
	m.limit.Store(int64(m.size))

	if m.kind == ofTasks {
		pool := tunny.NewTasks(m.size, drawModelOptions[func(context.Context) error, struct{}](m, r)...)
		m.pool, m.client = pool, clientOf[func(context.Context) error, struct{}]{m, pool, m.asTask}
	} else {
		pool := m.newPoolOfAny(r, drawModelOptions[any, any](m, r))
		m.pool, m.client = pool, clientOf[any, any]{m, pool, func(j *modelJob) any { return j }}
	}
	m.open.Store(true)
	return m
}

func (m *model) newPoolOfAny(r *rand.Rand, opts []tunny.Option) *tunny.PoolOf[any, any] {
	switch m.kind {
	case ofClassicWorkers:
		m.classic = tunny.New(m.size, m.buildClassicWorker, opts...)
		return m.classic.PoolOf
	case ofClassicFunc:
		m.classic = tunny.NewFunc(m.size, func(in any) any { return classicResult(m.runJob(background, in)) }, opts...)
		return m.classic.PoolOf
	case ofTypedFunc:
		return tunny.NewFuncOf(m.size, m.runJob, opts...)
	}
	withReady := r.IntN(2) == 0
	for {
		pool, err := tunny.NewOf(m.size, func(ctx context.Context) (tunny.WorkerOf[any, any], error) {
			return m.buildWorker(ctx, withReady)
		}, opts...)
		if err == nil {
			return pool
		}
	}
}

func drawModelOptions[In, Out any](m *model, r *rand.Rand) []tunny.Option {
	opts := []tunny.Option{tunny.WithErrorHandler(m.handle)}
	with := func(drawn bool, opt tunny.Option) bool {
		if drawn {
			opts = append(opts, opt)
		}
		return drawn
	}
	rarity := 2 + r.IntN(6) // few options as often as many, since they turn fast paths off
	if m.brisk {
		if r.IntN(3) > 0 {
			return opts
		}
		rarity = 10
	}
	rarely, often := func() bool { return r.IntN(rarity) == 0 }, func() bool { return r.IntN(rarity) < 2 }

	with(rarely(), tunny.WithQueueSize(r.IntN(4)))
	with(rarely(), tunny.WithMaxWaiting(r.IntN(3)))
	with(rarely(), tunny.WithIdleTimeout(m.tick+m.ticks(r, 4), r.IntN(3)))
	m.strict = with(rarely(), tunny.WithStrictOrder())
	with(!m.strict && rarely(), tunny.WithShedding())
	m.wearsOut = with(rarely(), tunny.WithMaxJobs(1+r.IntN(6)))
	m.wearsOut = with(rarely(), tunny.WithMaxAge(2*m.tick+m.ticks(r, 20))) || m.wearsOut
	m.timed = with(rarely(), tunny.WithJobTimeout(m.tick+m.ticks(r, 4)))
	m.inline = with(m.kind != ofClassicWorkers && (rarely() || m.brisk && r.IntN(3) == 0), tunny.WithInline())
	m.reuses = with(rarely(), tunny.WithReuseAfterCancel())
	m.observed = with(rarely(), tunny.WithObserver(m.observe))
	m.discarding = with(often(), tunny.WithDiscard(func(out Out) { m.discard(out) }))
	if d := 2*m.tick + m.ticks(r, 6); with(rarely(), tunny.WithStallTimeout(d)) {
		m.stallTimeout = d
	}
	if n := 1 + r.IntN(4); with(rarely(), tunny.WithReadAhead(n)) {
		m.readAhead = n
	}
	if with(r.IntN(1+rarity/2) == 0, tunny.WithLanes(func(_ context.Context, in In) tunny.Lane { return m.laneOf(in) })) {
		m.drawKeys(r)
	}
	if total := 1 + r.Int64N(12); with(rarely(), tunny.WithBudget(total, func(in In) int64 { return m.costOf(in) })) {
		m.budget = total
	}
	return opts
}
