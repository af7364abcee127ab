package microbatch

import (
	"math/rand/v2"
	"time"

	"github.com/tunny/tunny/internal/overload"
)

// A line holds a lane's waiting calls, and passes over the late ones under overload.
type line[In, Out any] struct {
	calls    overload.Line[*call[In, Out]]
	detector overload.Detector
}

type (
	place[In, Out any] = overload.Place[*call[In, Out]]
	sample             = overload.Sample
)

const never = overload.Never

func (l *line[In, Out]) len() int               { return l.calls.Len() }
func (l *line[In, Out]) push(c *call[In, Out])  { l.calls.Push(&c.place) }
func (l *line[In, Out]) oldest() *call[In, Out] { return l.calls.Front().Value }

// overloaded reports whether calls are being passed over, and if so the time.
func (l *line[In, Out]) overloaded(epoch time.Time) (bool, time.Duration) {
	if !l.detector.Remembers() {
		return false, 0
	}
	now := time.Since(epoch)
	return l.detector.Active(now), now
}

// next returns the call to serve, and leaves it in the line.
func (l *line[In, Out]) next(overloaded bool, now time.Duration) *call[In, Out] {
	if !overloaded {
		return l.oldest()
	}
	next, _ := l.calls.Next(&l.detector, now)
	return next.Value
}

// serve removes a call for a batch.
func (l *line[In, Out]) serve(c *call[In, Out]) {
	l.calls.Remove(&c.place)
	l.detector.Served(c.place.Caller, l.len() == 0)
}

// lose removes a call whose caller has gone.
func (l *line[In, Out]) lose(c *call[In, Out], now time.Duration) {
	l.calls.Remove(&c.place)
	l.detector.Lost(now-c.place.Arrived, l.len() == 0)
}

// drawSample picks at random the one call of a batch that the line will learn from,
// and returns nil if that call cannot leave. The line takes each lesson for a job. Told
// of every call, it would see one late batch as a long run of wasted jobs, and pass
// over calls that order of arrival serves in time.
func (b *Batcher[In, Out]) drawSample(calls []*call[In, Out]) *sample {
	c := calls[rand.IntN(len(calls))]
	if !c.place.Cancellable {
		return nil
	}
	c.sampled = true
	return &sample{Arrived: c.place.Arrived, Started: b.now(), Left: never, Deadline: c.place.Deadline}
}

// learnFrom tells l about a sample whose job has just returned.
func (b *Batcher[In, Out]) learnFrom(l *lane[In, Out], s *sample) {
	now := b.now()
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Ended = now
	l.line.detector.Learn(*s)
}
