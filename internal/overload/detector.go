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
	maxMargin = 0.6
	// Waste is added up for a round, and averaged over memory, in which it also fades.
	round  = 1.0 / 8
	memory = 12.0
	// It fades up to this many times more slowly if to learn it again would cost workers.
	mostSlowness = 4.0

	// Once more than mildLoss of the callers leave unserved, a longer wait would serve no more
	// of them. So, until there is noLoss, those who are served keep a share of their patience
	// for the rest of their request: lossGain times the loss, within these bounds.
	noLoss, mildLoss    = 0.001, 0.03
	leastKept, mostKept = 0.35, 0.85
	// jobShare of a wasted job's time is added to leastKept. Such jobs are the longer ones.
	jobShare = 0.44
	// With a lossGain of 2 or more, callers in a loop could cause any loss that gets them passed
	// over. Below it they can cause only a light one. So order of arrival is tried again when a
	// heavy loss becomes light, over lossMemory, or a light one has lasted for retryAfter.
	lossGain               = 1.75
	lightLoss, heavyLoss   = 0.15, 0.3
	lossMemory, retryAfter = 2.0, 100.0

	// outwaited is the patience that shows a caller not to be one of those who leave.
	outwaited = 3.0

	// How many of the latest wasted jobs, and callers, the averages stand for.
	patienceSamples = 4
	lossSamples     = 256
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

// A Caller is one that can leave.
type Caller struct {
	Arrived  time.Duration
	Deadline time.Duration   // Never if unknown
	Done     <-chan struct{} // of its context, which the calls of one request share; may be nil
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
	// These are averages over the latest wasted jobs.
	patience time.Duration // zero while it remembers no waste
	ran      time.Duration
	hangUps  float64 // the share whose callers left before any deadline

	// These are over the latest callers.
	loss     float64       // the share that left unserved
	lasting  float64       // loss, averaged over time
	stayed   time.Duration // how long those waited
	losing   bool
	retrying bool // order of arrival is being tried again
	heavy    bool // the loss has been heavy

	// The requests of which a call was served lately, and a patience before that.
	served      [2]map[<-chan struct{}]bool
	servedSince time.Duration

	roundCallers, manyCallers float64 // in this round; in half a patience
	waste                     float64 // a share of worker time
	slowness                  float64 // of its fading
	roundBegan, spent, wasted time.Duration

	activeUntil, keptUntil, retryAt time.Duration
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

// usualPatience allows for wasted jobs whose callers had spent most of theirs before they came.
func (d *Detector) usualPatience() time.Duration { return max(d.patience, d.stayed) }

// Judge gives the verdict on a caller that can leave. d must be Active.
func (d *Detector) Judge(c Caller, now time.Duration) Verdict {
	margin := max(0, gain*(d.waste-toleratedWaste))
	if d.losing { // small for a light loss, which callers that are refused and come back would add to
		margin = max(margin, min(d.loss*d.loss, leastKept))
	}
	switch {
	// A caller that is more patient than the others needs no more time than they do.
	case c.Deadline-now < scale(min(c.Deadline-c.Arrived, d.patience), margin):
		return NearDeadline
	case d.waitedTooLong(c, now, margin):
		return Late
	}
	return InTime
}

// waitedTooLong judges by one age for all. As a share of each caller's own time, it would
// starve the second call of every request.
func (d *Detector) waitedTooLong(c Caller, now time.Duration, margin float64) bool {
	age, usual := now-c.Arrived, d.usualPatience()
	mayHangUp, patient := d.hangUps > 0.1, scale(usual, outwaited)
	switch {
	case age >= patient, !mayHangUp && (!d.losing || c.Deadline-c.Arrived >= patient):
		return false
	case (d.served[0][c.Done] || d.served[1][c.Done]) && age < scale(usual, 1-leastKept):
		return false // to lose it now would waste the earlier calls of its request
	case d.losing:
		job := jobShare * float64(d.ran) / float64(d.patience)
		margin = max(margin, min(max(leastKept+job, lossGain*d.loss), mostKept))
	}
	return age > scale(d.patience, 1-margin)
}

// Served takes note of a caller that leaves the line for a worker.
func (d *Detector) Served(c Caller, wasLast bool) {
	if !d.Remembers() {
		return
	}
	if d.losing && c.Done != nil {
		if d.served[0] == nil {
			d.served[0] = map[<-chan struct{}]bool{}
		}
		d.served[0][c.Done] = true
	}
	d.count(0, wasLast)
}

// Lost takes note of one that leaves it without, after waiting so long.
func (d *Detector) Lost(waited time.Duration, wasLast bool) {
	if d.Remembers() {
		d.stayed += (waited - d.stayed) / patienceSamples
		d.count(1, wasLast)
	}
}

func (d *Detector) count(lost float64, wasLast bool) {
	d.roundCallers++
	d.loss += (lost - d.loss) / max(lossSamples, d.manyCallers)
	switch {
	case wasLast || d.retrying: // it was a burst, or is left over from before
		d.stopLosing()
	case d.loss > mildLoss:
		d.losing = true
	case d.loss < noLoss:
		d.losing = false
	}
}

func (d *Detector) stopLosing() {
	d.loss, d.lasting, d.losing, d.heavy = 0, 0, false, false
}

// Learn takes note of how a job went.
func (d *Detector) Learn(s Sample) {
	waste := s.waste()
	if !d.Active(s.Ended) && !d.Remembers() {
		if waste == 0 {
			return
		}
		d.patience, d.ran, d.roundBegan = s.patience(), s.Ended-s.Started, s.Started
		d.retryAt = s.Ended + scale(d.patience, retryAfter)
	}
	d.spent += s.Ended - s.Started
	if waste > 0 {
		d.wasted += waste
		d.patience += (s.patience() - d.patience) / patienceSamples
		d.ran += (s.Ended - s.Started - d.ran) / patienceSamples
		d.slowness = 1 + min(float64(s.Lost)/float64(d.patience), mostSlowness-1)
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
	d.waste = min(d.waste*math.Exp(-weight/d.slowness)+latest*min(weight, 1), toleratedWaste+maxMargin/gain)

	d.considerRetry(now, length)

	fadesIn := memory * d.slowness * math.Log(max(1, d.waste/toleratedWaste))
	if d.losing && now < d.activeUntil { // if nothing is wasted, that is because of the policy
		fadesIn = max(fadesIn, memory)
	}
	d.activeUntil = now + scale(d.patience, fadesIn)
	d.keptUntil = max(d.keptUntil, d.activeUntil)
	d.manyCallers = d.roundCallers / (weight * memory) / 2
	d.roundBegan, d.spent, d.wasted, d.roundCallers = now, 0, 0, 0
	if now-d.servedSince > d.usualPatience() {
		d.served[0], d.served[1], d.servedSince = nil, d.served[0], now
	}
}

// considerRetry decides, after a round of the given length, whether to try order of arrival again.
func (d *Detector) considerRetry(now, length time.Duration) {
	patience := d.usualPatience()
	d.lasting += (d.loss - d.lasting) * min(float64(length)/float64(patience)/lossMemory, 0.5)
	d.heavy = d.heavy || d.lasting > heavyLoss
	switch {
	case d.retrying:
		d.retrying = now < d.retryAt+patience // by when those who were passed over have gone
	case !d.losing || d.heavy && d.lasting > lightLoss:
		d.retryAt = now + scale(patience, retryAfter)
	case d.heavy || now >= d.retryAt:
		d.retrying, d.retryAt = true, now
		d.stopLosing()
	}
}

// scale multiplies d by f, and leaves room to add the result to a moment.
func scale(d time.Duration, f float64) time.Duration {
	return time.Duration(min(float64(d)*f, float64(Never/4)))
}
