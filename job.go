package tunny

import (
	"context"
	"math"
	"time"
)

// Moments are durations since the pool's epoch, so that they fit in one word.
const (
	never      time.Duration = math.MaxInt64
	notStarted time.Duration = -1
)

func (p *PoolOf[In, Out]) now() time.Duration { return time.Since(p.epoch) }

// later returns the moment d after now, or never if that overflows.
func later(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// jobKind says which entry point a job came through.
type jobKind uint8

const (
	blockingCall jobKind = iota
	inlineCall
	submitJob
	goJob
	groupJob
	mapJob
	streamJob
)

func (k jobKind) blocks() bool { return k == blockingCall || k == inlineCall }

// job is one input on its way through the pool.
type job[In, Out any] struct {
	ctx      context.Context
	in       In
	to       recipient[Out]  // nil if the result is discarded, or its worker stores it
	batch    *batch          // of a Group, Map or Stream
	watch    *watch[In, Out] // if a context given to Submit can cancel it
	arrived  time.Duration   // only if observed
	deadline time.Duration   // of ProcessTimed, or never
	kind     jobKind
	plain    bool // only Shutdown can end ctx, so it need not be asked anything
	waited   bool // in line, so its deadline may have passed
	exempt   bool // from WithMaxWaiting and WithJobTimeout
	step     step // anything but runJob means that this is no job, only a word to a parked worker
}

func (j *job[In, Out]) err() error {
	if j.plain {
		return nil
	}
	return j.ctx.Err()
}

func (j *job[In, Out]) discardsResult() bool { return j.kind == goJob || j.kind == groupJob }

// failure is how a job ended, if not well. The zero value is success.
type failure struct {
	outcome Outcome
	err     error
}

// crash returns the failure of a job that panicked with value or, if that is
// nil, called runtime.Goexit.
func crash(value any) failure {
	if value == nil {
		return failure{Failed, ErrWorkerClosed}
	}
	return failure{Panicked, newPanicError(value)}
}

// ofOwnMaking tells a job's own failure from one that befell it with others.
func (f failure) ofOwnMaking() bool {
	return f.outcome == Failed || f.outcome == Panicked || f.err == ErrJobTimedOut //nolint:errorlint // the pool's own, unwrapped
}

type result[Out any] struct {
	out Out
	failure
}

// recipient takes the result of a job.
type recipient[Out any] interface {
	deliver(out Out, err error)
}

type reply[Out any] struct {
	out Out
	err error
}

// replyChan is the recipient of a blocking call.
type replyChan[Out any] chan reply[Out]

func (c replyChan[Out]) deliver(out Out, err error) { c <- reply[Out]{out, err} }

// stamp notes when a job arrived, if anyone will ask.
func (p *PoolOf[In, Out]) stamp(j *job[In, Out]) {
	if p.cfg.observed() {
		j.arrived = p.now()
	}
}

// refuse accounts for a job that the pool did not accept, and returns its error.
func (p *PoolOf[In, Out]) refuse(j *job[In, Out], f failure) error {
	p.mu.Lock()
	p.outcomes[f.outcome]++
	p.mu.Unlock()
	p.observeUnstarted(j.ctx, f, j.arrived)
	return f.err
}

// countLocked is the first half of settling accepted jobs, and deliver is the
// second. So whoever gets a result finds the accounts up to date.
func (p *PoolOf[In, Out]) countLocked(kind jobKind, outcome Outcome, n int) {
	if kind.blocks() {
		p.calls -= int64(n)
	} else {
		p.asyncJobs -= int64(n)
	}
	p.outcomes[outcome] += uint64(n)
}

// hasHooksFor reports whether deliver has more to do than hand over the result.
func (p *PoolOf[In, Out]) hasHooksFor(j *job[In, Out], f failure) bool {
	return p.cfg.observed() || f.err != nil && (j.batch != nil || j.isReported(f))
}

func (j *job[In, Out]) isReported(f failure) bool {
	return f.outcome == Panicked || f.err != nil && j.kind == goJob
}

// deliver tells the hooks how a job ended, and then its recipient. It returns
// the report to a slow error handler, which the caller must see out.
func (p *PoolOf[In, Out]) deliver(j *job[In, Out], r *result[Out], started, ended time.Duration) (pending report) {
	err := r.err
	if err != nil {
		err = j.fail(r.failure)
	}
	if j.isReported(r.failure) {
		reported := r.err
		if j.kind == goJob {
			reported = err
		}
		pending = p.cfg.startReport(reported)
	}
	if j.to != nil {
		defer j.to.deliver(r.out, err) // even if an observer calls runtime.Goexit
	}
	if started == notStarted {
		started = ended
	}
	p.observe(j.ctx, JobInfo{Outcome: r.outcome, Wait: started - j.arrived, Run: ended - started, Err: r.err})
	return pending
}

// fail aborts the job's batch, if its failure does that, and returns the error
// for the job's recipient.
func (j *job[In, Out]) fail(f failure) error {
	err := f.err
	if j.kind == goJob || j.batch != nil && f.ofOwnMaking() {
		err = &JobError{Input: j.in, Err: f.err}
	}
	if j.batch != nil && (j.kind != streamJob || !f.ofOwnMaking()) {
		j.batch.abort(err)
	}
	return err
}
