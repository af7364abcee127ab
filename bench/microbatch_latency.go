package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/loadtest"
)

const (
	batchWorkers = 2
	batchCost    = 2 * time.Millisecond
	itemCost     = 20 * time.Microsecond
)

var (
	callRates   = []int{100, 2000, 20_000}
	loaderWaits = []time.Duration{0, time.Millisecond / 2, time.Millisecond, 2 * time.Millisecond, 4 * time.Millisecond}
)

// medianLatency makes calls at random moments, rate of them a second. The backend
// takes batchWorkers batches at once, since the loaders set no limit of their own.
func medianLatency(g gatherer, rate int, runTime time.Duration) time.Duration {
	backend, over := make(chan struct{}, batchWorkers), time.Now().Add(runTime+2*loaderDefaultWait)
	call, shut := g.open(batchWorkers, func(items []int) {
		backend <- struct{}{}
		if time.Now().Before(over) { // a loader that has fallen behind would take many seconds to catch up
			time.Sleep(batchCost + time.Duration(len(items))*itemCost)
		}
		<-backend
	})
	defer shut()

	traffic := loadtest.Usual(loadtest.Even, loadtest.Uncancellable, runTime, 1)
	traffic.Size, traffic.Mean = rate, time.Second
	calls := traffic.Steady(1)
	latencies := make([]float64, len(calls))
	var made atomic.Int64
	calls.Offer(func(ctx context.Context, _ time.Duration) error {
		// Timed here, since the timer that starts a call may be a millisecond late.
		i, begin := int(made.Add(1)-1), time.Now()
		must(call(ctx, i))
		latencies[i] = float64(time.Since(begin))
		return nil
	})
	return time.Duration(median(latencies))
}

// latencyTable gives each loader its default wait, and its best at each rate.
func latencyTable(latency func(g gatherer, rate int) time.Duration) string {
	millis := func(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()*1000) }
	var b strings.Builder
	b.WriteString(header("Calls a second", "Ours, median ms", "dataloadgen", "At its best wait", "dataloader", "At its best wait"))
	for _, rate := range callRates {
		cells := []string{fmt.Sprint(rate), millis(latency(ourBatcher, rate))}
		for _, waiting := range []func(time.Duration) gatherer{dataloadgenWaiting, dataloaderWaiting} {
			byDefault := latency(waiting(loaderDefaultWait), rate)
			best, bestWait := byDefault, loaderDefaultWait
			for _, wait := range loaderWaits {
				if took := latency(waiting(wait), rate); took < best {
					best, bestWait = took, wait
				}
			}
			cells = append(cells, millis(byDefault), fmt.Sprintf("%s, waiting %v", millis(best), bestWait))
		}
		b.WriteString(row(cells...))
	}
	return b.String()
}

// measureMicrobatch returns the section of the page that the speed tables do not cover.
func measureMicrobatch() (string, error) {
	latencies := latencyTable(func(g gatherer, rate int) time.Duration { return medianLatency(g, rate, 600*time.Millisecond) })
	return printed(fmt.Sprintf("Random arrivals on %d workers. A batch of up to %d sleeps for %v, and %v an item.\n\n%s\n",
		batchWorkers, maxBatch, batchCost, itemCost, latencies) +
		"Each caller inserts a row into a SQLite file, with `synchronous=FULL`, and waits until it is durable.\n\n" + sqliteTable()), nil
}
