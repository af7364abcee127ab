// Package loadtest makes seeded traffic for the tests and benchmarks of overload,
// offers it to a server, and adds up what became of it.
package loadtest

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// A Server runs a job of the given length for a caller.
type Server func(ctx context.Context, job time.Duration) error

// Times is how job times vary around their mean.
type Times string

// The distributions of job times.
const (
	Even        Times = "even"
	Exponential Times = "exponential"
	Bimodal     Times = "bimodal" // one job in ten is eleven times as long as the rest
)

// AllTimes lists every distribution.
var AllTimes = []Times{Even, Exponential, Bimodal}

// Draw returns one job's time.
func (t Times) Draw(r *rand.Rand, mean time.Duration) time.Duration {
	switch {
	case t == Exponential:
		return time.Duration(r.ExpFloat64() * float64(mean))
	case t == Bimodal && r.IntN(10) == 0:
		return mean * 11 / 2
	case t == Bimodal:
		return mean / 2
	}
	return mean
}

// A Caller is a way of running out of patience.
type Caller string

// The kinds of caller.
const (
	HasDeadline   Caller = "deadline"
	HangsUp       Caller = "hangs up" // cancels, with no deadline
	Stays         Caller = "stays"    // could cancel, but never does
	Uncancellable Caller = "uncancellable"
)

// A Call is one request and, once it has been offered, its outcome.
type Call struct {
	At, Job, Patience time.Duration
	Caller            Caller

	Took time.Duration // from At
	Err  error
}

// Answered reports whether c got its result before its caller's patience ran out.
func (c Call) Answered() bool {
	return c.Err == nil && (c.Took <= c.Patience || c.Caller == Stays || c.Caller == Uncancellable)
}

func (c *Call) offer(serve Server, begin time.Time) {
	due := begin.Add(c.At)
	ctx, cancel := context.Background(), context.CancelFunc(func() {})
	switch c.Caller {
	case HasDeadline:
		ctx, cancel = context.WithDeadline(ctx, due.Add(c.Patience))
	case HangsUp:
		ctx, cancel = context.WithCancel(ctx)
		defer time.AfterFunc(time.Until(due.Add(c.Patience)), cancel).Stop()
	case Stays:
		ctx, cancel = context.WithCancel(ctx)
	}
	defer cancel()
	c.Err = serve(ctx, c.Job)
	c.Took = time.Since(due)
}

// Traffic describes calls to a pool of Size workers.
type Traffic struct {
	Size           int
	Mean, Patience time.Duration
	Times          Times
	Caller         Caller
	For            time.Duration
	Rand           *rand.Rand
}

// Usual returns 8 workers, jobs of 5 ms and callers that go after 100 ms.
func Usual(times Times, caller Caller, length time.Duration, seed uint64) Traffic {
	return Traffic{8, 5 * time.Millisecond, 100 * time.Millisecond, times, caller, length, rand.New(rand.NewPCG(seed, 0))}
}

func (t Traffic) call(at time.Duration) Call {
	return Call{At: at, Job: t.Times.Draw(t.Rand, t.Mean), Patience: t.Patience, Caller: t.Caller}
}

// Steady returns calls that arrive at random, at load times the pool's capacity.
func (t Traffic) Steady(load float64) Calls {
	return t.Varying(func(time.Duration) float64 { return load })
}

// Varying is Steady with a load that depends on the time.
func (t Traffic) Varying(load func(at time.Duration) float64) (calls Calls) {
	for at := time.Duration(0); at < t.For; {
		calls = append(calls, t.call(at))
		at += Exponential.Draw(t.Rand, time.Duration(float64(t.Mean)/float64(t.Size)/load(at)))
	}
	return calls
}

// Burst returns n calls that arrive at once.
func (t Traffic) Burst(n int, at time.Duration) Calls {
	calls := make(Calls, n)
	for i := range calls {
		calls[i] = t.call(at)
	}
	return calls
}

// Loop runs n callers that each call again as soon as they return. One that is
// refused on the spot pauses for a millisecond, or virtual time would stand still.
func (t Traffic) Loop(n int, serve Server) Calls {
	begin, made := time.Now(), make([]Calls, n)
	var callers sync.WaitGroup
	for i := range made {
		own := t
		own.Rand = rand.New(rand.NewPCG(t.Rand.Uint64(), 0))
		callers.Go(func() {
			time.Sleep(time.Duration(own.Rand.Int64N(int64(t.Mean))))
			for time.Since(begin) < t.For {
				c := own.call(time.Since(begin))
				c.offer(serve, begin)
				made[i] = append(made[i], c)
				if c.Took == 0 {
					time.Sleep(time.Millisecond)
				}
				// Events at the same virtual instant come in any order, whatever the seed.
				time.Sleep(1 + time.Duration(own.Rand.Int64N(int64(time.Microsecond))))
			}
		})
	}
	callers.Wait()
	return slices.Concat(made...)
}

// Goodput returns the job time that went into answers between from and the end
// of the traffic, as a share of the workers' time.
func (t Traffic) Goodput(calls Calls, from time.Duration) float64 {
	var useful time.Duration
	for _, c := range calls {
		if ended := c.At + c.Took; c.Answered() && from < ended && ended <= t.For {
			useful += c.Job
		}
	}
	return float64(useful) / float64(t.For-from) / float64(t.Size)
}
