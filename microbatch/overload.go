package microbatch

import (
	"math/rand/v2"

	"github.com/tunny/tunny/internal/backlog"
)

// drawSample picks at random the one call of a batch that the line will learn from,
// and returns nil if that call cannot leave. The line takes each lesson for a job. Told
// of every call, it would see one late batch as a long run of wasted jobs, and pass
// over calls that order of arrival serves in time.
func (b *Batcher[In, Out]) drawSample(calls []*call[In, Out]) *backlog.Ending {
	c := calls[rand.IntN(len(calls))]
	if !c.place.Cancellable {
		return nil
	}
	c.sampled = true
	return &backlog.Ending{Arrived: c.place.Arrived, Started: b.now(), Left: backlog.Never, Deadline: c.place.Deadline}
}

// learnFrom tells the line about a sample whose job has just returned.
func (b *Batcher[In, Out]) learnFrom(sample *backlog.Ending) {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	sample.Ended = now
	b.line.Learn(*sample)
}
