package contract_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// A nestedModel is a pool whose jobs wait for trees of children. A child has its parent's key
// and costs no more, so on a pool of functions every tree must finish.
type nestedModel struct {
	t    *testing.T
	pool *tunny.PoolOf[*nestedJob, int]

	lends, cancels bool
	budget         int64 // 0 without one
	keyLimit       int   // of every key

	size atomic.Int64 // or the larger of two while it changes

	// working, spent and byKey leave out a job that lends its place, or that gave up
	// waiting and so may run beside its child.
	running, roots, working, spent atomic.Int64
	byKey                          [3]atomic.Int64
	offered                        atomic.Uint64
}

type nestedJob struct {
	seed       uint64
	depth, key int
	cost       int64
	runs       atomic.Int64
}

type nestedWorker struct{ *nestedModel }

func TestModelOfNestedCalls(t *testing.T) {
	eachSeed(t, 200, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			newNestedModel(t, r).run(r)
		})
	})
}

// drawNestingOptions returns some of the options that change how a child gets its worker.
func drawNestingOptions(r *rand.Rand) (opts []tunny.Option) {
	for _, opt := range []tunny.Option{tunny.WithInline(), tunny.WithQueueSize(r.IntN(3)), tunny.WithIdleTimeout(time.Millisecond, 0)} {
		if r.IntN(4) == 0 {
			opts = append(opts, opt)
		}
	}
	return opts
}

func newNestedModel(t *testing.T, r *rand.Rand) *nestedModel {
	m := &nestedModel{t: t, lends: r.IntN(4) > 0, cancels: r.IntN(2) == 0}
	opts := []tunny.Option{tunny.WithErrorHandler(func(err error) { assert.ErrorIs(t, err, errBoom, "only panics are reported") })}
	opts = append(opts, drawNestingOptions(r)...)
	if r.IntN(2) == 0 {
		if m.lends {
			m.keyLimit = r.IntN(3)
		}
		opts = append(opts, tunny.WithLanes(func(_ context.Context, j *nestedJob) tunny.Lane {
			return tunny.Lane{Key: strconv.Itoa(j.key), Priority: int(j.seed % 2), Limit: m.keyLimit, Weight: j.key}
		}))
	}
	if m.lends && r.IntN(3) == 0 {
		m.budget = 1 + r.Int64N(10)
		opts = append(opts, tunny.WithBudget(m.budget, func(j *nestedJob) int64 { return j.cost }))
	}
	size := 1 + r.IntN(4)
	m.size.Store(int64(size))
	if m.lends {
		m.pool = tunny.NewFuncOf(size, nestedWorker{m}.Process, opts...)
		return m
	}
	var err error
	m.pool, err = tunny.NewOf(size, func(context.Context) (nestedWorker, error) { return nestedWorker{m}, nil }, opts...)
	require.NoError(t, err)
	return m
}

func (m *nestedModel) run(r *rand.Rand) {
	var clients sync.WaitGroup
	for range 1 + r.IntN(5) {
		r := rand.New(rand.NewPCG(r.Uint64(), 0))
		clients.Go(func() {
			for range 3 {
				_ = m.await(background, r, &nestedJob{key: r.IntN(len(m.byKey)), cost: m.budget})
			}
		})
	}
	for range r.IntN(4) {
		time.Sleep(time.Duration(r.IntN(10)) * time.Millisecond)
		size := 1 + r.Int64N(4)
		m.size.Store(max(size, m.size.Load()))
		m.pool.SetSize(int(size))
		m.size.Store(size)
	}
	if r.IntN(3) == 0 {
		time.Sleep(time.Duration(r.IntN(20)) * time.Millisecond)
		_ = m.pool.Shutdown(timeout(m.t, time.Duration(r.IntN(5))*time.Millisecond))
	}
	clients.Wait()
	m.pool.Close()
	assert.Zero(m.t, m.running.Load(), "a job outlives Close")
	s := m.pool.Stats()
	assert.Zero(m.t, s.Workers+s.Busy+s.Idle+s.Waiting+s.Queued+s.Abandoned, "%+v", s)
	assert.LessOrEqual(m.t, s.Succeeded+s.Failed+s.Panicked+s.Cancelled+s.Rejected, m.offered.Load())
}

// count adds n to a gauge, and checks it against its limit, if it has one.
func (m *nestedModel) count(gauge *atomic.Int64, n, limit int64, what string) {
	if now := gauge.Add(n); n > 0 && limit > 0 && now > limit {
		assert.Fail(m.t, "the contract is broken", "%s: %d, with a limit of %d", what, now, limit)
	}
}

func (m *nestedModel) countWorking(j *nestedJob, n int64) {
	m.count(&m.working, n, m.size.Load(), "jobs at work")
	m.count(&m.byKey[j.key], n, int64(m.keyLimit), "jobs of one key")
	m.count(&m.spent, n*j.cost, m.budget, "costs")
}

func (m nestedWorker) Process(ctx context.Context, j *nestedJob) (int, error) {
	m.count(&j.runs, 1, 1, "runs of one job")
	m.running.Add(1)
	defer m.running.Add(-1)
	if j.depth == 1 || !m.lends {
		m.count(&m.roots, 1, m.size.Load(), "jobs that need a place of their own")
		defer m.roots.Add(-1)
	}
	r := rand.New(rand.NewPCG(j.seed, 0))
	for {
		m.countWorking(j, 1)
		time.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
		m.countWorking(j, -1)
		if r.IntN(4) < j.depth {
			break
		}
		if err := m.awaitChildren(ctx, r, j); err != nil {
			time.Sleep(time.Duration(r.IntN(2)) * time.Millisecond)
			return 0, err
		}
		if r.IntN(2) == 0 {
			m.countWorking(j, 1)
			m.countWorking(j, -1)
			break
		}
	}
	if m.cancels && r.IntN(30) == 0 {
		panic(errBoom)
	}
	return 0, nil
}

func (m *nestedModel) awaitChildren(ctx context.Context, r *rand.Rand, j *nestedJob) error {
	if !m.lends || m.keyLimit > 0 || r.IntN(8) > 0 {
		return m.await(ctx, r, j)
	}
	return errOf(elsewhere(func(ctx context.Context) (int, error) { return 0, m.await(ctx, r, j) })(ctx))
}

// await offers some children of parent through one entry point, and checks what comes of it.
func (m *nestedModel) await(ctx context.Context, r *rand.Rand, parent *nestedJob) error {
	if m.cancels && r.IntN(4) == 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(8))*time.Millisecond)
		defer cancel()
	}
	var jobs []*nestedJob
	for range 1 + r.IntN(3) {
		jobs = append(jobs, &nestedJob{seed: r.Uint64(), depth: parent.depth + 1, key: parent.key, cost: r.Int64N(parent.cost + 1)})
		m.offered.Add(1)
	}
	way := []string{"Process", "Map", "Submit", "Group", "Stream"}[r.IntN(5)]
	err := runAll(ctx, m.pool, way, jobs)
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		assert.False(m.t, slices.ContainsFunc(jobs, func(j *nestedJob) bool { return j.runs.Load() == 0 }), "%s left out a job", way)
	case is(tunny.ErrDeadlock):
		assert.False(m.t, m.lends, "a pool of functions gave ErrDeadlock")
	case is(errBoom), is(context.DeadlineExceeded):
		assert.True(m.t, m.cancels, err)
	default:
		assert.True(m.t, is(tunny.ErrPoolNotRunning) || is(context.Canceled), err)
	}
	return err
}
