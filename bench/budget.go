package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tunny/tunny"
)

const (
	budgetTotal = 256
	budgetLasts = 2 * time.Second
	smallCost   = 1
)

type costedJob = func(context.Context, int64) (struct{}, error)

// A costMeter runs jobs that ignore their context, and adds up their costs.
type costMeter struct {
	mu        sync.Mutex
	now, peak int64
	used      float64 // cost times seconds
	end       time.Time
}

func (m *costMeter) run(_ context.Context, cost int64) (struct{}, error) {
	length := time.Duration(5+cost/2) * time.Millisecond
	m.mu.Lock()
	m.now += cost
	m.peak = max(m.peak, m.now)
	m.used += float64(cost) * max(0, min(length, time.Until(m.end))).Seconds()
	m.mu.Unlock()
	time.Sleep(length)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now -= cost
	return struct{}{}, nil
}

func behindSemaphore(job costedJob) costedJob {
	room := semaphore.NewWeighted(budgetTotal)
	return func(ctx context.Context, cost int64) (struct{}, error) {
		if err := room.Acquire(ctx, cost); err != nil {
			return struct{}{}, err
		}
		defer room.Release(cost)
		return job(ctx, cost)
	}
}

// floodAndTime returns the sorted latencies of small jobs beside a flood of large ones.
func floodAndTime(call costedJob, end time.Time) (latencies []time.Duration) {
	var flood sync.WaitGroup
	for i := range 24 {
		flood.Go(func() {
			for time.Now().Before(end) {
				ctx, hangUp := context.WithCancel(background)
				timer := time.AfterFunc(time.Duration(100+5*i)*time.Millisecond, hangUp)
				_, _ = call(ctx, int64(20+40*(i%3))) // many hang up
				timer.Stop()
				hangUp()
			}
		})
	}
	for time.Now().Before(end) {
		time.Sleep(10 * time.Millisecond)
		begin := time.Now()
		must(call(background, smallCost))
		latencies = append(latencies, time.Since(begin).Round(100*time.Microsecond))
	}
	flood.Wait()
	slices.Sort(latencies)
	return latencies
}

func budgetRow(name string, inside, outside func(costedJob) costedJob, opts ...tunny.Option) string {
	meter := &costMeter{end: time.Now().Add(budgetLasts)}
	tenants := tunny.WithLanes(func(_ context.Context, cost int64) tunny.Lane { return tunny.Lane{Key: fmt.Sprint(cost == smallCost)} })
	pool := tunny.NewFuncOf(16, inside(meter.run), append(opts, tenants)...)
	small := floodAndTime(outside(pool.Process), meter.end)
	pool.Close()
	use := fmt.Sprintf("%.0f%%", 100*meter.used/budgetTotal/budgetLasts.Seconds())
	return row(name, fmt.Sprint(meter.peak), use, small[len(small)/2].String(), slices.Max(small).String())
}

func measureBudget() (string, error) {
	bare := func(job costedJob) costedJob { return job }
	return printed(header("Limit of 256", "Peak cost", "Use", "Small job, median", "Slowest") +
		budgetRow("WithBudget", bare, bare, tunny.WithBudget(budgetTotal, func(cost int64) int64 { return cost })) +
		budgetRow("semaphore in the job", behindSemaphore, bare) +
		budgetRow("semaphore around the call", bare, behindSemaphore)), nil
}
