package window

import "time"

const (
	// maxQuick is the limit for the quickest jobs, for which waking a goroutine
	// every few dozen values would be most of the cost.
	maxQuick = 1024
	quickJob = 200 * time.Microsecond
	// PaceEvery is the number of values between calls of Pace.Passed.
	PaceEvery = 32
)

// Pace decides how far a producer may run ahead. The limit grows only while
// values pass so fast that jobs must be quick, and the consumer too.
type Pace struct {
	least, most, limit, workers uint64

	since  time.Duration
	passed uint64
}

// NewPace returns the pace for a number of workers, from a moment on. A fixed
// limit that is not zero overrules it.
func NewPace(workers, fixed int, now time.Duration) Pace {
	p := Pace{workers: uint64(min(max(1, workers), 1<<27)), since: now, least: uint64(fixed), most: uint64(fixed)}
	if fixed == 0 {
		p.least = max(32, 8*p.workers)
		p.most = max(p.least, maxQuick)
	}
	p.limit = p.least
	return p
}

// Limit returns the arguments for AwaitRoom. The step leaves each worker two jobs.
func (p *Pace) Limit() (limit, step uint64) {
	return p.limit, max(1, (p.limit-min(p.limit, 2*p.workers))/2)
}

// Passed notes that PaceEvery more values have been handed out.
func (p *Pace) Passed(now time.Duration) {
	// Of twice the limit, at least half were run and consumed within the period.
	p.passed += PaceEvery
	switch {
	case now-p.since > quickJob*time.Duration(p.limit/p.workers):
		p.limit = p.least
	case p.passed >= 2*p.limit:
		p.limit = min(4*p.limit, p.most)
	default:
		return
	}
	p.since, p.passed = now, 0
}
