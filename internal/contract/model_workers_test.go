package contract_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny"
)

var errHook = errors.New("hook failed")

// hook stands for user code that is sometimes slow, sometimes uses the pool and,
// in a flaky model, fails.
func (m *model) hook(mayFail bool) error {
	m.inHooks.Add(1)
	defer m.inHooks.Add(-1)
	r := m.source(1000 + m.hookDraws.Add(1))
	if m.brisk && r.IntN(20) > 0 {
		return nil
	}
	if r.IntN(6) == 0 {
		time.Sleep(m.ticks(r, 6))
	}
	if m.usesItself && !m.inline && r.IntN(10) == 0 && m.open.Load() {
		m.client.useFromHook(r)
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

func (m *model) handle(err error) {
	failed, ofJob := errors.AsType[*tunny.JobError](err)
	switch {
	case ofJob && failed.Err == tunny.ErrStalled: //nolint:errorlint // wrapped, it is a constructor's stall that failed the job
		modelJobOf(failed.Input).stallsReported.Add(1)
	case ofJob:
		modelJobOf(failed.Input).failuresReported.Add(1)
	case errors.Is(err, tunny.ErrStalled):
		m.expect(m.stallTimeout > 0, err)
	}
	if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
		if j, ok := panicked.Value.(*modelJob); ok {
			j.panicsReported.Add(1)
		} else {
			m.expect(panicked.Value == errHook, "%v\n%s", panicked, panicked.Stack) //nolint:errorlint // a panic's value
		}
	}
	_ = m.hook(false)
}

func (m *model) observe(_ context.Context, info tunny.JobInfo) {
	m.observations[info.Outcome].Add(1)
	m.expect((info.Outcome == tunny.Succeeded) == (info.Err == nil) && info.Wait >= 0 && info.Run >= 0, "%+v", info)
	if m.keys != nil && info.Outcome == tunny.Succeeded {
		isItsKey := func(k *modelKey) bool { return k.name == info.Lane.Key && k.limit == info.Lane.Limit }
		m.expect(slices.ContainsFunc(m.keys, isItsKey), "no job is in that lane: %+v", info)
	}
	_ = m.hook(false)
}

func (m *model) discard(out any) {
	m.discards.Add(1)
	if m.kind != ofTasks {
		out.(*modelJob).discards.Add(1)
	}
	_ = m.hook(false)
}

func classicResult(out any, err error) any {
	if err != nil {
		return err
	}
	return out
}

type modelWorker struct {
	m     *model
	ctx   context.Context // its constructor's; nil for a classic worker
	begun *moment         // when its constructor was called

	inUse, hadJob, broken, interruptible atomic.Bool
	closes                               atomic.Int64
	retired                              atomic.Pointer[moment] // when Retire returned
}

func (m *model) addWorker(w *modelWorker) *modelWorker {
	m.workers.add(w)
	most := int64(maxModelSize)
	if m.renews {
		most += 3*maxModelSize + 1 // successors that stand by, and predecessors that are closing
	}
	if m.stallTimeout > 0 {
		most += maxModelSize // written off
	}
	m.expect(m.live.Add(1) <= most, "more workers live than any size allowed")
	return w
}

func (m *model) buildWorker(ctx context.Context, withReady bool) (tunny.WorkerOf[any, any], error) {
	w := &modelWorker{m: m, ctx: ctx, begun: m.now()}
	if err := m.hook(true); err != nil {
		return nil, err
	}
	if withReady {
		return readyModelWorker{m.addWorker(w)}, nil
	}
	return m.addWorker(w), nil
}

func (w *modelWorker) use() (done func()) {
	w.m.expect(!w.inUse.Swap(true), "a worker does two things at once")
	w.m.expect(w.closes.Load() == 0, "a closed worker is used")
	return func() { w.inUse.Store(false) }
}

func (w *modelWorker) Process(ctx context.Context, in any) (any, error) {
	defer w.use()()
	m, j := w.m, in.(*modelJob)
	w.hadJob.Store(true)
	m.expect(!w.broken.Swap(j.ending >= panics || j.ending == breaks && !m.isClassic()), "a worker that is broken, or was cut short, gets a job")
	m.expect(!m.isGivenAfter(j, w.retired.Load()), "a retired worker gets a job")
	if renewal := m.renewal.Load(); renewal != nil && w.begun.count < renewal.called.count {
		m.expect(!m.isGivenAfter(j, renewal.returned), "a worker from before Renew gets a job")
	}

	out, err := m.runJob(ctx, j)
	if err != nil && j.cutShort.Load() && !m.reuses {
		w.broken.Store(true)
	}
	ended := w.ctx != nil && w.ctx.Err() != nil
	m.expect(!ended || m.halting.Load() || m.stallTimeout > 0, "a constructor's context ended during a job")
	return out, err
}

// isGivenAfter reports whether j, which starts now, surely got its worker after then.
func (m *model) isGivenAfter(j *modelJob, then *moment) bool {
	return then != nil && (then.count < j.offered.count || m.isEarlierInstant(then, m.now()))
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
	w.m.expect(!w.broken.Swap(true), "a broken worker is readied")
	err := w.m.hook(true)
	w.broken.Store(err != nil)
	return err
}

type classicModelWorker struct{ w *modelWorker }

func (m *model) buildClassicWorker() tunny.Worker {
	m.expect(m.building.Add(1) == 1 || m.stallTimeout > 0, "classic constructors overlap")
	defer m.building.Add(-1)
	w := &modelWorker{m: m, begun: m.now()}
	_ = m.hook(false)
	return classicModelWorker{m.addWorker(w)}
}

func (c classicModelWorker) Process(in any) any { return classicResult(c.w.Process(background, in)) }

func (c classicModelWorker) BlockUntilReady() {
	c.w.interruptible.Store(false)
	_ = readyModelWorker{c.w}.Ready(background)
	c.w.interruptible.Store(true)
}

func (c classicModelWorker) Interrupt() {
	c.w.m.expect(c.w.interruptible.Swap(false), "a second Interrupt, or one between jobs")
	_ = c.w.m.hook(false)
	c.w.m.expect(!c.w.interruptible.Load(), "the worker went on before Interrupt returned")
}

func (c classicModelWorker) Terminate() { _ = c.w.Close() }
