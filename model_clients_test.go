package tunny_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

const maxModelSize = 6

func (m *model) drawJob(r *rand.Rand) *modelJob {
	j := &modelJob{attentive: r.IntN(2) == 0}
	if r.IntN(2) == 0 {
		j.takes = m.ticks(r, 5)
	}
	if r.IntN(6) == 0 {
		j.ending = ending(1 + r.IntN(4))
	}
	m.jobs.add(j)
	return j
}

func (m *model) drawJobs(r *rand.Rand) (jobs []any) {
	for range r.IntN(12) {
		jobs = append(jobs, m.drawJob(r))
	}
	return jobs
}

func (m *model) drawContext(r *rand.Rand) (context.Context, func()) {
	switch r.IntN(4) {
	case 0:
		return context.WithTimeout(background, m.ticks(r, 8))
	case 1:
		ctx, cancel := context.WithCancel(background)
		timer := time.AfterFunc(m.ticks(r, 8), cancel)
		return ctx, func() {
			timer.Stop()
			cancel()
		}
	}
	return background, func() {}
}

// operate does one thing that a client might, and checks what comes of it.
func (m *model) operate(r *rand.Rand) {
	ctx, cancel := m.drawContext(r)
	defer cancel()
	switch r.IntN(12) {
	case 0, 1, 2:
		m.call(ctx, r)
	case 3, 4:
		m.submit(ctx, r)
	case 5:
		for _, in := range m.drawJobs(r) {
			err := m.pool.Go(ctx, in)
			in.(*modelJob).accepted.Store(err == nil)
			m.checkAccepted(ctx, in.(*modelJob), err)
		}
	case 6:
		m.group(ctx, r)
	case 7:
		m.mapAll(ctx, r)
	case 8:
		m.stream(ctx, r)
	case 9:
		m.resize(r.IntN(maxModelSize + 1))
	case 10:
		time.Sleep(m.ticks(r, 10))
	default:
		if r.IntN(30) == 0 {
			m.pool.Close()
		}
	}
}

func (m *model) resize(n int) {
	if !m.resizing.TryLock() {
		return
	}
	defer m.resizing.Unlock()
	m.limit.Store(max(m.limit.Load(), int64(n)))
	m.pool.SetSize(n)
	// A pool that is closing ignores SetSize, and only a refusal shows that it is.
	open := true
	for _, err := range m.pool.Stream(background, slices.Values([]any{})) {
		open = err == nil
	}
	if open {
		assert.LessOrEqual(m.t, m.live.Load(), int64(n), "SetSize returned before the removed workers were closed")
		m.limit.Store(int64(n))
	}
}

func (m *model) call(ctx context.Context, r *rand.Rand) {
	j, limit, timed := m.drawJob(r), m.ticks(r, 8), m.classic != nil && r.IntN(2) == 0
	j.mustNotRun.Store(timed && limit == 0 || !timed && ctx.Err() != nil)
	done := make(chan struct{})
	go func() { // which an inline job may end
		defer close(done)
		if timed {
			out, err := m.classic.ProcessTimed(j, limit)
			m.checkResult(ctx, j, out, err)
		} else {
			out, err := m.pool.Process(ctx, j)
			m.checkResult(ctx, j, out, err)
		}
	}()
	<-done
}

func (m *model) submit(ctx context.Context, r *rand.Rand) {
	submit := m.pool.Submit
	if r.IntN(2) == 0 {
		submit = m.pool.TrySubmit
	}
	futures := map[*modelJob]*tunny.Future[any]{}
	for _, in := range m.drawJobs(r) {
		f, err := submit(ctx, in)
		if m.checkAccepted(ctx, in.(*modelJob), err) {
			futures[in.(*modelJob)] = f
			m.futures.add(f)
		}
	}
	for j, f := range futures {
		out, err := f.Wait(background)
		m.checkResult(ctx, j, out, err)
	}
}

func (m *model) group(ctx context.Context, r *rand.Rand) {
	g, jobs, refused := m.pool.Group(ctx), m.drawJobs(r), false
	for _, in := range jobs {
		if g.Go(in) != nil {
			in.(*modelJob).mustNotRun.Store(true)
			refused = true
		}
	}
	err := g.Wait()
	assert.False(m.t, refused && err == nil, "Wait hides a refusal")
	m.checkBatch(ctx, jobs, jobs, err)
}

func (m *model) mapAll(ctx context.Context, r *rand.Rand) {
	jobs := m.drawJobs(r)
	outs, err := m.pool.Map(ctx, jobs)
	m.checkBatch(ctx, jobs, outs, err)
}

func (m *model) checkBatch(ctx context.Context, jobs, outs []any, err error) {
	for i, in := range jobs {
		j := in.(*modelJob)
		assert.False(m.t, j.inProgress.Load(), "a batch returned before its job ended")
		j.mustNotRun.CompareAndSwap(false, j.runs.Load() == 0)
		if err == nil {
			m.checkResult(ctx, j, outs[i], nil)
		}
	}
	if failed, ok := err.(*tunny.JobError); ok { //nolint:errorlint // only the outermost
		assert.True(m.t, slices.Contains(jobs, failed.Input))
		m.checkResult(ctx, failed.Input.(*modelJob), nil, failed.Err)
	} else if err != nil {
		m.checkPoolError(ctx, err)
	}
}

func (m *model) stream(ctx context.Context, r *rand.Rand) {
	jobs := m.drawJobs(r)
	for _, in := range jobs {
		in.(*modelJob).streamed = true
	}
	yielded, breakAt, last := 0, r.IntN(24), error(nil)
	for out, err := range m.pool.Stream(ctx, slices.Values(jobs)) {
		assert.NoError(m.t, last, "a stream goes on after a bare error")
		if _, ofItem := err.(*tunny.JobError); err != nil && !ofItem { //nolint:errorlint // only the outermost
			m.checkPoolError(ctx, err)
			last = err
			continue
		}
		m.checkResult(ctx, jobs[yielded].(*modelJob), out, bare(err))
		if yielded++; yielded == breakAt {
			last = context.Canceled
			break
		}
	}
	if yielded < len(jobs) {
		m.streamed.Store(true)
		assert.Error(m.t, last, "a stream ended early in silence")
	}
}

func (m *model) checkAccepted(ctx context.Context, j *modelJob, err error) bool {
	if err != nil {
		j.mustNotRun.Store(true)
		m.checkPoolError(ctx, err)
	}
	return err == nil
}

// checkResult holds a job's result or error against what the job did.
func (m *model) checkResult(ctx context.Context, j *modelJob, out any, err error) {
	panicked, _ := err.(*tunny.PanicError) //nolint:errorlint // only the outermost
	switch {
	case err == nil:
		assert.Same(m.t, j, out, "a result reached the wrong caller")
		assert.EqualValues(m.t, 1, j.runs.Load())
		assert.False(m.t, j.cutShort.Load(), "a job cut short passed for a success")
		assert.True(m.t, j.ending == succeeds || m.classic != nil && j.ending < panics)
		j.answered.Store(true)
	case panicked != nil && panicked.Value != errHook: //nolint:errorlint // a panic's value
		assert.Same(m.t, j, panicked.Value)
	case errors.Is(err, tunny.ErrWorkerClosed):
		assert.True(m.t, j.ending == exits || m.flaky)
	case errors.As(err, new(*modelJob)):
		assert.Same(m.t, j, err, "an error reached the wrong caller")
	case errors.Is(err, tunny.ErrJobTimedOut):
		assert.True(m.t, m.timed || m.classic != nil)
	default:
		m.checkPoolError(ctx, err)
		if errors.Is(err, tunny.ErrOverloaded) || errors.Is(err, tunny.ErrPoolNotRunning) && !m.halting.Load() {
			j.mustNotRun.Store(true)
		}
	}
}

func (m *model) checkPoolError(ctx context.Context, err error) {
	if m.flaky && (errors.Is(err, errHook) || errors.Is(err, tunny.ErrWorkerClosed)) {
		return
	}
	assert.True(m.t, slices.Contains([]error{ctx.Err(), tunny.ErrPoolNotRunning, tunny.ErrOverloaded}, err), "unexpected: %v", err)
}
