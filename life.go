package tunny

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// A slot whose constructor fails waits this long, doubling, between attempts.
const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = 2 * time.Second
)

// phase is where a worker is in its life.
type phase uint8

const (
	building  phase = iota // not yet known to work
	warming                // in its first Ready, in a slot with no failure behind it
	readying               // past a job, and in Ready or otherwise held up
	returning              // past a job, and about to ask for another
	serving                // idle, or with a job
	woken                  // on its way to dispatch, from idle or from its constructor
	leaving                // will take no further job
	phases
)

type readier interface{ Ready(context.Context) error }

// life is what a wrapper keeps about its worker from birth to retirement.
type life struct {
	ctx      context.Context // for the constructor and Ready
	cancel   context.CancelFunc
	*attempt // nil once the worker has been ready

	report   report // of its last job; waiting for it keeps failures from piling up
	jobsRun  uint64
	maxJobs  uint64 // zero for no limit
	ageTimer *time.Timer
	aged     atomic.Bool
	broken   bool
	hasReady bool
	streaks  bool // see allowsStreaks
}

// attempt is one try at filling a slot: a constructor and a first Ready.
type attempt struct {
	backoff time.Duration // to wait before it; zero unless the last one failed
	maxAge  time.Duration
	founded chan<- error // if not nil, New or NewOf waits here for the constructor
	failure error
}

func (l *life) failed() bool { return l.attempt != nil && l.failure != nil }

func (p *PoolOf[In, Out]) setPhaseLocked(w *workerWrapper[In, Out], to phase) {
	if w.phase != to {
		p.census[w.phase]--
		p.census[to]++
		w.phase = to
	}
}

// run is the worker's goroutine.
func (w *workerWrapper[In, Out]) run() {
	defer w.retire()
	if w.worker == nil && w.failure == nil && w.waitToBuild() {
		w.build()
	}
	if w.worker != nil && w.getReady() != leave {
		w.attempt = nil
		w.serve()
	}
}

// waitToBuild sits out the backoff, and reports whether a worker is still wanted.
func (w *workerWrapper[In, Out]) waitToBuild() bool {
	p := w.pool
	if w.backoff > 0 {
		closedWithin(w.ctx.Done(), w.backoff)
	}
	p.mu.Lock()
	defer p.unlock()
	if w.backoff > 0 && p.stayingLocked() > p.floorLocked() && !p.hasWorkLocked() {
		p.setPhaseLocked(w, leaving)
	}
	return w.phase != leaving
}

// build runs the constructor, and sets either w.worker or w.failure.
func (w *workerWrapper[In, Out]) build() {
	p := w.pool
	guard(func() error {
		worker, err := p.recipe.ctor(w.ctx)
		if err == nil {
			p.mu.Lock()
			w.adoptLocked(worker)
			p.unlock()
		}
		return err
	}, func(err error) {
		w.failure = err
		if isPanic(err) || w.founded == nil {
			w.reportUnlessDismissed("worker constructor", err)
		}
	})
	if w.failure == nil && w.founded != nil {
		w.founded <- nil
		w.founded = nil
	}
}

func (w *workerWrapper[In, Out]) adoptLocked(worker WorkerOf[In, Out]) {
	w.worker = worker
	w.pool.built++
	_, w.hasReady = worker.(readier)
	w.streaks = w.allowsStreaks()
	switch {
	case w.phase == leaving:
	case !w.hasReady:
		w.pool.setPhaseLocked(w, woken) // nothing stands between it and dispatch
	case w.backoff == 0:
		w.pool.setPhaseLocked(w, warming)
	}
	if w.maxAge > 0 {
		w.ageTimer = time.AfterFunc(w.maxAge, w.age)
	}
}

// getReady runs Ready, if there is one, unless the worker is to be replaced.
func (w *workerWrapper[In, Out]) getReady() step {
	if w.jobsRun > 0 && !w.fit() {
		return leave
	}
	if p := w.pool; w.batch != nil && w.hasReady { // which should not wait for Ready
		p.mu.Lock()
		p.checkInLocked(w)
		p.unlock()
	}
	w.report.wait()
	w.report = nil
	if !w.hasReady {
		return askForWork
	}
	guard(func() error { return w.worker.(readier).Ready(w.ctx) }, func(err error) {
		w.broken = true
		if w.attempt != nil {
			w.failure = err
		}
		w.reportUnlessDismissed("worker not ready", err)
	})
	if w.broken {
		return leave
	}
	return askForWork
}

// reportUnlessDismissed reports an error from a hook that was given w.ctx,
// unless it only says that the pool ended that context.
func (w *workerWrapper[In, Out]) reportUnlessDismissed(hook string, err error) {
	if isPanic(err) || w.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		w.pool.cfg.reportFrom(hook, err)
	}
}

// retire closes the worker, if one was built, and then frees its slot. Every
// wrapper ends here, even through runtime.Goexit.
func (w *workerWrapper[In, Out]) retire() {
	p := w.pool
	if w.attempt != nil && w.founded != nil {
		w.founded <- w.failure
		<-p.closing // leaving sooner would start a second attempt
	}

	p.mu.Lock()
	p.checkInLocked(w)
	wanted := w.phase != leaving && p.surplusLocked() <= 0
	p.setPhaseLocked(w, leaving)
	switch {
	case !wanted:
	case !w.failed():
		p.replaced++
	case p.stayingLocked() == p.census[building]: // no worker lives
		p.answerAllLocked(&p.line, failure{Failed, w.failure})
		if p.closed {
			p.dropBacklogLocked(failure{Failed, w.failure})
		}
	}
	p.unlock()

	w.report.wait()
	w.cancel()
	if w.alarm != nil {
		w.alarm.Stop()
	}
	if w.ageTimer != nil {
		w.ageTimer.Stop()
	}
	defer p.vacate(w)
	guard(w.closeWorker, func(err error) { p.cfg.reportFrom("closing a worker", err) })
}

func (w *workerWrapper[In, Out]) closeWorker() error {
	switch worker := w.worker.(type) {
	case io.Closer:
		return worker.Close()
	case interface{ Close() }:
		worker.Close()
	}
	return nil
}
