package contract_test

import (
	"context"
	"errors"
	"math/rand/v2"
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

// A mixedModel is a pool where nested calls meet other keys' Limits, a budget and outside work.
// Only leaves have another key than their parents, or cost more, and there is always room for
// one beside all the parents. So every call must finish.
type mixedModel struct {
	t    *testing.T
	pool *tunny.PoolOf[*mixedJob, int]

	lends, cancels, writesOff bool
	hasSpareWorker            bool // so a wait need not lend
	budget                    int64
	leafCost                  int64 // the most
	parentCosts               [2]int64
	keys                      [mixedKeys]mixedKey

	size atomic.Int64 // or the larger of two while it changes

	// These and a key's working leave out a job that waits, or that gave up waiting.
	working, spent atomic.Int64
}

const (
	mixedSize = 4 // the most

	// The keys are in three groups of three.
	parentKeys, leafKeys, largeKeys, mixedKeys = 0, 3, 6, 9
)

type mixedKey struct {
	lane    tunny.Lane
	working atomic.Int64
	latest  atomic.Pointer[mixedJob] // to have started
}

type mixedJob struct {
	seed       uint64
	key, depth int // a leaf has a depth of 0
	cost       int64
	call       *int // with index, its place among the jobs that were offered together
	index      int
	offered    time.Time
	runs       atomic.Int64
}

type mixedWorker struct{ *mixedModel }

func TestModelOfNestedCallsAmongOtherWork(t *testing.T) {
	eachSeed(t, 200, func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			newMixedModel(t, r).run(r)
		})
	})
}

func newMixedModel(t *testing.T, r *rand.Rand) *mixedModel {
	m := &mixedModel{t: t, lends: r.IntN(3) > 0, cancels: r.IntN(2) == 0, hasSpareWorker: r.IntN(4) == 0}
	for i := range m.keys {
		m.keys[i].lane = tunny.Lane{Key: strconv.Itoa(i), Priority: r.IntN(5) / 2, Limit: r.IntN(3), Weight: r.IntN(3)}
	}
	opts := []tunny.Option{
		tunny.WithErrorHandler(func(err error) { assert.NotErrorIs(t, err, tunny.ErrDeadlock) }),
		tunny.WithLanes(func(_ context.Context, j *mixedJob) tunny.Lane {
			j.offered = time.Now()
			return m.keys[j.key].lane
		}),
	}
	opts = append(opts, drawNestingOptions(r)...)
	if m.cancels && r.IntN(2) == 0 {
		m.writesOff = true
		opts = append(opts, tunny.WithStallTimeout(2*time.Millisecond))
	}
	if r.IntN(5) > 0 {
		m.leafCost = 1 + r.Int64N(6)
		m.budget, m.parentCosts = 2*mixedSize+m.leafCost, [2]int64{0, 2}
		if m.lends && !m.hasSpareWorker && r.IntN(2) == 0 { // parents may fill it, since no leaf costs more
			m.parentCosts = [2]int64{m.leafCost, m.budget}
		}
		opts = append(opts, tunny.WithBudget(m.budget, func(j *mixedJob) int64 { return j.cost }))
	}
	size := m.pickSize(r)
	m.size.Store(int64(size))
	if m.lends {
		m.pool = tunny.NewFuncOf(size, mixedWorker{m}.Process, opts...)
		return m
	}
	var err error
	m.pool, err = tunny.NewOf(size, func(context.Context) (mixedWorker, error) { return mixedWorker{m}, nil }, opts...)
	require.NoError(t, err)
	return m
}

func (m *mixedModel) pickSize(r *rand.Rand) int {
	if m.hasSpareWorker {
		return mixedSize
	}
	return 1 + r.IntN(mixedSize)
}

func pause(r *rand.Rand, below int) { time.Sleep(time.Duration(r.IntN(below)) * time.Millisecond) }

func (m *mixedModel) run(r *rand.Rand) {
	hang := time.AfterFunc(time.Hour, func() {
		assert.Fail(m.t, "the pool hangs", "%+v", m.pool.Stats())
		_ = m.pool.Shutdown(cancelled())
	})
	defer hang.Stop()
	var clients sync.WaitGroup
	client := func(most int, newJob func(*rand.Rand) *mixedJob) {
		r := rand.New(rand.NewPCG(r.Uint64(), 0))
		clients.Go(func() {
			for range 4 {
				pause(r, 4)
				_ = m.await(background, r, most, newJob)
			}
		})
	}
	for range 1 + r.IntN(mixedSize-1) {
		if m.hasSpareWorker {
			client(1, m.newRoot)
		} else {
			client(3, m.newRoot)
		}
	}
	for range r.IntN(3) {
		client(3, m.newLeaf)
		client(3, m.newLarge)
	}
	for range r.IntN(4) {
		pause(r, 20)
		size := m.pickSize(r)
		m.size.Store(max(int64(size), m.size.Load()))
		m.pool.SetSize(size)
		m.size.Store(int64(size))
	}
	switch pause(r, 40); r.IntN(6) {
	case 0:
		_ = m.pool.Shutdown(timeout(m.t, time.Duration(r.IntN(5))*time.Millisecond))
	case 1:
		m.pool.Close()
	}
	clients.Wait()
	m.pool.Close()
	time.Sleep(time.Second) // for the jobs that were written off
	s := m.pool.Stats()
	assert.Zero(m.t, s.Workers+s.Busy+s.Idle+s.Waiting+s.Queued+s.Abandoned, "%+v", s)
}

func (m *mixedModel) newRoot(r *rand.Rand) *mixedJob {
	least, most := m.parentCosts[0], m.parentCosts[1]
	return &mixedJob{key: parentKeys + r.IntN(3), depth: 1, cost: least + r.Int64N(most-least+1)}
}

func (m *mixedModel) newLeaf(r *rand.Rand) *mixedJob {
	return &mixedJob{key: leafKeys + r.IntN(3), cost: r.Int64N(m.leafCost + 1)}
}

func (m *mixedModel) newLarge(r *rand.Rand) *mixedJob {
	return &mixedJob{key: largeKeys + r.IntN(3), cost: m.budget - r.Int64N(m.budget/2+1)}
}

func (m *mixedModel) newChild(r *rand.Rand, parent *mixedJob, mayShareKey bool) *mixedJob {
	child := m.newLeaf(r)
	if !mayShareKey || r.IntN(2) == 0 {
		return child
	}
	child.key = parent.key
	if least := m.parentCosts[0]; !m.hasSpareWorker && r.IntN(3) >= parent.depth {
		child.depth, child.cost = parent.depth+1, least+r.Int64N(parent.cost-least+1)
	}
	return child
}

// work counts j against every limit for a while.
func (m *mixedModel) work(r *rand.Rand, j *mixedJob, longest int) {
	places, key := m.size.Load(), &m.keys[j.key]
	if m.writesOff {
		places += mixedSize
	}
	count := func(gauge *atomic.Int64, n, limit int64, what string) {
		if now := gauge.Add(n); limit > 0 && now > limit {
			assert.Fail(m.t, "the contract is broken", "%s: %d, with a limit of %d", what, now, limit)
		}
	}
	count(&m.working, 1, places, "jobs at work")
	count(&key.working, 1, int64(key.lane.Limit), "jobs of one key")
	count(&m.spent, j.cost, m.budget, "costs")
	pause(r, longest)
	m.working.Add(-1)
	key.working.Add(-1)
	m.spent.Add(-j.cost)
}

// checkOrder leaves out the children that have their parents' key, which go ahead.
func (m *mixedModel) checkOrder(j *mixedJob) {
	key := &m.keys[j.key]
	if key.lane.Limit != 1 || j.key < leafKeys && j.depth != 1 {
		return
	}
	if last := key.latest.Swap(j); last != nil {
		assert.False(m.t, j.offered.Before(last.offered) || j.call == last.call && j.index < last.index, "key %d is out of order", j.key)
	}
}

func (m mixedWorker) Process(ctx context.Context, j *mixedJob) (_ int, err error) {
	assert.EqualValues(m.t, 1, j.runs.Add(1), "runs of one job")
	m.checkOrder(j)
	r := rand.New(rand.NewPCG(j.seed, 0))
	if m.cancels && r.IntN(6) == 0 {
		m.work(r, j, 20)
	}
	m.work(r, j, 3)
	for n := 1 + r.IntN(2); n > 0 && j.depth > 0; n-- {
		err = errors.Join(err, m.awaitChildren(ctx, r, j))
		if err == nil {
			m.work(r, j, 2)
		}
	}
	if m.cancels && r.IntN(40) == 0 {
		panic(errBoom)
	}
	return 0, err
}

func (m *mixedModel) awaitChildren(ctx context.Context, r *rand.Rand, j *mixedJob) error {
	if r.IntN(6) == 0 { // a child that nobody waits for
		stray := m.newLeaf(r)
		stray.seed, stray.call = r.Uint64(), new(int)
		_ = m.pool.Go(ctx, stray)
	}
	hasLimit := m.keys[j.key].lane.Limit > 0
	inErrgroup := (m.hasSpareWorker || m.lends && !hasLimit) && r.IntN(4) == 0
	mayShareKey := !hasLimit || m.lends && !inErrgroup
	wait := func(ctx context.Context) (int, error) {
		return 0, m.await(ctx, r, 3, func(r *rand.Rand) *mixedJob { return m.newChild(r, j, mayShareKey) })
	}
	if inErrgroup {
		wait = elsewhere(wait)
	}
	return errOf(wait(ctx))
}

// await offers some jobs through one entry point, and checks what comes of it.
func (m *mixedModel) await(ctx context.Context, r *rand.Rand, most int, newJob func(*rand.Rand) *mixedJob) error {
	if m.cancels && r.IntN(3) == 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(12))*time.Millisecond)
		defer cancel()
	}
	jobs, call := make([]*mixedJob, 1+r.IntN(most)), new(int)
	for i := range jobs {
		j := newJob(r)
		j.seed, j.call, j.index = r.Uint64(), call, i
		jobs[i] = j
	}
	way := []string{"Process", "Map", "Submit", "Group", "Stream", "last first"}[r.IntN(6)]
	var err error
	if way == "last first" {
		err = m.awaitLastFirst(ctx, jobs)
	} else {
		err = runAll(ctx, m.pool, way, jobs)
	}
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		for _, j := range jobs {
			assert.NotZero(m.t, j.runs.Load(), "%s left out a job", way)
		}
	case is(tunny.ErrDeadlock):
		assert.False(m.t, m.lends || m.hasSpareWorker && !m.cancels, "ErrDeadlock with no deadlock")
	case is(errBoom), is(context.DeadlineExceeded):
		assert.True(m.t, m.cancels, err)
	default:
		assert.True(m.t, is(tunny.ErrPoolNotRunning) || is(context.Canceled), err)
	}
	return err
}

func (m *mixedModel) awaitLastFirst(ctx context.Context, jobs []*mixedJob) error {
	if len(jobs) == 0 {
		return nil
	}
	f, err := m.pool.Submit(ctx, jobs[0])
	if err != nil {
		return err
	}
	if err := m.awaitLastFirst(ctx, jobs[1:]); err != nil {
		return err
	}
	return errOf(f.Wait(ctx))
}
