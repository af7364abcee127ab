// Package overload decides which waiting callers are too late to be worth serving.
//
// Served in order, an overloaded pool starts each job just before its caller leaves,
// and finishes none in time. A long line is no sign of that, since bursts and looping
// callers make one too. Wasted jobs are. A [Detector] measures them, and a [Line]
// passes over the callers that it judges late.
//
// Nothing here reads a clock or takes a lock. A moment is a duration since any epoch.
package overload

import (
	"math"
	"time"
)

// Never is a moment that does not come.
const Never time.Duration = math.MaxInt64

// Times here are multiples of patience, the time after which the callers of wasted
// jobs left, so the policy is the same for microseconds as for minutes.
const (
	// toleratedWaste is the share of worker time that may be wasted with no effect.
	// Some callers leave for reasons of their own.
	toleratedWaste = 0.002
	// gain turns waste into the time that a caller must have left to be started: 1% of
	// worker time wasted asks for 5% of its patience, up to maxMargin.
	gain      = 5.0
	maxMargin = 0.9
	// Waste is added up for a round, and averaged over memory, in which it also fades.
	round  = 1.0 / 8
	memory = 12.0

	// While more than toleratedLoss of the callers leave unserved, a longer wait would
	// serve no more of them. So those who are served keep a share of their patience for
	// the rest of their request: lossGain times the loss, within these bounds.
	toleratedLoss       = 0.02
	leastKept, mostKept = 0.35, 0.85
	// With a lossGain of 2 or more, callers in a loop could cause the very loss that gets
	// them passed over. Below it they can cause some, but never heavyLoss.
	lossGain  = 1.5
	heavyLoss = 0.25

	// outwaited is the patience that shows a caller not to be one of those who leave.
	outwaited = 3.0

	// How many of the latest wasted jobs, and callers, the averages stand for.
	patienceSamples = 4
	lossSamples     = 128
)

// A Sample tells how the job of a caller that could leave went.
type Sample struct {
	Arrived, Started, Ended time.Duration
	Left                    time.Duration // when the caller went, or Never
	Deadline                time.Duration // Never if unknown
	Lost                    time.Duration // further worker time, such as rebuilding a worker that was cut short
}

func (s Sample) patience() time.Duration { return min(s.Left, s.Deadline) - s.Arrived }

// waste returns how much of the job's cost is to be blamed on its wait.
func (s Sample) waste() time.Duration {
	waited, ran := s.Started-s.Arrived, s.Ended-s.Started
	switch {
	case s.Left == Never && s.Ended <= s.Deadline: // a caller short of CPU may overstay its deadline
		return 0
	case waited <= 0 || ran >= s.patience(): // no order would have saved it
		return 0
	case waited < ran/4: // a job that was cut short may have needed far more than its wait
		return scale(ran+s.Lost, float64(waited)/float64(ran/4))
	}
	return ran + s.Lost
}

// A Verdict is what is expected of a caller whose job starts now.
type Verdict uint8

// The verdicts.
const (
	InTime       Verdict = iota
	Late                 // by the evidence of other callers
	NearDeadline         // by the evidence of its own deadline
)

// A Detector learns how overloaded one line is. The zero value has seen no waste.
type Detector struct {
	patience time.Duration // zero while it remembers no waste
	waste    float64       // a share of worker time
	loss     float64       // the share of the latest callers that left unserved
	hangUps  float64       // the share of the latest wasted jobs whose callers left before any deadline

	activeUntil, keptUntil time.Duration

	roundBegan, spent, wasted time.Duration
}

// Remembers reports whether Active could be true, for a caller that would have to read a clock.
func (d *Detector) Remembers() bool { return d.patience > 0 }

// Active reports whether enough was wasted lately for callers to be passed over.
func (d *Detector) Active(now time.Duration) bool {
	if d.Remembers() && now >= d.keptUntil {
		*d = Detector{}
	}
	return now < d.activeUntil
}

// Patience returns how long the callers of wasted jobs stayed.
func (d *Detector) Patience() time.Duration { return d.patience }

// Judge gives the verdict on a caller that can leave. d must be Active.
func (d *Detector) Judge(arrived, deadline, now time.Duration) Verdict {
	margin := max(0, gain*(d.waste-toleratedWaste))
	losing := d.loss > toleratedLoss
	if losing {
		margin = max(margin, leastKept)
	}
	// A caller that is more patient than the others needs no more time than they do.
	if deadline-now < scale(min(deadline-arrived, d.patience), margin) {
		return NearDeadline
	}

	age, limit := now-arrived, scale(d.patience, outwaited)
	mayHangUp := d.hangUps > 0.1
	if age >= limit || !mayHangUp && (!losing || deadline-arrived >= limit) {
		return InTime
	}
	if losing {
		margin = max(margin, min(lossGain*d.loss, mostKept))
	}
	// This is one age for all. As a share of each caller's own time, it would starve the
	// second call of every request.
	if age > scale(d.patience, 1-margin) {
		return Late
	}
	return InTime
}

// Count takes note of a caller that leaves the line, with a worker or without.
func (d *Detector) Count(served, wasLast bool) {
	switch {
	case !d.Remembers():
	case wasLast: // so it was a burst, and the next may well fit
		d.loss = 0
	case served:
		d.loss -= d.loss / lossSamples
	default:
		d.loss += (1 - d.loss) / lossSamples
	}
}

// Learn takes note of how a job went.
func (d *Detector) Learn(s Sample) {
	waste := s.waste()
	if !d.Active(s.Ended) && !d.Remembers() {
		if waste == 0 {
			return
		}
		d.patience, d.roundBegan = s.patience(), s.Started
	}
	d.spent += s.Ended - s.Started
	if waste > 0 {
		d.wasted += waste
		d.patience += (s.patience() - d.patience) / patienceSamples
		d.hangUps -= d.hangUps / patienceSamples
		if s.Left < s.Deadline {
			d.hangUps += 1.0 / patienceSamples
		}
		d.keptUntil = max(d.keptUntil, s.Ended+scale(d.patience, memory))
	}
	if s.Ended-d.roundBegan > scale(d.patience, round) {
		d.endRound(s.Ended)
	}
}

// endRound weighs a round by its length and not by its jobs, so that a pool of a
// thousand workers reacts no more violently than a pool of one.
func (d *Detector) endRound(now time.Duration) {
	length := now - d.roundBegan
	weight := float64(length) / (memory * float64(d.patience))
	latest := float64(d.wasted) / float64(max(d.spent, length))
	d.waste = min(d.waste*math.Exp(-weight)+latest*min(weight, 1), toleratedWaste+maxMargin/gain)

	fadesIn := memory * math.Log(max(1, d.waste/toleratedWaste))
	if now < d.activeUntil && d.loss > heavyLoss { // nothing is wasted, but only because of the policy
		fadesIn = max(fadesIn, memory)
	}
	d.activeUntil = now + scale(d.patience, fadesIn)
	d.keptUntil = max(d.keptUntil, d.activeUntil)
	d.roundBegan, d.spent, d.wasted = now, 0, 0
}

// scale multiplies d by f, and leaves room to add the result to a moment.
func scale(d time.Duration, f float64) time.Duration {
	return time.Duration(min(float64(d)*f, float64(Never/4)))
}
