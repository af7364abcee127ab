package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tunny/tunny"
)

const chainDepth = 1000

// A chain is jobs that each give their own pool the next.
type chain struct {
	name string
	next func(ctx context.Context, p *intPool, left int)
}

var chains = []chain{
	{"nested `Process`", func(ctx context.Context, p *intPool, left int) { must(p.Process(ctx, left)) }},
	{"nested `Submit` and `Wait`", func(ctx context.Context, p *intPool, left int) { must(must(p.Submit(ctx, left)).Wait(ctx)) }},
	{"nested `Map`", func(ctx context.Context, p *intPool, left int) { must(p.Map(ctx, []int{left})) }},
	{"a job resubmits itself, `WithoutCancel`", func(ctx context.Context, p *intPool, left int) {
		must(p.Submit(context.WithoutCancel(ctx), left))
	}},
}

// run returns when all n jobs have ended. The last of them calls atEnd.
func (c chain) run(n int, atEnd func()) {
	reached := make(chan struct{})
	var p *intPool
	p = tunny.NewFuncOf(2, func(ctx context.Context, left int) (int, error) {
		if left > 1 {
			c.next(ctx, p, left-1)
			return 0, nil
		}
		atEnd()
		close(reached)
		return 0, nil
	})
	defer p.Close()
	must(p.Process(background, n))
	<-reached
}

func (c chain) time(n int) time.Duration {
	return medianTime(func() time.Duration {
		return timed(func() { c.run(n, func() {}) })
	})
}

// peakBytes has a run of its own, since looking at memory takes time.
func (c chain) peakBytes(n int) float64 {
	before := footprintNow()
	var peak footprint
	c.run(n, func() { peak = footprintNow() })
	return peak.bytes - before.bytes
}

func (c chain) row() string {
	usual, tenfold := c.time(chainDepth), c.time(10*chainDepth)
	kilobytes := func(n int) string { return fmt.Sprintf("%.0f", c.peakBytes(n)/1000) }
	return row(c.name, fmt.Sprint(chainDepth), threeDigits(usual), threeDigits(tenfold), fmt.Sprintf("%.1f", float64(tenfold)/float64(usual)),
		kilobytes(chainDepth), kilobytes(10*chainDepth))
}
