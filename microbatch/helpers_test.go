package microbatch_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

var (
	background = context.Background()
	errBoom    = errors.New("boom")
	quiet      = tunny.WithErrorHandler(func(error) {})
)

// job is a batch's job, and also a worker that runs it.
type job func(context.Context, []int) ([]int, error)

func (j job) Process(ctx context.Context, ins []int) ([]int, error) { return j(ctx, ins) }

func timesTen(_ context.Context, ins []int) ([]int, error) {
	outs := make([]int, len(ins))
	for i, in := range ins {
		outs[i] = 10 * in
	}
	return outs, nil
}

// slowly takes a second over j, whatever becomes of its context.
func slowly(j job) job {
	return func(ctx context.Context, ins []int) ([]int, error) {
		time.Sleep(time.Second)
		return j(ctx, ins)
	}
}

// obediently takes d over j, unless its context ends first.
func obediently(d time.Duration, j job) job {
	return func(ctx context.Context, ins []int) ([]int, error) {
		select {
		case <-time.After(d):
			return j(ctx, ins)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func untilCancelled(ctx context.Context, _ []int) ([]int, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// A rig is a Batcher on a pool of its own, which notes the batches that start.
type rig struct {
	*microbatch.Batcher[int, int]
	pool    *tunny.PoolOf[[]int, []int]
	batches log[[]int]
}

func newRig(t *testing.T, size, maxBatch int, j job, opts ...tunny.Option) *rig {
	r := new(rig)
	r.pool = tunny.NewFuncOf(size, func(ctx context.Context, ins []int) ([]int, error) {
		r.batches.add(slices.Clone(ins))
		return j(ctx, ins)
	}, opts...)
	t.Cleanup(r.pool.Close)
	r.Batcher = microbatch.New(r.pool, maxBatch)
	return r
}

// together runs the items as one batch, on a pool of 1, and returns their calls.
func (r *rig) together(ctx context.Context, ins ...int) []*pending {
	r.pool.SetSize(0)
	calls := startAll(ctx, r, ins...)
	r.resize(1)
	return calls
}

func (r *rig) resize(n int) {
	r.pool.SetSize(n)
	synctest.Wait()
}

// A pending call runs on a goroutine of its own.
type pending struct {
	in, out int
	err     error
	took    time.Duration
	done    chan struct{}
}

// start returns once the call has returned or is blocked.
func start(ctx context.Context, w tunny.WorkerOf[int, int], in int) *pending {
	c, begin := &pending{in: in, done: make(chan struct{})}, time.Now()
	go func() {
		defer close(c.done)
		c.out, c.err = w.Process(ctx, in)
		c.took = time.Since(begin)
	}()
	synctest.Wait()
	return c
}

func startAll(ctx context.Context, w tunny.WorkerOf[int, int], ins ...int) (calls []*pending) {
	for _, in := range ins {
		calls = append(calls, start(ctx, w, in))
	}
	return calls
}

func (c *pending) wait() error {
	<-c.done
	return c.err
}

// assertServed waits for each call, and checks that it has its own result.
func assertServed(t *testing.T, calls ...*pending) {
	t.Helper()
	for _, c := range calls {
		require.NoError(t, c.wait(), "item %d", c.in)
		assert.Equal(t, 10*c.in, c.out)
	}
}

// assertFailed waits for each call, and checks that it has err itself.
func assertFailed(t *testing.T, err error, calls ...*pending) {
	t.Helper()
	for _, c := range calls {
		assert.Equal(t, err, c.wait(), "item %d", c.in)
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(background, d)
	t.Cleanup(cancel)
	return ctx
}

// bubble runs test on virtual time, where a goroutine left behind is a failure.
var bubble = synctest.Test

// eachContext runs test with a context that can end and with one that cannot,
// since their batches reach the pool by different paths.
func eachContext(t *testing.T, test func(*testing.T, context.Context)) {
	t.Run("uncancellable", func(t *testing.T) { bubble(t, func(t *testing.T) { test(t, background) }) })
	t.Run("cancellable", func(t *testing.T) { bubble(t, func(t *testing.T) { test(t, t.Context()) }) })
}

// A log collects values from any goroutine.
type log[T any] struct {
	mu     sync.Mutex
	values []T
}

func (l *log[T]) add(v T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, v)
}

func (l *log[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}
