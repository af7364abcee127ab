package contract_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/loadtest"
)

// squareWave is a load that is high for the first part of every period.
func squareWave(period, part time.Duration, high, low float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if at%period < part {
			return high
		}
		return low
	}
}

// withPatience gives each call the patience that draw returns for it.
func withPatience(calls loadtest.Calls, draw func(at time.Duration) time.Duration) loadtest.Calls {
	return calls.Each(func(c *loadtest.Call) { c.Patience = draw(c.At) })
}

var changingLoads = []struct {
	name    string
	goodput float64 // the least, where the load is enough for one to be promised
	calls   func(loadtest.Traffic) loadtest.Calls
}{
	{"at capacity", 0.85, func(tr loadtest.Traffic) loadtest.Calls { return tr.Steady(1) }},
	{"bursts that barely fit", 0, func(tr loadtest.Traffic) loadtest.Calls {
		return tr.Varying(squareWave(300*time.Millisecond, 10*time.Millisecond, 13, 0.3))
	}},
	{"a ramp up and down", 0.8, func(tr loadtest.Traffic) loadtest.Calls {
		return tr.Varying(func(at time.Duration) float64 { return 0.5 + 2*math.Sin(math.Pi*float64(at)/float64(tr.For)) })
	}},
	{"a quick oscillation", 0.7, func(tr loadtest.Traffic) loadtest.Calls {
		return tr.Varying(squareWave(400*time.Millisecond, 200*time.Millisecond, 1.5, 0.3))
	}},
	{"a slow oscillation", 0.6, func(tr loadtest.Traffic) loadtest.Calls {
		return tr.Varying(squareWave(1500*time.Millisecond, 750*time.Millisecond, 2, 0.3))
	}},
	{"jobs that turn slower and back", 0.75, func(tr loadtest.Traffic) loadtest.Calls {
		return tr.Steady(0.9).Each(func(c *loadtest.Call) {
			if c.At/time.Second == 1 {
				c.Job *= 3
			}
		})
	}},
	{"patience that changes", 0.85, func(tr loadtest.Traffic) loadtest.Calls {
		return withPatience(tr.Steady(1.5), func(at time.Duration) time.Duration {
			return []time.Duration{tr.Patience, 3 * tr.Patience, tr.Patience / 2}[at/time.Second]
		})
	}},
	{"two kinds of patience", 0.9, func(tr loadtest.Traffic) loadtest.Calls {
		return withPatience(tr.Steady(2.5), func(time.Duration) time.Duration { return tr.Patience << (2 * tr.Rand.IntN(2)) })
	}},
	{"any patience at all", 0.8, func(tr loadtest.Traffic) loadtest.Calls {
		return withPatience(tr.Steady(1.5), func(time.Duration) time.Duration { return loadtest.Exponential.Draw(tr.Rand, tr.Patience) })
	}},
	{"too little patience, below capacity", 0, func(tr loadtest.Traffic) loadtest.Calls {
		tr.Patience = 2 * tr.Mean
		return tr.Steady(0.8)
	}},
	{"a burst in which some callers hang up at once", 0, func(tr loadtest.Traffic) loadtest.Calls {
		tr.Patience = time.Second
		return tr.WithBurst().Each(func(c *loadtest.Call) {
			if tr.Rand.IntN(5) == 0 {
				c.Caller, c.Patience = loadtest.HangsUp, loadtest.Exponential.Draw(tr.Rand, 2*tr.Mean)
			}
		})
	}},
	{"a burst of patient callers straight after an overload", 0, func(tr loadtest.Traffic) loadtest.Calls {
		overload := tr
		overload.For, tr.Patience = 800*time.Millisecond, time.Second
		return append(overload.Steady(1.5), tr.WithBurst()...)
	}},
}

func TestLoadThatChangesIsNeverMuchWorseThanInStrictOrder(t *testing.T) {
	for _, load := range changingLoads {
		t.Run(load.name, func(t *testing.T) {
			inVariants(t, oneVariant, func(t *testing.T, v loadVariant) {
				tr := v.traffic(3 * time.Second)
				calls := load.calls(tr)
				got, strict := calls.Offer(v.server(t, tr.Size)), calls.Offer(strictServer(t, tr.Size))
				assert.Less(t, got.Failed(), strict.Failed()+0.05)
				assert.Greater(t, tr.Goodput(got, 0), max(load.goodput, tr.Goodput(strict, 0)-0.03))
			})
		})
	}
}

func TestLoadAboveCapacityIsAnsweredInTimeToReachTheClient(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(3 * time.Second)
		calls := tr.Steady(2).Offer(v.server(t, tr.Size))
		atClient := calls.Each(func(c *loadtest.Call) { c.Took += 3 * time.Millisecond })
		assert.Greater(t, tr.Goodput(atClient, 5*tr.Patience), 0.95)
	})
}
