package tunny

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
)

// Worker is a classic worker: state that serves one job at a time. Interrupt
// aside, its methods are called from one goroutine.
type Worker interface {
	// Process runs a job and returns its result.
	Process(any) any

	// BlockUntilReady is called at the start and after each job. The worker gets
	// no job, and is not terminated, until it returns.
	BlockUntilReady()

	// Interrupt asks a job whose caller has given up to return. It is called at
	// most once for a job, from another goroutine, and may come just as Process
	// begins or ends. The worker does nothing more until it returns; one that
	// still blocks a second after the job ended has the worker replaced.
	Interrupt()

	// Terminate is called once, when the worker leaves the pool.
	Terminate()
}

func adaptClassic(worker Worker, w *workerWrapper) builtWorker {
	process := func(_ context.Context, payload any) (any, error) { return worker.Process(payload), nil }
	return builtWorker{typed: &typedWorker[any, any]{process, w}, hooks: classicHooks{worker}}
}

// classicHooks gives a Worker the methods that the engine looks for.
type classicHooks struct{ Worker }

func (c classicHooks) Ready(context.Context) error {
	c.BlockUntilReady()
	return nil
}

func (c classicHooks) Close() { c.Terminate() }

var errNilWorker = errors.New("tunny: ctor returned a nil worker")

// New returns a classic pool of n workers. It calls ctor for each, one at a
// time, on the calling goroutine; later calls never overlap either, but for one that
// has stalled under [WithStallTimeout].
//
// It panics if n is negative or over 2^20, ctor is nil or opts has [WithInline]. If ctor
// panics or returns nil, New terminates the workers already built and panics.
func New(n int, ctor func() Worker, opts ...Option) *Pool {
	must(ctor != nil, "ctor is a nil function")
	build := func(_ context.Context, w *workerWrapper) (builtWorker, error) {
		worker := ctor()
		if worker == nil {
			return builtWorker{}, errNilWorker
		}
		return adaptClassic(worker, w), nil
	}
	p := newPool[any, any](n, workerFactory{build: build, classic: true, turn: semaphore.NewWeighted(1)}, opts)
	must(!p.engine.cfg.inline, "New cannot take WithInline: an inline caller is not free to call Interrupt")
	if err := p.engine.buildFirstWorkers(); err != nil {
		raise(err)
	}
	return &Pool{p}
}
