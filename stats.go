package tunny

import (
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
	Rejected                 // it was refused, with ErrOverloaded, ErrPoolNotRunning, ErrTooLarge or ErrDeadlock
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
	Run     time.Duration // from its start until it returned or was abandoned, though it may run on; 0 if it never started
	Err     error         // nil if it succeeded
	Lane    Lane          // zero without WithLanes
}

// Stats is a snapshot of a pool. The counters run from the pool's creation.
type Stats struct {
	Size      int // the limit on workers
	Workers   int // built, and neither closed nor written off; one in Ready or Close is neither busy nor idle
	Busy      int // workers that have a job, even an abandoned one, or are telling hooks of it
	Idle      int // workers ready for a job
	Waiting   int // blocking calls that have no worker yet
	Queued    int // other accepted jobs that have none, Map's items included
	Abandoned int // jobs that run on though they are settled, even on workers that were written off

	Succeeded, Failed, Panicked, Cancelled, Rejected uint64 // calls and jobs, by [Outcome]

	Replaced uint64 // workers retired for being broken, worn out, renewed or stalled
}

// Stats returns a snapshot, in which every result already delivered is counted.
// It never waits for a job.
func (p *PoolOf[In, Out]) Stats() Stats {
	s, _ := p.engine.survey()
	return s
}

// QueueLength returns the number of calls and jobs that are waiting or running.
// A job that runs on after its caller has given up is not counted. It never
// waits for a job.
func (p *PoolOf[In, Out]) QueueLength() int64 {
	s, unsettled := p.engine.survey()
	return int64(s.Waiting) + int64(s.Queued) + int64(unsettled)
}

// survey also returns the number of jobs that have a worker and are not yet settled.
func (e *engine) survey() (s Stats, unsettled int) {
	e.lock()
	defer e.mu.Unlock()
	if e.streaks.Len() > 0 {
		e.dispatchLocked() // which counts the jobs that they have taken
	}
	s = Stats{
		Size: e.roster.Size(), Replaced: e.roster.Replaced(),
		Waiting: e.backlog.Calls(), Queued: e.backlog.Queued(), Abandoned: e.abandoned,
		Succeeded: e.counts[Succeeded].Load(), Failed: e.counts[Failed].Load(), Panicked: e.counts[Panicked].Load(),
		Cancelled: e.counts[Cancelled].Load(), Rejected: e.counts[Rejected].Load(),
	}
	for _, w := range e.workers {
		s.Succeeded += w.succeeded.Load()
		j := w.job() // which may be reused at any moment, and so must not be read
		if j != nil && !w.abandoned && (w.family == nil || !w.family.ended) {
			unsettled++
		}
		if w.turn != nil {
			w.turn.addToLocked(&s)
		}
		switch {
		case w.typed == nil || w.lender != nil:
			continue
		case j != nil:
			s.Busy++
		case w.current.Load() == offered || w == e.runner:
			s.Idle++
		}
		s.Workers++
	}
	if e.factory.isFunc() && e.cfg.idleTimeout == 0 { // a function is ready before it has a goroutine
		s.Workers += e.roster.Vacant()
		s.Idle += e.roster.Vacant()
	}
	return s, unsettled
}
