package microbatch

import (
	"math/rand/v2"
	"time"

	"github.com/tunny/tunny/internal/overload"
)

// popLocked takes the call to serve out of the line.
func (b *Batcher[In, Out]) popLocked(overloaded bool, now time.Duration) *call[In, Out] {
	next := b.line.Front()
	if overloaded {
		next, _ = b.line.Next(&b.detector, now)
	}
	b.line.Remove(next)
	b.detector.Served(next.Caller, b.line.Len() == 0)
	return next.Value
}

// drawSample picks at random the one call of a batch that the line will learn from,
// and returns nil if that call cannot leave. The line takes each lesson for a job. Told
// of every call, it would see one late batch as a long run of wasted jobs, and pass
// over calls that order of arrival serves in time.
func (b *Batcher[In, Out]) drawSample(calls []*call[In, Out]) *overload.Sample {
	c := calls[rand.IntN(len(calls))]
	if !c.place.Cancellable {
		return nil
	}
	c.sampled = true
	return &overload.Sample{Arrived: c.place.Arrived, Started: b.now(), Left: overload.Never, Deadline: c.place.Deadline}
}

// learnFrom tells the line about a sample whose job has just returned.
func (b *Batcher[In, Out]) learnFrom(sample *overload.Sample) {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	sample.Ended = now
	b.detector.Learn(*sample)
}
