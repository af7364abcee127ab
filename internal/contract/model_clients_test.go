package contract_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tunny/tunny"
)

// modelClient is the calls whose types depend on the pool's.
type modelClient interface {
	operate(*rand.Rand)
	useFromJob(context.Context, *modelJob)
	useFromHook(*rand.Rand)
}

type clientOf[In, Out any] struct {
	*model
	typed *tunny.PoolOf[In, Out]
	input func(*modelJob) In
}

type modelFuture struct {
	done    <-chan struct{}
	collect func() // waits for the result and checks it, once
}

type modelCallerKey struct{}

// A yieldingContext lets other goroutines run wherever the pool consults it, which
// widens races that are otherwise a few instructions long.
type yieldingContext struct{ context.Context }

func (c yieldingContext) Done() <-chan struct{} {
	runtime.Gosched()
	return c.Context.Done()
}

func (c yieldingContext) Err() error {
	defer runtime.Gosched()
	return c.Context.Err()
}

func (m *model) drawContext(r *rand.Rand) (context.Context, func()) {
	ctx := background
	if r.IntN(3) == 0 {
		ctx = context.WithValue(ctx, modelCallerKey{}, r.Uint64())
	}
	switch r.IntN(4) {
	case 0:
		return context.WithTimeout(ctx, m.ticks(r, 8))
	case 1:
		ctx, cancel := context.WithCancel(ctx)
		timer := time.AfterFunc(m.ticks(r, 8), cancel)
		return ctx, func() {
			timer.Stop()
			cancel()
		}
	}
	return ctx, func() {}
}

// operate does one thing that a client might, and checks what comes of it.
func (c clientOf[In, Out]) operate(r *rand.Rand) {
	ctx, cancel := c.drawContext(r)
	defer cancel()
	if r.IntN(3) == 0 {
		ctx = yieldingContext{ctx}
	}
	if c.brisk && r.IntN(2) == 0 {
		for range r.IntN(60) {
			c.call(ctx, r)
		}
		return
	}
	switch r.IntN(14) {
	case 0, 1, 2, 3:
		c.call(ctx, r)
	case 4, 5:
		c.submit(ctx, r)
	case 6:
		for range r.IntN(12) {
			c.offer(ctx, c.drawJob(ctx, r, byGo), false)
		}
	case 7:
		c.group(ctx, r)
	case 8:
		c.mapAll(ctx, r)
	case 9:
		c.stream(ctx, r)
	case 10:
		c.resize(c.drawSize(r), c.isOpen)
	case 11:
		time.Sleep(c.ticks(r, 10))
	case 12:
		if c.renews && r.IntN(2) == 0 {
			c.renew(ctx)
		} else if c.renews {
			c.retire(r)
		}
	default:
		if r.IntN(30) == 0 {
			c.pool.Close()
		}
	}
}

func (c clientOf[In, Out]) call(ctx context.Context, r *rand.Rand) {
	var hangUp func()
	if r.IntN(10) == 0 {
		ctx, hangUp = context.WithCancel(ctx)
		defer hangUp()
	}
	j, form, limit := c.drawJob(ctx, r, byCall), r.IntN(3), c.ticks(r, 8)
	call := func() (any, error) { return c.typed.Process(ctx, c.input(j)) }
	switch {
	case c.isClassic() && form == 0:
		j.cancellable = true
		j.mustNotRun.Store(limit == 0 || j.cost > c.budget)
		call = func() (any, error) { return c.classic.ProcessTimed(j, limit) }
	case c.isClassic() && form == 1:
		j.cancellable = false
		call = func() (any, error) { return c.processClassic(j) }
	case ctx.Err() != nil:
		j.mustNotRun.Store(true)
	case hangUp != nil && r.IntN(2) == 0:
		j.hangUp = hangUp // to race with the result
	case hangUp != nil:
		go hangUp() // to race with the start
	}
	callAndCheck := func() {
		out, err := call()
		c.checkResult(j, out, err)
	}
	if !c.inline || j.ending != exits {
		callAndCheck()
		return
	}
	var expendable sync.WaitGroup // the job will end the goroutine that calls it
	expendable.Go(callAndCheck)
	expendable.Wait()
}

// processClassic returns what the classic Process panics with.
func (m *model) processClassic(j *modelJob) (out any, err error) {
	defer func() {
		err, _ = recover().(error)
		if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
			err = panicked
		}
	}()
	return m.classic.Process(j), nil
}

// offer gives j to Go, Submit or TrySubmit, and returns a way to wait for its future, if any.
func (c clientOf[In, Out]) offer(ctx context.Context, j *modelJob, try bool) (collect func()) {
	var f *tunny.Future[Out]
	var err error
	switch {
	case j.way == byGo:
		err = c.typed.Go(ctx, c.input(j))
	case try:
		f, err = c.typed.TrySubmit(ctx, c.input(j))
	default:
		f, err = c.typed.Submit(ctx, c.input(j))
	}
	c.expect(try || !errors.Is(err, tunny.ErrOverloaded), "%s was refused rather than blocked", j.way)
	if !c.checkAccepted(ctx, j, err) || f == nil {
		return func() {}
	}
	collect = sync.OnceFunc(func() {
		out, err := f.Wait(background)
		c.checkResult(j, out, err)
	})
	c.futures.add(modelFuture{f.Done(), collect})
	return collect
}

func (c clientOf[In, Out]) submit(ctx context.Context, r *rand.Rand) {
	var futures []func()
	try := r.IntN(2) == 0
	for range r.IntN(12) {
		futures = append(futures, c.offer(ctx, c.drawJob(ctx, r, bySubmit), try))
	}
	for _, collect := range futures {
		collect()
	}
}

func (c clientOf[In, Out]) group(ctx context.Context, r *rand.Rand) {
	g := c.typed.Group(ctx)
	var jobs log[*modelJob]
	var add func(*modelJob)
	add = func(j *modelJob) {
		j.addToGroup, j.startedBy = add, g
		jobs.add(j)
		if g.Go(c.input(j)) == nil {
			j.accepted.Store(c.now())
		} else {
			j.mustNotRun.Store(true)
		}
	}
	for range r.IntN(12) {
		add(c.drawJob(ctx, r, byGroup))
	}
	err := g.Wait()
	all := jobs.all()
	c.expect(err != nil || !slices.ContainsFunc(all, func(j *modelJob) bool { return j.mustNotRun.Load() }), "Wait hides a refusal")
	c.checkBatch(ctx, all, func(i int) any { return all[i] }, err)

	if r.IntN(8) == 0 {
		late := c.drawJob(ctx, r, byGroup)
		add(late)
		c.expect(late.mustNotRun.Load() && g.Wait() != nil, "a job that came after Wait was not refused aloud")
	}
}

func (c clientOf[In, Out]) mapAll(ctx context.Context, r *rand.Rand) {
	jobs := c.drawBatch(ctx, r, byMap).jobs
	var ins []In
	for _, j := range jobs {
		ins = append(ins, c.input(j))
	}
	outs, err := c.typed.Map(ctx, ins)
	c.checkBatch(ctx, jobs, func(i int) any { return outs[i] }, err)
}

func (m *model) checkBatch(ctx context.Context, jobs []*modelJob, out func(i int) any, err error) {
	failed, ofJob := err.(*tunny.JobError) //nolint:errorlint // only the outermost
	switch {
	case err == nil:
		for i, j := range jobs {
			m.checkResult(j, out(i), nil)
		}
	case ofJob:
		m.expect(slices.Contains(jobs, modelJobOf(failed.Input)), "a batch failed for another's job")
		m.checkResult(modelJobOf(failed.Input), nil, failed.Err)
	default:
		m.checkPoolError(ctx, err)
	}
	m.checkBatchIsOver(jobs)
}

func (m *model) checkBatchIsOver(jobs []*modelJob) {
	for _, j := range jobs {
		m.expect(!j.inProgress.Load(), "%s returned before its job ended", j.way)
		j.mustNotRun.CompareAndSwap(false, j.runs.Load() == 0)
	}
}

// drawStream returns a Stream of jobs, or a Stream2 whose source gives errors in place of some.
func (c clientOf[In, Out]) drawStream(ctx context.Context, r *rand.Rand, jobs []*modelJob) (results iter.Seq2[Out, error], sourceErrs []error) {
	ins, sourceErrs, fallible := make([]In, len(jobs)), make([]error, len(jobs)), r.IntN(2) == 0
	for i, j := range jobs {
		if ins[i] = c.input(j); fallible && r.IntN(5) == 0 {
			sourceErrs[i] = fmt.Errorf("no input %d", i)
			j.mustNotRun.Store(true)
		}
	}
	if !fallible {
		return c.typed.Stream(ctx, slices.Values(ins)), sourceErrs
	}
	return c.typed.Stream2(ctx, func(yield func(In, error) bool) {
		for i := 0; i < len(ins) && yield(ins[i], sourceErrs[i]); i++ {
		}
	}), sourceErrs
}

func (c clientOf[In, Out]) stream(ctx context.Context, r *rand.Rand) {
	b := c.drawBatch(ctx, r, byStream)
	results, sourceErrs := c.drawStream(ctx, r, b.jobs)
	yielded, breakAt, slowAt, pause, last := 0, r.IntN(24), r.IntN(24), c.ticks(r, 10), error(nil)
	for out, err := range results {
		c.expect(last == nil, "a stream goes on after %v", last)
		_, ofItem := err.(*tunny.JobError) //nolint:errorlint // only the outermost
		switch {
		case err != nil && yielded < len(b.jobs) && err == sourceErrs[yielded]: //nolint:errorlint // it comes unchanged
		case err != nil && !ofItem:
			c.checkPoolError(ctx, err)
			last = err
			continue
		default:
			c.checkResult(b.jobs[yielded], out, bare(err))
		}
		if yielded = int(b.received.Add(1)); yielded == slowAt {
			time.Sleep(pause)
		}
		if yielded == breakAt {
			last = context.Canceled
			break
		}
	}
	c.expect(yielded == len(b.jobs) || last != nil, "a stream ended early in silence")
	c.checkBatchIsOver(b.jobs)
}
