package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

var loadsTable = flag.String("loads.table", "", "run every tuning of the limiters, and write their table to this file")

type durationPool = tunny.PoolOf[time.Duration, struct{}]

// A virtualLoad gives a share, of which more is better. Its calls go through guard.
type virtualLoad struct {
	name, measure string
	costly        bool // jobs obey their context, and a worker takes 400 ms to build
	run           func(tr loadtest.Traffic, p *durationPool, guard func(loadtest.Server) loadtest.Server) float64
}

// callsLoad is a virtualLoad of blocking calls.
func callsLoad(name, measure string, run func(loadtest.Traffic, loadtest.Server) float64) virtualLoad {
	return virtualLoad{name: name, measure: measure, run: func(tr loadtest.Traffic, p *durationPool, guard func(loadtest.Server) loadtest.Server) float64 {
		return run(tr, guard(loadtest.Through(p)))
	}}
}

func steadyLoad(name string, load float64, patience time.Duration) virtualLoad {
	return callsLoad(name, "goodput", func(tr loadtest.Traffic, serve loadtest.Server) float64 {
		tr.Patience = patience
		return tr.Goodput(tr.Steady(load).Offer(serve), 0)
	})
}

var virtualLoads = []virtualLoad{
	steadyLoad("2x", 2, 100*time.Millisecond),
	callsLoad("0.7x and 1,000 calls at once; patience 1 s", "answered", func(tr loadtest.Traffic, serve loadtest.Server) float64 {
		tr.For, tr.Patience = 3*time.Second, time.Second
		return 1 - tr.WithBurst().Offer(serve).Failed()
	}),
	steadyLoad("2x; patience 20 ms", 2, 20*time.Millisecond),
	callsLoad("128 callers in a loop", "answered", func(tr loadtest.Traffic, serve loadtest.Server) float64 {
		return 1 - tr.Loop(128, serve).Failed()
	}),
	callsLoad("0.8x: 1 ms jobs with 150 ms among 100 ms jobs with 10 s", "answered", func(tr loadtest.Traffic, serve loadtest.Server) float64 {
		tr.For *= 10
		return 1 - tr.QuickAmongSlow().Offer(serve).Failed()
	}),
	callsLoad("2x; one caller in ten never leaves", "of those, answered in 500 ms", func(tr loadtest.Traffic, serve loadtest.Server) float64 {
		stayed := tr.OneInTen(loadtest.Stays).Offer(serve).Where(func(c loadtest.Call) bool { return c.Caller == loadtest.Stays })
		return 1 - stayed.Each(func(c *loadtest.Call) { c.Caller, c.Patience = loadtest.HangsUp, 5*tr.Patience }).Failed()
	}),
	{"2x; a job that is cut short costs a 400 ms rebuild", "goodput", true, steadyLoad("", 2, 100*time.Millisecond).run},
	{"2x; each call is a `Map` of 10 jobs, with 500 ms", "goodput", false,
		func(tr loadtest.Traffic, p *durationPool, guard func(loadtest.Server) loadtest.Server) float64 {
			tr.Patience = 500 * time.Millisecond
			calls, itemsOf := tr.Maps(2)
			return tr.Goodput(calls.Offer(guard(func(ctx context.Context, sum time.Duration) error {
				_, err := p.Map(ctx, itemsOf(sum))
				return err
			})), 0)
		}},
}

func usualTraffic(length time.Duration) loadtest.Traffic {
	return loadtest.Usual(loadtest.Exponential, loadtest.HangsUp, length, 1)
}

// A gateScores is one contender's share on each load.
type gateScores struct {
	name   string
	shares []float64
}

func scoreGate(t *testing.T, loads []virtualLoad, length time.Duration, gate loadGate, opts ...tunny.Option) gateScores {
	scores := gateScores{name: gate.name}
	for _, load := range loads {
		synctest.Test(t, func(*testing.T) {
			tr := usualTraffic(length)
			var p *durationPool
			if load.costly {
				p = must(tunny.NewOf(tr.Size, loadtest.Worker(loadtest.Obey).BuiltIn(400*time.Millisecond), opts...))
			} else {
				p = tunny.NewFuncOf(tr.Size, loadtest.Worker(loadtest.Sleep).Process, opts...)
			}
			defer p.Close()
			scores.shares = append(scores.shares, load.run(tr, p, func(serve loadtest.Server) loadtest.Server { return gate.guard(tr.Size, serve) }))
		})
	}
	return scores
}

var noGate = loadGate{"", func(_ int, serve loadtest.Server) loadtest.Server { return serve }}

func (s gateScores) sum() (sum float64) {
	for _, share := range s.shares {
		sum += share
	}
	return sum
}

// scorePeer returns the tuning that does best over all loads, and each load's best share under any.
func scorePeer(t *testing.T, length time.Duration, gates []loadGate) (overall gateScores, best []float64) {
	var all []gateScores
	best = make([]float64, len(virtualLoads))
	for _, gate := range gates {
		scores := scoreGate(t, virtualLoads, length, gate, tunny.WithStrictOrder())
		t.Logf("%.2f %s", scores.shares, gate.name)
		for i, share := range scores.shares {
			best[i] = max(best[i], share)
		}
		all = append(all, scores)
	}
	return slices.MaxFunc(all, func(a, b gateScores) int { return cmp.Compare(a.sum(), b.sum()) }), best
}

func limitersTable(t *testing.T) string {
	const length = 10 * time.Second
	ours, strict := scoreGate(t, virtualLoads, length, noGate), scoreGate(t, virtualLoads, length, noGate, tunny.WithStrictOrder())
	failsafe, failsafeBest := scorePeer(t, length, failsafeGates)
	limits, limitsBest := scorePeer(t, length, limitsGates)
	percent := func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
	var b strings.Builder
	b.WriteString(header("Load", "Measure", "Ours, no option", "Order of arrival", "failsafe-go", "go-concurrency-limits"))
	for i, load := range virtualLoads {
		b.WriteString(row(load.name, load.measure, percent(ours.shares[i]), percent(strict.shares[i]),
			percent(failsafe.shares[i])+" ("+percent(failsafeBest[i])+")", percent(limits.shares[i])+" ("+percent(limitsBest[i])+")"))
	}
	fmt.Fprintf(&b, "\nThe best of %d tunings of failsafe-go is: %s.\nThe best of %d of go-concurrency-limits is: %s.\n",
		len(failsafeGates), failsafe.name, len(limitsGates), limits.name)
	return b.String()
}

// renewalP99s returns the 99th percentile of latency at 0.7x, before and while
// workers that take 500 ms to build are replaced.
func renewalP99s(t *testing.T) (ours, puddles [2]time.Duration) {
	synctest.Test(t, func(*testing.T) {
		tr := usualTraffic(5 * time.Second)
		tr.Caller = loadtest.Stays
		calls, build := tr.Steady(0.7), loadtest.Worker(loadtest.Sleep).BuiltIn(500*time.Millisecond)
		p99s := func(serve loadtest.Server, renew func()) [2]time.Duration {
			before := calls.Offer(serve).Took(0.99)
			go renew()
			return [2]time.Duration{before, calls.Offer(serve).Took(0.99)}
		}
		p := must(tunny.NewOf(tr.Size, build))
		defer p.Close()
		ours = p99s(loadtest.Through(p), func() { check(p.Renew(background)) })
		serve, peer := openPuddle(tr.Size, build)
		defer peer.Close()
		puddles = p99s(serve, peer.Reset)
	})
	return ours, puddles
}

func TestNoLimiterAnswersBothAnOverloadAndABurstAsWell(t *testing.T) {
	const length = 2 * time.Second
	overloadAndBurst := virtualLoads[:2]
	ours := scoreGate(t, overloadAndBurst, length, noGate)
	for _, gate := range []loadGate{failsafeGates[0], limitsGates[0]} {
		peer := scoreGate(t, overloadAndBurst, length, gate, tunny.WithStrictOrder())
		assert.Greater(t, peer.shares[0], 0.5, "%s keeps answering", gate.name)
		assert.Greater(t, ours.sum(), peer.sum(), gate.name)
	}
}

func TestRenewDelaysCallsLessThanPuddlesReset(t *testing.T) {
	ours, puddles := renewalP99s(t)
	assert.Less(t, ours[1], puddles[1])
}

// TestWriteLoadsTable is how the benchmark gets at virtual time, which only a test can have.
func TestWriteLoadsTable(t *testing.T) {
	if *loadsTable == "" {
		t.Skip("needs -loads.table")
	}
	ours, puddles := renewalP99s(t)
	millis := func(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }
	text := limitersTable(t) + "\n" + header("p99 at 0.7x, with workers that take 500 ms to build", "Before", "While all are replaced") +
		row("ours, `Renew`", millis(ours[0]), millis(ours[1])) + row("puddle, `Reset`", millis(puddles[0]), millis(puddles[1]))
	require.NoError(t, os.WriteFile(*loadsTable, []byte(text), 0o644))
}
