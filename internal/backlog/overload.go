package backlog

import (
	"math"
	"time"
)

// Served in order, an overloaded pool starts each job just before its caller
// leaves, and finishes none in time. A long line is no sign of that, since bursts
// and looping callers make one too. Wasted jobs are. So the policy measures the
// share of worker time that went into jobs that were started too late, and in
// proportion to it asks for a margin: time that a call must still have in hand
// to be started.
//
// Times below are multiples of patience, the time after which the callers of
// wasted jobs left, so the policy is the same for microseconds as for minutes.
const (
	// tolerated is the share of waste that changes nothing. Some callers leave
	// for reasons of their own.
	tolerated = 0.002
	// gain turns waste into margin: 1% of worker time wasted asks for 5% of
	// patience. More would pass over calls that order of arrival serves in time.
	gain = 5.0
	// maxMargin lets every call wait a little, so that shedding never empties the line.
	maxMargin = 0.9
	// memory is the time over which waste is averaged, and so fades.
	memory = 12.0
	// round is the time over which worker time is added up before it is averaged.
	round = 1.0 / 8
	// outwaited is the wait after which a caller has shown that it is not one of
	// those that hang up.
	outwaited = 3.0
	// headroom is the time that an answer should have to spare, times the share of
	// calls that go unserved. Without it answers would settle at the last instant,
	// and be lost on the way to their clients, where the pool cannot see it.
	headroom = 1.0 / 4

	// How many of the latest wasted jobs, and calls, the two averages stand for.
	patienceSamples = 4
	unservedSamples = 128
)

// An Ending tells how one job went, in moments since the epoch.
type Ending struct {
	Arrived, Started, Ended time.Duration
	// Left is when the caller went, or Never if it stayed for the result. A job
	// that returned because its context ended counts as left.
	Left     time.Duration
	Deadline time.Duration // Never if unknown
	Lost     time.Duration // further worker time, such as rebuilding a worker that was cut short
}

// unanswered also holds for a caller that was too short of CPU to leave at its deadline.
func (e Ending) unanswered() bool { return e.Left != Never || e.Deadline < e.Ended }

func (e Ending) patience() time.Duration { return min(e.Left, e.Deadline) - e.Arrived }

// waste returns how much of an unanswered job's cost is to be blamed on its wait.
func (e Ending) waste() time.Duration {
	waited, ran := e.Started-e.Arrived, e.Ended-e.Started
	switch {
	case waited <= 0 || ran >= e.patience(): // no order would have saved it
		return 0
	case waited < ran/4: // a job that was cut short may have needed far more than its wait
		return scale(ran+e.Lost, float64(waited)/float64(ran/4))
	}
	return ran + e.Lost
}

// A prospect is what is expected of a call if it starts now.
type prospect int

const (
	inTime prospect = iota
	nearDeadline
	likelyToHangUp
)

// overload is what a Line has learned. The two ways of leaving are measured
// apart: a deadline is known for each call, but when a caller will hang up can
// only be guessed from the others, and it may do so long before its deadline.
type overload struct {
	deadlines, hangUps gauge
	unserved           float64 // the share of the latest calls that left the line without a worker
}

func (o *overload) active(now time.Duration) bool {
	return o.deadlines.active(now) || o.hangUps.active(now)
}

func (o *overload) forgotten(now time.Duration) bool {
	return o.deadlines.forgotten(now) && o.hangUps.forgotten(now)
}

func (o *overload) patience(now time.Duration) (longest time.Duration) {
	for _, g := range []*gauge{&o.deadlines, &o.hangUps} {
		if g.active(now) {
			longest = max(longest, g.patience)
		}
	}
	return longest
}

func (o *overload) count(served bool) {
	o.unserved -= o.unserved / unservedSamples
	if !served {
		o.unserved += 1.0 / unservedSamples
	}
}

func (o *overload) prospectOf(arrived, deadline, now time.Duration) prospect {
	if g := &o.deadlines; g.active(now) && g.within(g.margin(), arrived, deadline, now) {
		return nearDeadline
	}
	if g := &o.hangUps; g.active(now) && g.within(g.margin(), arrived, arrived+g.patience, now) &&
		now-arrived < scale(g.patience, outwaited) {
		return likelyToHangUp
	}
	return inTime
}

func (o *overload) learn(e Ending) {
	atDeadline, hungUp := e.Left >= e.Deadline, e.Left < e.Deadline
	if !e.unanswered() {
		// A near miss counts as a miss.
		spare, hangUp := headroom*o.unserved, e.Arrived+o.hangUps.patience
		atDeadline = o.deadlines.active(e.Ended) && o.deadlines.within(spare, e.Arrived, e.Deadline, e.Ended)
		hungUp = !atDeadline && o.hangUps.active(e.Ended) && e.Ended <= hangUp &&
			o.hangUps.within(spare, e.Arrived, hangUp, e.Ended)
		if hungUp {
			e.Left = hangUp
		}
	}
	o.deadlines.add(e, atDeadline)
	o.hangUps.add(e, hungUp)
}

// A gauge measures the share of worker time that is wasted on callers who leave
// in one way.
type gauge struct {
	share    float64
	patience time.Duration
	// When share will have faded to what is tolerated, and when nothing is left to keep.
	activeUntil, keptUntil time.Duration
	// The present round.
	began, spent, wasted time.Duration
}

func (g *gauge) active(now time.Duration) bool    { return now < g.activeUntil }
func (g *gauge) forgotten(now time.Duration) bool { return now >= g.keptUntil }

// margin is the share of its patience that a call must have left to be started.
func (g *gauge) margin() float64 { return gain * (g.share - tolerated) }

// within reports whether a caller has less than the given share of its patience
// left. One that is more patient than those of the wasted jobs needs no more
// time than they did.
func (g *gauge) within(share float64, arrived, leaves, now time.Duration) bool {
	return leaves-now < scale(min(leaves-arrived, g.patience), share)
}

func (g *gauge) add(e Ending, missed bool) {
	var waste time.Duration
	if missed {
		waste = e.waste()
	}
	if g.forgotten(e.Ended) {
		if waste == 0 {
			return
		}
		*g = gauge{patience: e.patience(), began: e.Started}
	}
	g.spent += e.Ended - e.Started
	if waste > 0 {
		g.wasted += waste
		g.patience += (e.patience() - g.patience) / patienceSamples
		g.keptUntil = max(g.keptUntil, e.Ended+scale(g.patience, memory))
	}
	if e.Ended-g.began > scale(g.patience, round) {
		g.endRound(e.Ended)
	}
}

// endRound weighs a round by its length and not by its jobs, so that a pool of a
// thousand workers reacts no more violently than a pool of one.
func (g *gauge) endRound(now time.Duration) {
	length := now - g.began
	weight := float64(length) / (memory * float64(g.patience))
	latest := float64(g.wasted) / float64(max(g.spent, length))
	g.share = min(g.share*math.Exp(-weight)+latest*min(weight, 1), tolerated+maxMargin/gain)
	g.activeUntil = now + scale(g.patience, memory*math.Log(max(1, g.share/tolerated)))
	g.keptUntil = max(g.keptUntil, g.activeUntil)
	g.began, g.spent, g.wasted = now, 0, 0
}

// scale multiplies d by f, and leaves room to add the result to a moment.
func scale(d time.Duration, f float64) time.Duration {
	return time.Duration(min(float64(d)*f, float64(Never/4)))
}
