package tunny

import (
	"time"

	"github.com/tunny/tunny/internal/estimate"
)

// Served in order, an overloaded pool starts each job just before its deadline
// and finishes none. Shedding skips ahead to a call that has time to finish.
type shedder struct {
	runTime estimate.Duration
	// overloaded is set when a call's turn comes too late even for a typical job,
	// and cleared when the line has run out. A burst that the pool can absorb
	// never sets it.
	overloaded bool
}

// budgetOf returns the present moment, and the one by which j must be answered.
func (p *PoolOf[In, Out]) budgetOf(j *job[In, Out]) (now, deadline time.Duration) {
	if d, ok := j.ctx.Deadline(); ok {
		return p.now(), d.Sub(p.epoch)
	}
	return p.now(), j.deadline
}

// learn notes how long a job ran.
func (s *shedder) learn(ran time.Duration, cutShort bool) {
	if cutShort {
		// It needed more, and nobody knows how much. Unless the guess is generous,
		// jobs that turn slower are all cut short and never seen to be slower.
		ran *= 2
	}
	s.runTime.Add(ran)
}

// shedLocked refuses the calls at the front of the line that are too late,
// while one with more time waits behind them.
func (p *PoolOf[In, Out]) shedLocked() {
	s := &p.shedder
	now, typical, slow := p.now(), s.runTime.Typical(), s.runTime.Slowest()
	for p.line.Len() > 1 {
		first := p.line.Front()
		deadline := first.Value.deadline
		if deadline >= first.Next().Value.deadline && deadline >= p.line.Back().Value.deadline {
			return
		}
		left, budget := deadline-now, deadline-first.Value.arrived
		backlog := typical * time.Duration(p.line.Len()) / time.Duration(max(1, p.size))
		switch {
		case left <= typical:
			s.overloaded = true
		case s.overloaded && left < 2*slow && backlog > budget/4:
			// Leave room for a slow job, but keep enough calls to feed the workers.
		default:
			return
		}
		p.answerLocked(first, failure{Rejected, ErrOverloaded})
	}
	s.overloaded = false
}
