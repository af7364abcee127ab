// Package estimate learns how long a repeated task takes, and forgets quickly
// enough to follow a change.
package estimate

import "time"

// generation is the number of samples after which the older half is forgotten.
const generation = 64

type summary struct {
	count      int
	total, max time.Duration
}

// Duration summarises the last 64 to 128 samples in constant time and space.
// The zero value estimates zero.
type Duration struct {
	newer, older summary
	trend        time.Duration // a moving average over about eight samples
}

// Add records one sample.
func (e *Duration) Add(d time.Duration) {
	if e.newer.count == 0 {
		e.trend = d
	}
	if e.newer.count == generation {
		e.older, e.newer = e.newer, summary{}
	}
	e.newer = summary{e.newer.count + 1, e.newer.total + d, max(e.newer.max, d)}
	e.trend += (d - e.trend) / 8
}

// Typical returns the mean, or less as soon as the samples turn shorter.
func (e *Duration) Typical() time.Duration {
	count := max(1, e.newer.count+e.older.count)
	return min(e.trend, (e.newer.total+e.older.total)/time.Duration(count))
}

// Slowest returns the longest sample remembered.
func (e *Duration) Slowest() time.Duration { return max(e.newer.max, e.older.max) }
