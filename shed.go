package tunny

import (
	"time"

	"github.com/tunny/tunny/internal/estimate"
)

// Served in order, an overloaded pool starts each job just before its deadline
// and finishes none. Shedding skips ahead to a call that has time to finish.
type shedder struct {
	runTime estimate.Duration
	// The pool counts as overloaded for one deadline's length after it sheds a
	// call. A burst that it can absorb sheds none, and so never starts this.
	overloadedUntil time.Duration
}

// budgetOf returns the present moment, and the one by which j must be answered.
func (p *PoolOf[In, Out]) budgetOf(j *job[In, Out]) (now, deadline time.Duration) {
	if d, ok := j.ctx.Deadline(); ok {
		return p.now(), d.Sub(p.epoch)
	}
	return p.now(), j.deadline
}

// learn notes how long a job ran, and reports whether its worker should yield.
// Workers that go from one long job to the next can keep every CPU, and leave the
// callers that they have answered, or refused, unable to return in time.
func (s *shedder) learn(started, now time.Duration, cutShort bool) (yield bool) {
	ran := now - started
	if cutShort {
		// It needed more, and nobody knows how much. Unless the guess is generous,
		// jobs that turn slower are all cut short and never seen to be slower.
		ran *= 2
	}
	s.runTime.Add(ran)
	return now < s.overloadedUntil && ran > 100*time.Microsecond
}

// shedLocked refuses the calls at the front of the line that are too late,
// while one with more time waits behind them.
func (p *PoolOf[In, Out]) shedLocked() {
	s := &p.shedder
	now, typical, slow := p.now(), s.runTime.Typical(), s.runTime.Slowest()
	for latest := p.line.Back().Value.deadline; p.line.Len() > 1; {
		first := p.line.Front()
		deadline := first.Value.deadline
		left, budget := deadline-now, deadline-first.Value.arrived
		if left > typical {
			// It could be in time. Under overload, a call with more in hand is the safer
			// bet if the line is too long to be served in time anyway, or if a slow job
			// would not fit and enough calls remain to keep the workers fed.
			backlog := typical * time.Duration(p.line.Len()) / time.Duration(max(1, p.size))
			risky := backlog > latest-now || left < 2*slow && backlog > budget/4
			if now >= s.overloadedUntil || !risky {
				return
			}
		} else {
			for n := first.Next(); n != nil && latest <= deadline; n = n.Next() {
				latest = max(latest, n.Value.deadline)
			}
		}
		if latest <= deadline {
			return
		}
		s.overloadedUntil = later(now, max(0, budget))
		p.answerLocked(first, failure{Rejected, ErrOverloaded})
	}
}
