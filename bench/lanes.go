package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tunny/tunny"
)

const laneLoadsMethod = `The loads run on virtual time, with 8 workers, jobs of 5 ms and random arrivals for 4 s. The floods offer
twice the pool's capacity between them, the quiet lane a fifth, and callers go after 100 ms. The 64 keys
offer 0.6 of capacity, and one of their jobs in ten is eleven times as long as the rest. Goodput is the job
time that went into answers in time, in all lanes, as a share of capacity. The other figures are for the
quiet lane, or for all 64 keys. Each peer has its best tuning for each load.

`

const laneCostMethod = `
The costs are for a job that does nothing, on real time: the median of a few runs with lanes and without.

`

// measureLanes returns the tables of the loads and of the costs, and draws the chart.
func measureLanes() (string, error) {
	chart, err := filepath.Abs(filepath.Join(*docs, "lanes.png"))
	if err != nil {
		return "", err
	}
	loads, err := tableFromTest("TestWriteLanesTable", "-lanes.table", "-lanes.chart", chart)
	if err != nil {
		return "", err
	}
	return printed(laneLoadsMethod+loads) + printed(laneCostMethod+laneCostTable()), nil
}

const allAtOnce = "all waiting at once"

// A laneCost is a way to put jobs through a pool, timed with lanes and without.
type laneCost struct {
	path             string
	shape            shape
	runs, jobs, keys int
	run              func(p *tunny.PoolOf[int, int], s shape, n int)
}

func callEach(p *tunny.PoolOf[int, int], s shape, n int) {
	s.each(func(i int) { must(p.Process(background, i)) })(n)
}

func queueEach(p *tunny.PoolOf[int, int], s shape, n int) {
	s.each(func(i int) { check(p.Go(background, i)) })(n)
}

func queueAllAtOnce(p *tunny.PoolOf[int, int], s shape, n int) {
	p.SetSize(0)
	queueEach(p, s, n)
	p.SetSize(s.workers)
}

func (c laneCost) nanos(opts ...tunny.Option) float64 {
	if c.shape.note == allAtOnce {
		opts = append(opts, tunny.WithQueueSize(c.jobs))
	}
	return timeOnce(perRun(ourName, func(s shape, n int) {
		p := ourPool(s, opts...)
		c.run(p, s, n)
		p.Close()
	}), c.shape, c.jobs).nanos
}

func laneCostTable() string {
	const million = 1_000_000
	keys := make([]string, million)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	var b strings.Builder
	b.WriteString(header("Path", "Shape", "Keys", "No lanes, ns", "Lanes, ns", "More, ns"))
	for _, c := range []laneCost{
		{"Process", shape{callers: 1, workers: 10}, 5, 200_000, 10, callEach},
		{"Process", shape{callers: 64, workers: 64}, 5, 200_000, 10, callEach},
		{"Process", shape{callers: 64, workers: 2}, 5, 200_000, 10, callEach},
		{"Go", shape{callers: 1, workers: 2}, 5, million, 10, queueEach},
		{"Go", shape{callers: 1, workers: 2, note: "a full queue at a time"}, 3, million, million, queueEach},
		{"Go", shape{callers: 1, workers: 2, note: allAtOnce}, 3, million, million, queueAllAtOnce},
	} {
		lanes := tunny.WithLanes(func(_ context.Context, i int) tunny.Lane { return tunny.Lane{Key: keys[i%c.keys]} })
		var without, with, more []float64
		for i := range c.runs {
			without, with = append(without, c.nanos()), append(with, c.nanos(lanes))
			more = append(more, with[i]-without[i])
		}
		whole := func(figures []float64) string { return fmt.Sprintf("%.0f", median(figures)) }
		b.WriteString(row(c.path, c.shape.String(), strconv.Itoa(c.keys), whole(without), whole(with), whole(more)))
	}
	return b.String()
}
