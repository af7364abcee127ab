package tunny_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

// How a model's job ends, unless it is cut short.
type ending int

const (
	succeeds ending = iota
	fails
	breaks
	panics
	exits
)

var errHook = errors.New("hook failed")

// A modelJob is an input, and also its own result, error or panic value.
type modelJob struct {
	takes     time.Duration
	attentive bool // it returns early if its context ends
	ending    ending
	streamed  bool

	runs, panicsReported, failuresReported     atomic.Int64
	inProgress, answered, mustNotRun, cutShort atomic.Bool
	accepted                                   atomic.Bool // by Go
}

func (j *modelJob) Error() string { return "a job's own error" }

func (j *modelJob) Is(target error) bool {
	return j.ending == breaks && target == tunny.ErrWorkerBroken
}

func (j *modelJob) checkAtEnd(m *model) {
	runs := j.runs.Load()
	assert.LessOrEqual(m.t, runs, int64(1), "a job runs at most once")
	assert.False(m.t, runs > 0 && j.mustNotRun.Load(), "a refused job ran")
	if j.ending == panics {
		assert.Equal(m.t, runs, j.panicsReported.Load(), "each panic is reported once")
	}
	reports := j.failuresReported.Load()
	switch {
	case !j.accepted.Load():
		assert.Zero(m.t, reports)
	case runs == 0 || j.cutShort.Load() && m.classic == nil || j.ending >= panics || j.ending != succeeds && m.classic == nil:
		assert.EqualValues(m.t, 1, reports, "a Go job that fails or is dropped is reported once")
	case !m.timed && !m.halting.Load():
		assert.Zero(m.t, reports)
	}
}

func (m *model) handle(err error) {
	if failed, ok := errors.AsType[*tunny.JobError](err); ok {
		failed.Input.(*modelJob).failuresReported.Add(1)
	}
	if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
		if j, ok := panicked.Value.(*modelJob); ok {
			j.panicsReported.Add(1)
		} else {
			assert.Equal(m.t, errHook, panicked.Value, "%s", panicked.Stack)
		}
	}
	_ = m.hook(false)
}

// hook stands for user code that is sometimes slow and, in a flaky model, fails.
func (m *model) hook(mayFail bool) error {
	m.inHooks.Add(1)
	defer m.inHooks.Add(-1)
	r := m.source(1000 + m.hookDraws.Add(1))
	if r.IntN(6) == 0 {
		time.Sleep(m.ticks(r, 6))
	}
	if !mayFail || !m.flaky {
		return nil
	}
	switch r.IntN(20) {
	case 0:
		panic(errHook)
	case 1:
		runtime.Goexit()
	case 2, 3:
		return errHook
	}
	return nil
}

func (m *model) runJob(ctx context.Context, in any) (any, error) {
	j := in.(*modelJob)
	j.runs.Add(1)
	j.inProgress.Store(true)
	defer j.inProgress.Store(false)
	limit := m.limit.Load()
	running := m.running.Add(1)
	defer m.running.Add(-1)
	assert.LessOrEqual(m.t, running, max(limit, m.limit.Load()), "more jobs run than the size allows")

	if j.takes > 0 {
		done := ctx.Done()
		if !j.attentive {
			done = nil
		}
		select {
		case <-time.After(j.takes):
		case <-done:
			j.cutShort.Store(true)
		}
	}
	switch j.ending {
	case succeeds:
		return j, nil
	case panics:
		panic(j)
	case exits:
		runtime.Goexit()
	case fails, breaks:
	}
	return nil, j
}

func classicResult(out any, err error) any {
	if err != nil {
		return err
	}
	return out
}

type modelWorker struct {
	m                            *model
	inUse, broken, interruptible atomic.Bool
	closes                       atomic.Int64
}

func (m *model) newWorker() *modelWorker {
	w := &modelWorker{m: m}
	m.workers.add(w)
	assert.LessOrEqual(m.t, m.live.Add(1), int64(maxModelSize), "more workers live than any size allowed")
	return w
}

func (w *modelWorker) use() (done func()) {
	assert.False(w.m.t, w.inUse.Swap(true), "a worker does two things at once")
	assert.Zero(w.m.t, w.closes.Load(), "a closed worker is used")
	return func() { w.inUse.Store(false) }
}

func (w *modelWorker) Process(ctx context.Context, in any) (any, error) {
	defer w.use()()
	ending := in.(*modelJob).ending
	assert.False(w.m.t, w.broken.Swap(ending >= panics || ending == breaks && w.m.classic == nil), "a broken worker gets a job")
	return w.m.runJob(ctx, in)
}

func (w *modelWorker) Close() error {
	defer w.use()()
	defer w.m.live.Add(-1)
	w.closes.Add(1)
	return w.m.hook(true)
}

type readyModelWorker struct{ *modelWorker }

func (w readyModelWorker) Ready(context.Context) error {
	defer w.use()()
	assert.False(w.m.t, w.broken.Swap(true), "a broken worker is readied")
	err := w.m.hook(true)
	w.broken.Store(err != nil)
	return err
}

type classicModelWorker struct{ w *modelWorker }

func (c classicModelWorker) Process(in any) any { return classicResult(c.w.Process(background, in)) }

func (c classicModelWorker) BlockUntilReady() {
	c.w.interruptible.Store(false)
	_ = readyModelWorker{c.w}.Ready(background)
	c.w.interruptible.Store(true)
}

func (c classicModelWorker) Interrupt() {
	assert.True(c.w.m.t, c.w.interruptible.Swap(false), "a second Interrupt, or one between jobs")
	_ = c.w.m.hook(false)
	assert.False(c.w.m.t, c.w.interruptible.Load(), "the worker went on before Interrupt returned")
}

func (c classicModelWorker) Terminate() { _ = c.w.Close() }
