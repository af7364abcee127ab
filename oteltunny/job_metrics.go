package oteltunny

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tunny/tunny"
)

// maxPriorities bounds the series of a pool whose priorities are computed, as from a deadline.
const maxPriorities = 16

var buckets = metric.WithExplicitBucketBoundaries(
	1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
	0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
	1, 2.5, 5, 10, 30, 60, 150, 300, 600,
)

// jobMetrics is the instruments that each job feeds as it ends.
type jobMetrics struct {
	ended     metric.Int64Counter
	wait, run metric.Float64Histogram

	pool            attribute.KeyValue
	defaultPriority *series
	priorities      [maxPriorities]atomic.Pointer[series] // filled from the front, as they are seen
	otherPriorities *series
}

// A series is the attributes for jobs of one priority. They are made once, so that
// recording a job allocates nothing.
type series struct {
	priority  int
	durations []metric.RecordOption
	byOutcome [tunny.Rejected + 1][]metric.AddOption
}

func newSeries(priority int, attributes ...attribute.KeyValue) *series {
	s := &series{priority: priority, durations: []metric.RecordOption{metric.WithAttributes(attributes...)}}
	for outcome := range tunny.Rejected + 1 {
		withOutcome := append(slices.Clip(attributes), outcomeKey.String(outcome.String()))
		s.byOutcome[outcome] = []metric.AddOption{metric.WithAttributes(withOutcome...)}
	}
	return s
}

func newJobMetrics(meter metric.Meter, pool attribute.KeyValue) (*jobMetrics, error) {
	m := &jobMetrics{pool: pool, defaultPriority: newSeries(0, pool), otherPriorities: newSeries(0, pool, otherPriorityKey.Bool(true))}
	var errs [3]error
	m.ended, errs[0] = meter.Int64Counter("tunny.jobs", metric.WithUnit("{job}"),
		metric.WithDescription("Calls and jobs that have ended."))
	m.wait, errs[1] = meter.Float64Histogram("tunny.job.wait.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("Time until a job started, or ended without starting."))
	m.run, errs[2] = meter.Float64Histogram("tunny.job.run.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("Time until a job that started returned or was abandoned."))
	return m, errors.Join(errs[:]...)
}

func (m *jobMetrics) record(ctx context.Context, job tunny.JobInfo) {
	s := m.seriesFor(job.Lane.Priority)
	m.ended.Add(ctx, 1, s.byOutcome[job.Outcome]...)
	m.wait.Record(ctx, job.Wait.Seconds(), s.durations...)
	if started(job) {
		m.run.Record(ctx, job.Run.Seconds(), s.durations...)
	}
}

func (m *jobMetrics) seriesFor(priority int) *series {
	if priority == 0 {
		return m.defaultPriority
	}
	for i := range m.priorities {
		slot := &m.priorities[i]
		if slot.Load() == nil {
			// If another job fills the slot first, it holds our priority or we try the next.
			slot.CompareAndSwap(nil, newSeries(priority, m.pool, priorityKey.Int(priority)))
		}
		if s := slot.Load(); s.priority == priority {
			return s
		}
	}
	return m.otherPriorities
}
