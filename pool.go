package tunny

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/roster"
)

// Invariants. They hold whenever mu is free, and the model test checks them.
//
//  1. The workers that may take a job, and so the jobs that run, number at most
//     the size, or else alertShrinking is raised.
//  2. alertWaiting is raised exactly when the backlog has a job that may start.
//     No offer is made under an alert but for an instant, so no call barges.
//  3. While a job may start, a scout is on its way to it, or no worker is free.
//     The scout wakes the next, so workers wake only as fast as they are needed.
//  4. A worker that is offered is listed, is serving, is not summoned, and holds
//     no ticket.
//  5. A worker that is dismissed is summoned.
//  6. A worker is abandoned exactly when it has an abandonment. It starts nothing
//     more until that is settled, so a cancel never hits the next job.
//  7. workers holds every member of the roster that is not written off, each at
//     its Slot.

// PoolOf runs jobs from In to Out on a limited number of workers. Blocking
// calls, queued jobs and batches share those workers and that limit. Make one
// with [NewOf] or [NewFuncOf], and Close it to release the workers. The zero
// value is not usable.
//
// Its methods may be called from any goroutine. They panic on a nil context.
type PoolOf[In, Out any] struct {
	// These do not change, and every call reads them.
	recipe    recipe[In, Out]
	cfg       config
	laneOf    func(context.Context, In) Lane // nil without WithLanes
	discardTo func(Out)                      // nil without WithDiscard
	timesJobs bool                           // some option needs to know when a job starts
	epoch     time.Time
	contexts  *jobctx.Set
	timeouts  *jobctx.Timeouts           // nil without WithJobTimeout
	reqChan   chan *workRequest[In, Out] // offers of idle workers, some of them claimed since
	hints     hints[In, Out]
	*caches
	calls   *gauge        // blocking calls in the pool, under WithMaxWaiting
	idle    *gauge        // offers, under WithIdleTimeout
	closing chan struct{} // closed when Close begins
	stopped chan struct{} // closed when it is complete
	halted  atomic.Bool   // Shutdown ran out of time

	_      [64]byte
	alerts atomic.Uint32 // written under mu
	_      [64]byte

	// mu guards the rest, but for the last three, and each worker's assignment.
	// No user code runs under it. A section that may break an invariant ends with unlock.
	mu     sync.Mutex
	closed bool
	waking[In, Out]
	roster  roster.Roster
	backlog backlog.Backlog[job[In, Out], caller[In, Out]]
	workers []*workerWrapper[In, Out] // from before the constructor until after Close
	watches watches[In, Out]
	maps    mapHistory
	staffing
	shutdown
	abandoned int
	charges   list.List[*charge[In, Out]]
	sprints   sprints[In, Out]

	counts tally // of jobs that their workers did not settle
	census census
	hooks  hooks
}

// recipe says how a pool gets its workers: from ctor, or by sharing one.
type recipe[In, Out any] struct {
	ctor    func(context.Context) (WorkerOf[In, Out], error)
	shared  closureWorker[In, Out]
	classic bool                // jobs ignore their context, and ctor runs on the goroutine that asks
	turn    *semaphore.Weighted // if calls of ctor must not overlap; unlike a mutex, lets time pass in a synctest bubble
}

// caches are apart from their pool, since the runtime keeps each sync.Pool alive for a while.
type caches struct {
	requests sync.Pool
	waiters  sync.Pool
	lanes    sync.Pool
	mappings sync.Pool
	windows  sync.Pool
}

// An alert sends callers and workers to the pool's lock.
const (
	alertWaiting   = 1 << iota // a job in the backlog may start
	alertShrinking             // more workers serve than the size allows
	alertClosing
)

// reqChan's buffer is the pool's size, within these bounds. The upper one keeps
// a large, quiet pool on a few workers whose stacks are in the CPU's cache.
const (
	minOffers = 8
	maxOffers = 64
)

func newPool[In, Out any](n int, r recipe[In, Out], opts []Option) *PoolOf[In, Out] {
	epoch := time.Now()
	now := func() time.Duration { return time.Since(epoch) }
	p := &PoolOf[In, Out]{
		recipe:   r,
		epoch:    epoch,
		contexts: jobctx.NewSet(),
		reqChan:  make(chan *workRequest[In, Out], min(max(n, minOffers), maxOffers)),
		caches:   new(caches),
		closing:  make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	p.hints.perCPU = &p.requests
	c := &p.cfg
	c.apply(opts)
	p.laneOf = typedOption[func(context.Context, In) Lane]("WithLanes", c.laneOf)
	p.discardTo = typedOption[func(Out)]("WithDiscard", c.discardTo)
	p.timesJobs = c.observed() || c.jobTimeout > 0
	p.hooks.init(c.errorHandler)
	if c.jobTimeout > 0 {
		p.timeouts = &jobctx.Timeouts{Epoch: epoch, Cause: ErrJobTimedOut}
	}
	if c.maxWaiting != unlimited {
		p.calls = new(gauge)
	}
	p.backlog.Init(backlog.Config{
		QueueSize: c.queueSize, MaxWaiting: c.maxWaiting, Lanes: p.laneOf != nil, Strict: c.strictOrder, Shedding: c.shedding, Now: now,
	})

	staff := roster.Config{OnDemand: r.shared != nil, Keep: maxOffers, Now: now}
	if c.idleTimeout > 0 {
		p.idle = new(gauge)
		staff.OnDemand, staff.Floor, staff.Keep = true, c.keep, c.keep
	}
	p.roster.Init(n, staff)
	mustBeSize(n, p.roster.Floor(n))
	return p
}

// Moments are durations since the pool's epoch, so that they fit in one word.
const never = backlog.Never

func (p *PoolOf[In, Out]) now() time.Duration { return time.Since(p.epoch) }

// later returns the moment d after now, or never if that overflows.
func later(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// unlock restores the invariants and releases mu. Whatever the section changed,
// it need not work out whom that concerns.
func (p *PoolOf[In, Out]) unlock() {
	if !p.roster.Steady() {
		p.staffLocked()
	}
	if p.closed {
		p.windDownLocked()
	}
	if p.backlog.MayRelease() {
		p.wakeReleasedLocked()
	}
	if p.updateAlertsLocked()&alertWaiting != 0 && p.scout == nil {
		p.sendScoutLocked()
	}
	p.mu.Unlock()
}

func (p *PoolOf[In, Out]) wakeReleasedLocked() {
	for n := p.backlog.Released(); n != nil; n = p.backlog.Released() {
		if !n.IsProducer() {
			n.Caller.refusal = failure{Rejected, ErrOverloaded}
		}
		n.Caller.wake()
	}
}

func (p *PoolOf[In, Out]) updateAlertsLocked() (alerts uint32) {
	if p.backlog.Runnable() {
		alerts = alertWaiting
	}
	if p.roster.Surplus() > 0 {
		alerts |= alertShrinking
	}
	if p.closed {
		alerts |= alertClosing
	}
	if alerts != p.alerts.Load() { // every call reads it
		p.alerts.Store(alerts)
		p.noOffers = false
	}
	return alerts
}
