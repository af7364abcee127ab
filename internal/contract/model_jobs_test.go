package contract_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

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

// modelWay is the entry point that a job comes through.
type modelWay string

const (
	byCall   modelWay = "a call"
	bySubmit modelWay = "Submit"
	byGo     modelWay = "Go"
	byGroup  modelWay = "a Group"
	byMap    modelWay = "a Map"
	byStream modelWay = "a Stream"
)

func (w modelWay) queues() bool { return w != byCall && w != byMap }

// A modelJob is an input, and also its own result, error or panic value.
type modelJob struct {
	way         modelWay
	ctx         context.Context // the caller's
	cancellable bool
	offered     *moment // no later than the pool saw it
	batch       *modelBatch
	startedBy   any // its Group, or the batch of its Stream
	index       int // in the batch
	key         *modelKey
	lane        tunny.Lane
	cost        int64

	takes      time.Duration
	attentive  bool // it returns early if its context ends
	candid     bool // and then with an error
	ending     ending
	usesPool   bool
	hangUp     func()          // if not nil, the job calls it to end its caller's context
	addToGroup func(*modelJob) // nil unless it is in a Group

	ran bool // written with no lock, for the race detector to judge

	accepted, started, ended, answered atomic.Pointer[moment]

	runs, laneCalls, costCalls, discards             atomic.Int64
	panicsReported, failuresReported, stallsReported atomic.Int64
	inProgress, cutShort, returnedWell               atomic.Bool
	succeeded, mustNotRun                            atomic.Bool // as its caller was told
}

// A modelBatch is the jobs that one client gives, in order, to a Group, Map or Stream.
type modelBatch struct {
	jobs     []*modelJob
	received atomic.Int64 // by a Stream's consumer
}

func (j *modelJob) Error() string { return "a job's own error" }

func (j *modelJob) Is(target error) bool {
	return j.ending == breaks && target == tunny.ErrWorkerBroken
}

func (j *modelJob) delivered() bool { return j.succeeded.Load() && j.way != byGroup }

func (m *model) drawJob(ctx context.Context, r *rand.Rand, way modelWay) *modelJob {
	j := &modelJob{way: way, ctx: ctx, cancellable: ctx.Done() != nil, offered: m.now(), attentive: r.IntN(2) == 0, candid: r.IntN(2) == 0}
	if !m.brisk || r.IntN(20) == 0 {
		if r.IntN(2) == 0 {
			j.takes = m.ticks(r, 5)
		} else if m.stallTimeout > 0 && r.IntN(6) == 0 {
			j.takes = m.ticks(r, 20)
		}
		if r.IntN(6) == 0 {
			j.ending = ending(1 + r.IntN(4))
		}
		j.usesPool = m.usesItself && r.IntN(6) == 0 && (way != byCall || !m.inline)
	}
	if m.keys != nil {
		j.key = m.keys[r.IntN(len(m.keys))]
		j.lane = tunny.Lane{Key: j.key.name, Priority: r.IntN(m.priorities) - 1, Limit: j.key.limit, Weight: j.key.weight}
	}
	if m.budget > 0 {
		j.cost = r.Int64N(1 + r.Int64N(m.budget+2))
		j.mustNotRun.Store(j.cost > m.budget)
	}
	m.jobs.add(j)
	return j
}

func (m *model) drawBatch(ctx context.Context, r *rand.Rand, way modelWay) *modelBatch {
	b := new(modelBatch)
	for i := range r.IntN(12) {
		j := m.drawJob(ctx, r, way)
		j.batch, j.index, j.startedBy = b, i, b
		b.jobs = append(b.jobs, j)
	}
	return b
}

// A task is opaque, so it tells which job it is when called with this key.
type whichJobKey struct{}

func (m *model) asTask(j *modelJob) func(context.Context) error {
	return func(ctx context.Context) error {
		if ctx.Value(whichJobKey{}) != nil {
			return j
		}
		return errOf(m.runJob(ctx, j))
	}
}

func modelJobOf(in any) *modelJob {
	if task, ok := in.(func(context.Context) error); ok {
		in = task(context.WithValue(background, whichJobKey{}, true))
	}
	return in.(*modelJob)
}

func (m *model) runJob(ctx context.Context, in any) (any, error) {
	j := in.(*modelJob)
	if j.key != nil {
		defer m.enterKey(j.key)()
	}
	if m.budget > 0 {
		m.expect(m.spent.Add(j.cost) <= m.budget, "the running jobs cost more than the budget")
		defer m.spent.Add(-j.cost)
	}
	defer func() { j.ran = true }()
	defer m.enterJob(j)()
	m.expect(m.isClassic() || ctx.Value(modelCallerKey{}) == j.ctx.Value(modelCallerKey{}), "a job has another caller's values")

	if j.usesPool {
		m.client.useFromJob(ctx, j)
	}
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
	if j.hangUp != nil {
		j.hangUp()
	}
	switch j.ending {
	case panics:
		panic(j)
	case exits:
		runtime.Goexit()
	}
	failed := j.ending != succeeds || j.candid && j.cutShort.Load()
	j.returnedWell.Store(!failed || m.isClassic())
	if failed {
		return nil, j
	}
	return j, nil
}

// enterJob counts j as running, and checks that it may.
func (m *model) enterJob(j *modelJob) (leave func()) {
	j.runs.Add(1)
	j.inProgress.Store(true)
	j.started.Store(m.now())
	if j.way == byStream && m.readAhead > 0 {
		ahead := j.index - int(j.batch.received.Load())
		m.expect(ahead <= m.readAhead, "a Stream runs %d items ahead", ahead)
	}
	var inSlot int64
	if m.stallTimeout == 0 || m.virtual && j.takes < m.stallTimeout && !j.usesPool {
		inSlot = 1
	}
	limit := m.limit.Load()
	running, inSlots := m.running.Add(1), m.runningInSlots.Add(inSlot)
	limit = max(limit, m.limit.Load())
	m.expect(inSlots <= limit && running <= limit+maxModelSize, "more jobs run than the size allows")
	return func() {
		j.ended.Store(m.now())
		m.runningInSlots.Add(-inSlot)
		m.running.Add(-1)
		j.inProgress.Store(false)
	}
}

// maySpoilWorker reports whether j gave the pool a reason to replace its worker.
func (m *model) maySpoilWorker(j *modelJob) bool {
	if j.runs.Load() == 0 || j.returnedWell.Load() {
		return false
	}
	return j.ending >= breaks || m.kind == ofTypedWorkers && !m.reuses
}

// checkResult holds what j's caller was told against what j did.
func (m *model) checkResult(j *modelJob, out any, err error) {
	m.expect(err != nil || j.ran, "a result came before its job ended")
	j.answered.CompareAndSwap(nil, m.now())
	panicked, _ := err.(*tunny.PanicError) //nolint:errorlint // only the outermost
	failed, _ := errors.AsType[*modelJob](err)
	switch {
	case err == nil:
		m.expect(out == j || m.kind == ofTasks, "a result reached the wrong caller")
		m.expect(j.returnedWell.Load() && !j.cutShort.Load(), "a job that failed or was cut short passed for a success")
		j.succeeded.Store(true)
	case panicked != nil && panicked.Value != errHook: //nolint:errorlint // a panic's value
		m.expect(panicked.Value == j, "a panic reached the wrong caller: %v\n%s", panicked, panicked.Stack)
	case errors.Is(err, tunny.ErrWorkerClosed):
		m.expect(j.ending == exits || m.flaky, err)
	case failed != nil:
		m.expect(failed == j, "an error reached the wrong caller")
	case errors.Is(err, tunny.ErrTooLarge):
		m.expect(j.cost > m.budget, "a job that fits the budget was refused")
	case errors.Is(err, tunny.ErrJobTimedOut):
		m.expect(m.timed || m.isClassic() && j.cancellable, err)
	default:
		m.checkPoolError(j.ctx, err)
		if errors.Is(err, tunny.ErrOverloaded) || errors.Is(err, tunny.ErrPoolNotRunning) && !m.halting.Load() {
			j.mustNotRun.Store(true)
		}
	}
}

func (m *model) checkPoolError(ctx context.Context, err error) {
	if errors.Is(err, tunny.ErrPoolNotRunning) {
		m.refusing.CompareAndSwap(nil, m.now())
	}
	bareErrors := []error{ctx.Err(), tunny.ErrPoolNotRunning, tunny.ErrOverloaded}
	ofHook := m.flaky && (errors.Is(err, errHook) || errors.Is(err, tunny.ErrWorkerClosed))
	ofRetire := m.retiredEarly.Load() && strings.Contains(err.Error(), "Retire")
	ofStall := m.stallTimeout > 0 && errors.Is(err, tunny.ErrStalled)
	m.expect(slices.Contains(bareErrors, err) || ofHook || ofRetire || ofStall, "unexpected: %v", err)
}

// checkAccepted records the answer to an offer of j, made with ctx.
func (m *model) checkAccepted(ctx context.Context, j *modelJob, err error) bool {
	if err != nil {
		j.mustNotRun.Store(true)
		// What a job hands on answers to its caller's context and to Shutdown, either of
		// which may end it after the job's own context has ended for another reason.
		fromEndedJob := ctx != j.ctx && ctx.Err() != nil
		governing := err == j.ctx.Err() || err == context.Canceled && m.halting.Load() //nolint:errorlint // they come unwrapped
		tooLarge := j.cost > m.budget && errors.Is(err, tunny.ErrTooLarge)
		if !tooLarge && (!fromEndedJob || !governing) {
			m.checkPoolError(ctx, err)
		}
		return false
	}
	j.accepted.Store(m.now())
	return true
}

func (m *model) checkJobAtEnd(j *modelJob) {
	runs := j.runs.Load()
	m.expect(runs <= 1, "a job ran twice")
	m.expect(runs == 0 || !j.mustNotRun.Load(), "a refused job of %s ran", j.way)
	refusing := m.refusing.Load()
	m.expect(runs == 0 || refusing == nil || j.offered.count < refusing.count, "a closed pool accepted a job of %s", j.way)
	m.expect(runs == 0 || m.keys == nil || j.laneCalls.Load() == 1, "a job of %s ran in no lane", j.way)
	m.expect(runs == 0 || m.budget == 0 || j.costCalls.Load() == 1 && j.cost <= m.budget, "a job of %s ran outside the budget", j.way)
	m.expect(j.ending != panics || j.panicsReported.Load() == runs, "each panic is reported once")

	if m.discarding && m.kind != ofTasks {
		var want int64
		if j.returnedWell.Load() && !j.delivered() {
			want = 1
		}
		m.expect(j.discards.Load() == want, "a result of %s was discarded %d times, not %d", j.way, j.discards.Load(), want)
	}

	switch reports := j.failuresReported.Load(); {
	case j.way != byGo || j.accepted.Load() == nil:
		m.expect(reports == 0, "a failure of %s was reported as well as returned", j.way)
	case !j.returnedWell.Load() || j.cutShort.Load():
		m.expect(reports == 1, "a Go job that failed or was dropped was reported %d times", reports)
	default:
		m.expect(reports == 0 || reports == 1 && (m.timed || m.halting.Load()), "a Go job that succeeded was reported")
	}
	m.checkStallReports(j)
}

func (m *model) checkStallReports(j *modelJob) {
	stalls, ended, answered := j.stallsReported.Load(), j.ended.Load(), j.answered.Load()
	switch {
	case m.stallTimeout == 0 || ended == nil || m.virtual && ended.time.Sub(j.started.Load().time) < m.stallTimeout:
		m.expect(stalls == 0, "a job that did not stall was reported")
	case m.virtual && answered != nil && ended.time.Sub(answered.time) > m.stallTimeout:
		m.expect(stalls == 1, "a job that stalled was reported %d times", stalls)
	default:
		m.expect(stalls <= 1, "a stall was reported twice")
	}
}
