package contract_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

var (
	background = context.Background()
	errBoom    = errors.New("boom")
)

// A task is a job that carries its own behaviour, so one pool serves any test.
type task func(context.Context) (int, error)

type taskPool = tunny.PoolOf[task, int]

func runTask(ctx context.Context, t task) (int, error) { return t(ctx) }

func give(n int) task { return func(context.Context) (int, error) { return n, nil } }

func fail(err error) task { return func(context.Context) (int, error) { return 0, err } }

func explode(context.Context) (int, error) { panic("kaboom") }

// sleep ignores its context.
func sleep(d time.Duration) task {
	return func(context.Context) (int, error) {
		time.Sleep(d)
		return 1, nil
	}
}

// untilCancelled ends with its context, and claims success.
func untilCancelled(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 1, nil
}

func count(runs *atomic.Int64) task {
	return func(context.Context) (int, error) { return int(runs.Add(1)), nil }
}

// A gate holds jobs until it is opened, at the latest when the test ends.
type gate struct {
	opened  chan struct{}
	open    func()
	entered atomic.Int64
}

// newGate must follow the pool it holds, so that its cleanup runs first.
func newGate(t *testing.T) *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) hold(context.Context) (int, error) {
	g.entered.Add(1)
	<-g.opened
	return 1, nil
}

// occupy fills n workers of p with blocking calls.
func occupy(t *testing.T, p *taskPool, n int) *gate {
	t.Helper()
	g := newGate(t)
	for range n {
		process(background, p, g.hold)
	}
	require.EqualValues(t, n, g.entered.Load())
	return g
}

// A pending call runs on a goroutine of its own.
type pending[T any] struct {
	done chan struct{}
	out  T
	err  error
}

// start returns once f has returned or is blocked.
func start[T any](f func() (T, error)) *pending[T] {
	c := &pending[T]{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.out, c.err = f()
	}()
	synctest.Wait()
	return c
}

func startFunc(f func()) *pending[struct{}] {
	return start(func() (struct{}, error) {
		f()
		return struct{}{}, nil
	})
}

func process(ctx context.Context, p *taskPool, t task) *pending[int] {
	return start(func() (int, error) { return p.Process(ctx, t) })
}

func (c *pending[T]) wait() error {
	<-c.done
	return c.err
}

func (c *pending[T]) returned() bool { return ready(c.done) }

// ready reports whether c is closed once nothing more can happen without time passing.
func ready(c <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-c:
		return true
	default:
		return false
	}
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

func note[T any](l *log[T], v T) task {
	return func(context.Context) (int, error) {
		l.add(v)
		return 0, nil
	}
}

// handled returns what reaches the error handler, and the option that sets it.
func handled() (*log[error], tunny.Option) {
	errs := new(log[error])
	return errs, tunny.WithErrorHandler(errs.add)
}

func quiet() tunny.Option { return tunny.WithErrorHandler(func(error) {}) }

func newPool(t *testing.T, n int, opts ...tunny.Option) *taskPool {
	p := tunny.NewFuncOf(n, runTask, opts...)
	t.Cleanup(p.Close)
	return p
}

func timeout(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(background, d)
	t.Cleanup(cancel)
	return ctx
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(background)
	cancel()
	return ctx
}

func submit(ctx context.Context, t *testing.T, p *taskPool, job task) *tunny.Future[int] {
	t.Helper()
	f, err := p.Submit(ctx, job)
	require.NoError(t, err)
	return f
}

func errOf[T any](_ T, err error) error { return err }

// A factory builds typed workers and counts what happens to them. Its hooks may
// be nil; each gets the number of the worker, from 1.
type factory struct {
	onBuild, onReady func(ctx context.Context, id int) error
	onClose          func(id int) error

	attempts, built, readied, closed atomic.Int64
}

type worker struct {
	id int
	f  *factory
}

type workerKey struct{}

// workerID is a task that gives the number of the worker that runs it.
func workerID(ctx context.Context) (int, error) {
	id, _ := ctx.Value(workerKey{}).(int)
	return id, nil
}

func (f *factory) build(ctx context.Context) (*worker, error) {
	id := int(f.attempts.Add(1))
	if f.onBuild != nil {
		if err := f.onBuild(ctx, id); err != nil {
			return nil, err
		}
	}
	f.built.Add(1)
	return &worker{id, f}, nil
}

func takeASecond(context.Context, int) error {
	time.Sleep(time.Second)
	return nil
}

func (f *factory) live() int { return int(f.built.Load() - f.closed.Load()) }

func (f *factory) pool(t *testing.T, n int, opts ...tunny.Option) *taskPool {
	t.Helper()
	p, err := tunny.NewOf(n, f.build, opts...)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Close()
		require.Zero(t, f.live(), "each worker is closed once")
	})
	synctest.Wait()
	return p
}

func (w *worker) Process(ctx context.Context, t task) (int, error) {
	return t(context.WithValue(ctx, workerKey{}, w.id))
}

func (w *worker) Ready(ctx context.Context) error {
	w.f.readied.Add(1)
	if w.f.onReady == nil {
		return nil
	}
	return w.f.onReady(ctx, w.id)
}

func (w *worker) Close() error {
	w.f.closed.Add(1)
	if w.f.onClose == nil {
		return nil
	}
	return w.f.onClose(w.id)
}

// A classicFactory builds classic workers whose payloads are tasks. A task's
// context ends on Interrupt, and its error is its result.
type classicFactory struct {
	onBuild, onReady, onInterrupt, onTerminate func()

	built, readied, interrupted, terminated atomic.Int64
}

type classicWorker struct {
	f *classicFactory

	mu     sync.Mutex
	ctx    context.Context
	cancel context.CancelFunc
}

func callHook(hook func()) {
	if hook != nil {
		hook()
	}
}

func (f *classicFactory) build() tunny.Worker {
	callHook(f.onBuild)
	f.built.Add(1)
	return &classicWorker{f: f}
}

func (f *classicFactory) pool(t *testing.T, n int, opts ...tunny.Option) *tunny.Pool {
	p := tunny.New(n, f.build, opts...)
	t.Cleanup(func() {
		p.Close()
		require.Equal(t, f.built.Load(), f.terminated.Load(), "each worker is terminated once")
	})
	synctest.Wait()
	return p
}

func (w *classicWorker) Process(payload any) any {
	out, err := payload.(task)(w.ctx)
	if err != nil {
		return err
	}
	return out
}

func (w *classicWorker) BlockUntilReady() {
	w.f.readied.Add(1)
	callHook(w.f.onReady)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ctx, w.cancel = context.WithCancel(background)
}

func (w *classicWorker) Interrupt() {
	w.f.interrupted.Add(1)
	callHook(w.f.onInterrupt)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancel()
}

func (w *classicWorker) Terminate() {
	w.f.terminated.Add(1)
	callHook(w.f.onTerminate)
}

// panicOf returns the error that f panics with.
func panicOf(t *testing.T, f func()) (err error) {
	t.Helper()
	defer func() {
		var ok bool
		err, ok = recover().(error)
		require.True(t, ok, "want a panic with an error")
	}()
	f()
	return nil
}
