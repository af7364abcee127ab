// Package oteltunny exports a tunny pool's metrics through OpenTelemetry.
//
//	metrics, err := oteltunny.New("thumbnails")
//	pool := tunny.NewFuncOf(8, resize, metrics.Observer())
//	err = oteltunny.Watch(metrics, pool)
//
// The observer feeds a counter and two histograms:
//
//	tunny.jobs               calls and jobs that have ended, by tunny.job.outcome
//	tunny.job.wait.duration  seconds until each started, or ended without starting
//	tunny.job.run.duration   seconds that each job which started ran
//
// Watch feeds five gauges: tunny.pool.size, tunny.worker.busy, tunny.worker.idle,
// tunny.job.waiting and tunny.job.queued. All have the attribute tunny.pool.name.
package oteltunny

import (
	"context"
	"errors"
	"runtime"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tunny/tunny"
)

const scope = "github.com/tunny/tunny/oteltunny"

var buckets = metric.WithExplicitBucketBoundaries(
	1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
	0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
	1, 2.5, 5, 10, 30, 60, 150, 300, 600,
)

var gauges = []struct {
	name, unit, description string
	read                    func(tunny.Stats) int
}{
	{"tunny.pool.size", "{worker}", "The limit on workers.", func(s tunny.Stats) int { return s.Size }},
	{"tunny.worker.busy", "{worker}", "Workers that have a job.", func(s tunny.Stats) int { return s.Busy }},
	{"tunny.worker.idle", "{worker}", "Workers ready for a job.", func(s tunny.Stats) int { return s.Idle }},
	{"tunny.job.waiting", "{job}", "Blocking calls that wait for a worker.", func(s tunny.Stats) int { return s.Waiting }},
	{"tunny.job.queued", "{job}", "Other jobs that wait for a worker.", func(s tunny.Stats) int { return s.Queued }},
}

// Option configures [New].
type Option func(*config)

type config struct{ provider metric.MeterProvider }

// WithMeterProvider replaces the default, the global MeterProvider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.provider = provider }
}

// Metrics is the instruments of one pool.
type Metrics struct {
	meter     metric.Meter
	jobs      metric.Int64Counter
	wait, run metric.Float64Histogram

	// Made once, so that recording a job allocates nothing.
	named     metric.MeasurementOption
	recordAs  []metric.RecordOption
	byOutcome [tunny.Rejected + 1][]metric.AddOption
}

// New makes the instruments for the pool called name. Give each open pool a
// name of its own, from a small set: a provider keeps every name it has seen.
func New(name string, opts ...Option) (*Metrics, error) {
	c := config{otel.GetMeterProvider()}
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("oteltunny: opts holds a nil Option")
		}
		opt(&c)
	}
	if name == "" {
		return nil, errors.New("oteltunny: name is empty")
	}
	if c.provider == nil {
		return nil, errors.New("oteltunny: WithMeterProvider: provider is nil")
	}

	pool := attribute.String("tunny.pool.name", name)
	m := &Metrics{meter: c.provider.Meter(scope), named: metric.WithAttributeSet(attribute.NewSet(pool))}
	m.recordAs = []metric.RecordOption{m.named}
	for outcome := range tunny.Rejected + 1 {
		attributes := attribute.NewSet(pool, attribute.String("tunny.job.outcome", outcome.String()))
		m.byOutcome[outcome] = []metric.AddOption{metric.WithAttributeSet(attributes)}
	}

	var errs [3]error
	m.jobs, errs[0] = m.meter.Int64Counter("tunny.jobs", metric.WithUnit("{job}"),
		metric.WithDescription("Calls and jobs that have ended."))
	m.wait, errs[1] = m.meter.Float64Histogram("tunny.job.wait.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("Time until a job started, or ended without starting."))
	m.run, errs[2] = m.meter.Float64Histogram("tunny.job.run.duration", metric.WithUnit("s"), buckets,
		metric.WithDescription("Time until a job that started returned or was abandoned."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return m, nil
}

// Observer returns the pool option that records each job.
func (m *Metrics) Observer() tunny.Option { return tunny.WithObserver(m.record) }

func (m *Metrics) record(ctx context.Context, job tunny.JobInfo) {
	m.jobs.Add(ctx, 1, m.byOutcome[job.Outcome]...)
	m.wait.Record(ctx, job.Wait.Seconds(), m.recordAs...)
	// On a coarse clock a job can run for no time, so its outcome has a say.
	if job.Run > 0 || job.Outcome == tunny.Succeeded || job.Outcome == tunny.Panicked {
		m.run.Record(ctx, job.Run.Seconds(), m.recordAs...)
	}
}

// Watch reports the gauges of pool, which for a classic pool is its PoolOf field.
//
// There is nothing to undo. Watch does not keep the pool from being collected,
// and reports nothing while it has no size, workers or work, as once it is closed.
func Watch[In, Out any](m *Metrics, pool *tunny.PoolOf[In, Out]) error {
	if m == nil || pool == nil {
		return errors.New("oteltunny: Watch needs both metrics and a pool")
	}
	instruments := make([]metric.Int64ObservableGauge, len(gauges))
	observables := make([]metric.Observable, len(gauges))
	for i, g := range gauges {
		instrument, err := m.meter.Int64ObservableGauge(g.name, metric.WithUnit(g.unit), metric.WithDescription(g.description))
		if err != nil {
			return err
		}
		instruments[i], observables[i] = instrument, instrument
	}

	watched := weak.Make(pool)
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		pool := watched.Value()
		if pool == nil {
			return nil
		}
		if stats := pool.Stats(); stats.Size+stats.Workers+stats.Waiting+stats.Queued > 0 {
			for i, g := range gauges {
				o.ObserveInt64(instruments[i], int64(g.read(stats)), m.named)
			}
		}
		return nil
	}, observables...)
	if err != nil {
		return err
	}
	runtime.AddCleanup(pool, func(r metric.Registration) {
		if err := r.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, registration)
	return nil
}
