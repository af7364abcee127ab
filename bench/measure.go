package main

import (
	"cmp"
	"log"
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
// its users wait for their jobs. With s.items, there is a pool for each so many.
func perRun(name string, run func(s shape, n int)) contender {
	return contender{name, func(s shape) (func(int), func()) {
		return func(n int) {
			perPool := cmp.Or(s.items, n)
			for range n / perPool {
				run(s, perPool)
			}
		}, func() {}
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

// A timing is a contender's cost for one job.
type timing struct{ nanos, allocs float64 }

// A round is one sample of each of a comparison's contenders, in their order.
type round struct {
	distance distance // unknown unless it was the same before and after every sample
	timings  []timing
}

// measure times the comparisons. Each round goes through all of them, so that every
// row meets each distance that the run meets.
func measure(all []comparison, rounds int, sample time.Duration) []outcome {
	outcomes, jobs := make([]outcome, len(all)), make([][]int, len(all))
	for i, c := range all {
		outcomes[i].comparison = c
		for _, who := range c.contenders() {
			jobs[i] = append(jobs[i], jobsFor(who, c.shape, sample))
		}
	}
	for n := range rounds {
		rowsAt := map[distance]int{}
		for i, c := range all {
			r := timeRound(c, jobs[i], n)
			outcomes[i].rounds = append(outcomes[i].rounds, r)
			rowsAt[r.distance]++
		}
		log.Printf("round %d of %d: rows near %d, far %d, left out %d", n+1, rounds, rowsAt[near], rowsAt[far], rowsAt[unknown])
	}
	return outcomes
}

// timeRound has the contenders take turns, starting with a different one each round.
func timeRound(c comparison, jobs []int, number int) round {
	contenders := c.contenders()
	r := round{distanceOf(timePass()), make([]timing, len(contenders))}
	for turn := range contenders {
		i := (turn + number) % len(contenders)
		r.timings[i] = timeOnce(contenders[i], c.shape, jobs[i])
		if distanceOf(timePass()) != r.distance {
			r.distance = unknown
		}
	}
	return r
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
	defer s.useProcs()()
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
	return timing{float64(took) / float64(n), float64(after.Mallocs-before.Mallocs) / float64(n)}
}
