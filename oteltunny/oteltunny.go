// Package oteltunny exports a tunny pool's metrics and spans through OpenTelemetry.
//
//	metrics, err := oteltunny.New("thumbnails")
//	pool := tunny.NewFuncOf(8, resize, metrics.Observer())
//	err = oteltunny.Watch(metrics, pool)
//
// The observer feeds a counter and two histograms, and adds the spans tunny.wait
// and tunny.run under a caller's recording span:
//
//	tunny.jobs               calls and jobs that have ended, by tunny.job.outcome
//	tunny.job.wait.duration  seconds until each started, or ended without starting
//	tunny.job.run.duration   seconds that each job which started ran
//
// Watch feeds the counter tunny.worker.replaced, and six UpDownCounters:
// tunny.pool.size, tunny.worker.busy, tunny.worker.idle, tunny.job.waiting,
// tunny.job.queued and tunny.job.abandoned. All have the attribute tunny.pool.name.
package oteltunny

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/tunny/tunny"
)

const scope = "github.com/tunny/tunny/oteltunny"

const (
	poolNameKey      attribute.Key = "tunny.pool.name"
	outcomeKey       attribute.Key = "tunny.job.outcome"
	laneKey          attribute.Key = "tunny.lane.key" // for spans alone: on a metric, each key would be a series
	priorityKey      attribute.Key = "tunny.lane.priority"
	otherPriorityKey attribute.Key = "tunny.lane.other_priority"
)

// Option configures [New].
type Option func(*config)

type config struct {
	meterProvider  metric.MeterProvider
	tracerProvider trace.TracerProvider
}

// WithMeterProvider replaces the default, the global MeterProvider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meterProvider = provider }
}

// WithTracerProvider replaces the default, the global TracerProvider. For no
// spans, give it one from go.opentelemetry.io/otel/trace/noop.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracerProvider = provider }
}

// Metrics is the instruments and the tracer of one pool.
type Metrics struct {
	pool     attribute.KeyValue
	provider metric.MeterProvider
	jobs     *jobMetrics
	spans    *jobSpans
}

// New makes the instruments for the pool called name. Take names from a small set,
// since a provider keeps every name it has seen. Pools that share one are added up.
func New(name string, opts ...Option) (*Metrics, error) {
	c := config{otel.GetMeterProvider(), otel.GetTracerProvider()}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("oteltunny: opts holds a nil Option")
		}
		opt(&c)
	}
	switch {
	case name == "":
		return nil, errors.New("oteltunny: name is empty")
	case c.meterProvider == nil:
		return nil, errors.New("oteltunny: WithMeterProvider: provider is nil")
	case c.tracerProvider == nil:
		return nil, errors.New("oteltunny: WithTracerProvider: provider is nil")
	}

	pool := poolNameKey.String(name)
	jobs, err := newJobMetrics(c.meterProvider.Meter(scope), pool)
	if err != nil {
		return nil, err
	}
	return &Metrics{pool: pool, provider: c.meterProvider, jobs: jobs, spans: &jobSpans{tracer: c.tracerProvider.Tracer(scope), pool: pool}}, nil
}

// Observer returns the pool option that records each job's metrics.
//
// If the caller's context has a recording span, it also adds a span for the job's
// wait and one for its run. Under one parent, the first 64 jobs get them, and after
// those the first 16 that fail or panic. A job that gets no span allocates nothing.
func (m *Metrics) Observer() tunny.Option {
	return tunny.WithObserver(func(ctx context.Context, job tunny.JobInfo) {
		m.spans.record(ctx, job) // first, since it takes the present for the job's end
		m.jobs.record(ctx, job)
	})
}

// started reports whether a job reached a worker. On a coarse clock it can run for
// no time, so its outcome has a say.
func started(job tunny.JobInfo) bool {
	return job.Run > 0 || job.Outcome == tunny.Succeeded || job.Outcome == tunny.Panicked
}
