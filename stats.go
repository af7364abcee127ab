package tunny

import (
	"context"
	"math"
	"strconv"
	"time"
)

// Outcome says how a call or job ended. Each ends in exactly one.
type Outcome uint8

// The outcomes, each with a counter in [Stats].
const (
	Succeeded Outcome = iota // it returned no error
	Failed                   // it returned an error or called runtime.Goexit, or no worker could be built
	Panicked                 // it panicked
	Cancelled                // its context or its batch ended, it timed out, or the pool gave it up while closing
	Rejected                 // it was refused, with ErrOverloaded or ErrPoolNotRunning
)

var outcomeNames = [...]string{"succeeded", "failed", "panicked", "cancelled", "rejected"}

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if int(o) < len(outcomeNames) {
		return outcomeNames[o]
	}
	return "Outcome(" + strconv.Itoa(int(o)) + ")"
}

// JobInfo tells an observer how a call or job went. See [WithObserver].
type JobInfo struct {
	Outcome Outcome
	Wait    time.Duration // from its arrival until it started, or ended without starting
	Run     time.Duration // from its start until it returned or was abandoned; 0 if it never started
	Err     error         // nil if it succeeded
}

// Stats is a snapshot of a pool. The counters run from the pool's creation.
type Stats struct {
	Size    int // the limit on workers
	Workers int // built and not yet closed; one in Ready or Close is neither busy nor idle
	Busy    int // workers that have a job, even an abandoned one
	Idle    int // workers ready for a job, or only telling an observer of the last
	Waiting int // blocking calls that have no worker yet
	Queued  int // other accepted jobs that have none, Map's items included

	Succeeded, Failed, Panicked, Cancelled, Rejected uint64 // calls and jobs, by [Outcome]

	Replaced uint64 // workers retired for being broken or worn out
}

// Stats returns a snapshot, in which every result already delivered is counted.
// It never waits for a job.
func (p *PoolOf[In, Out]) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle, unstarted := p.idleLocked(), p.unstartedItemsLocked(math.MaxInt)
	implied := 0 // a function needs no building, so it is ready before it has a goroutine
	if p.recipe.shared != nil && p.cfg.idleTimeout == 0 {
		implied = max(0, p.size-len(p.workers))
	}
	return Stats{
		Size:      p.size,
		Workers:   p.built + implied,
		Busy:      p.census[serving] - idle,
		Idle:      idle + p.census[woken] + p.census[returning] + implied,
		Waiting:   p.line.Len(),
		Queued:    p.queue.jobs.Len() + unstarted,
		Succeeded: p.outcomes[Succeeded] + uint64(p.mapItems-unstarted),
		Failed:    p.outcomes[Failed],
		Panicked:  p.outcomes[Panicked],
		Cancelled: p.outcomes[Cancelled],
		Rejected:  p.outcomes[Rejected],
		Replaced:  p.replaced,
	}
}

// QueueLength returns the number of calls and jobs that are waiting or running.
// A job that runs on after its caller has given up is not counted. It never
// waits for a job.
func (p *PoolOf[In, Out]) QueueLength() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.callsLocked() + p.asyncJobs - int64(p.mapItems-p.unstartedItemsLocked(math.MaxInt))
}

func (p *PoolOf[In, Out]) observeUnstarted(ctx context.Context, f failure, arrived time.Duration) {
	if p.cfg.observed() {
		p.observe(ctx, JobInfo{Outcome: f.outcome, Wait: p.now() - arrived, Err: f.err})
	}
}

func (p *PoolOf[In, Out]) observe(ctx context.Context, info JobInfo) {
	for _, observer := range p.cfg.observers {
		guard(func() error {
			observer(ctx, info)
			return nil
		}, func(err error) { p.cfg.reportFrom("observer", err) })
	}
}
