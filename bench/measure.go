package main

import (
	"runtime"
	"time"
)

// A contender does a comparison's job in its own way. open sets it up; run does
// n jobs and returns when they are done.
type contender struct {
	name string
	open func(shape) (run func(n int), shut func())
}

// perRun makes a contender whose pool lives for one run, since closing it is how
// its users wait for their jobs.
func perRun(name string, run func(s shape, n int)) contender {
	return contender{name, func(s shape) (func(int), func()) {
		return func(n int) { run(s, n) }, func() {}
	}}
}

// A comparison is one row of the table.
type comparison struct {
	path       string
	shape      shape
	ours       contender
	peers      []contender // do the same job
	references []contender // do less, and show the limit
}

func (c comparison) name() string { return c.path + ": " + c.shape.String() }

func (c comparison) contenders() []contender {
	return append(append([]contender{c.ours}, c.peers...), c.references...)
}

// A timing is a contender's median cost for one job.
type timing struct {
	name          string
	nanos, allocs float64
}

type outcome struct {
	comparison
	own        timing
	peerTimes  []timing
	references []timing
}

func (o outcome) bestPeer() timing {
	best := o.peerTimes[0]
	for _, t := range o.peerTimes {
		if t.nanos < best.nanos {
			best = t
		}
	}
	return best
}

func (o outcome) ratio() float64 { return o.bestPeer().nanos / o.own.nanos }

// measure times the contenders in turn, round after round, so that the
// machine's moods fall on all alike.
func measure(c comparison, rounds int, sample time.Duration) outcome {
	defer c.shape.useProcs()()
	contenders := c.contenders()
	jobs := make([]int, len(contenders))
	for i, who := range contenders {
		jobs[i] = jobsFor(who, c.shape, sample)
	}
	nanos, allocs := make([][]float64, len(contenders)), make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			t := timeOnce(contenders[i], c.shape, jobs[i])
			nanos[i], allocs[i] = append(nanos[i], t.nanos), append(allocs[i], t.allocs)
		}
	}
	times := make([]timing, len(contenders))
	for i, who := range contenders {
		times[i] = timing{who.name, median(nanos[i]), median(allocs[i])}
	}
	return outcome{c, times[0], times[1 : 1+len(c.peers)], times[1+len(c.peers):]}
}

// unit is the least number of jobs that gives each caller a whole share.
func (s shape) unit() int { return s.callers * max(1, s.items, s.minCalls) }

// jobsFor returns the number of jobs that take a contender about one sample.
func jobsFor(who contender, s shape, sample time.Duration) int {
	n := s.unit()
	for {
		took := timeOnce(who, s, n).nanos * float64(n)
		if took >= float64(sample)/8 {
			return max(1, int(float64(n/s.unit())*float64(sample)/took)) * s.unit()
		}
		n *= 4
	}
}

func timeOnce(who contender, s shape, n int) timing {
	run, shut := who.open(s)
	defer shut()
	runtime.GC()
	run(max(1, n/s.unit()/10) * s.unit()) // to warm up
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	begin := time.Now()
	run(n)
	took := time.Since(begin)
	runtime.ReadMemStats(&after)
	return timing{who.name, float64(took) / float64(n), float64(after.Mallocs-before.Mallocs) / float64(n)}
}
