package loadtest

import (
	"context"
	"time"
)

// WithBurst returns a load of 0.7 and, after a second, 125 calls for each worker at once.
func (t Traffic) WithBurst() Calls {
	return append(t.Steady(0.7), t.Burst(125*t.Size, time.Second)...)
}

const quickPatience = 150 * time.Millisecond

// QuickAmongSlow returns a load of 0.8 in which half the calls are 1 ms jobs with
// 150 ms of patience, and half are 100 ms jobs with 10 s.
func (t Traffic) QuickAmongSlow() Calls {
	const quick, slow = time.Millisecond, 100 * time.Millisecond
	t.Mean = (quick + slow) / 2
	return t.Steady(0.8).Each(func(c *Call) {
		if t.Rand.IntN(2) == 0 {
			c.Job, c.Patience = t.Times.Draw(t.Rand, quick), quickPatience
		} else {
			c.Job, c.Patience = t.Times.Draw(t.Rand, slow), 10*time.Second
		}
	})
}

// Quick reports whether c is one of the quick calls of QuickAmongSlow.
func Quick(c Call) bool { return c.Patience == quickPatience }

// OneInTen returns a load of 2 in which one caller in ten is of the given kind.
func (t Traffic) OneInTen(caller Caller) Calls {
	return t.Steady(2).Each(func(c *Call) {
		if t.Rand.IntN(10) == 0 {
			c.Caller = caller
		}
	})
}

// Maps is Steady with calls that each stand for ten jobs. A call's Job is their
// sum, for which itemsOf returns them.
func (t Traffic) Maps(load float64) (calls Calls, itemsOf func(sum time.Duration) []time.Duration) {
	const items = 10
	whole, bySum := t, map[time.Duration][]time.Duration{}
	whole.Mean *= items
	calls = whole.Steady(load).Each(func(c *Call) {
		jobs := make([]time.Duration, items)
		c.Job = 0
		for i := range jobs {
			jobs[i] = t.Times.Draw(t.Rand, t.Mean)
			c.Job += jobs[i]
		}
		bySum[c.Job] = jobs
	})
	return calls, func(sum time.Duration) []time.Duration { return bySum[sum] }
}

// Sleep is a job that ignores its context.
func Sleep(_ context.Context, job time.Duration) error {
	time.Sleep(job)
	return nil
}

// Obey is a job that ends with its context.
func Obey(ctx context.Context, job time.Duration) error {
	select {
	case <-time.After(job):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Worker runs its Server as a pool's worker.
type Worker Server

// Process runs one job.
func (w Worker) Process(ctx context.Context, job time.Duration) (struct{}, error) {
	return struct{}{}, w(ctx, job)
}

// BuiltIn returns a constructor of w that takes d.
func (w Worker) BuiltIn(d time.Duration) func(context.Context) (Worker, error) {
	return func(context.Context) (Worker, error) {
		time.Sleep(d)
		return w, nil
	}
}

// A Pool is the part of a pool of Workers that traffic uses.
type Pool interface {
	Process(context.Context, time.Duration) (struct{}, error)
}

// Through returns a Server that calls p.
func Through(p Pool) Server {
	return func(ctx context.Context, job time.Duration) error {
		_, err := p.Process(ctx, job)
		return err
	}
}
