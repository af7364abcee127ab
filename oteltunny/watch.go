package oteltunny

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/tunny/tunny"
)

// levels are UpDownCounters rather than gauges, so that pools add up when a view
// drops their names.
var levels = [...]struct {
	name, unit, description string
	read                    func(tunny.Stats) int
}{
	{"tunny.pool.size", "{worker}", "The limit on workers.", func(s tunny.Stats) int { return s.Size }},
	{"tunny.worker.busy", "{worker}", "Workers that have a job.", func(s tunny.Stats) int { return s.Busy }},
	{"tunny.worker.idle", "{worker}", "Workers ready for a job.", func(s tunny.Stats) int { return s.Idle }},
	{"tunny.job.waiting", "{job}", "Blocking calls that wait for a worker.", func(s tunny.Stats) int { return s.Waiting }},
	{"tunny.job.queued", "{job}", "Other jobs that wait for a worker.", func(s tunny.Stats) int { return s.Queued }},
	{"tunny.job.abandoned", "{job}", "Jobs that run on after they were given up.", func(s tunny.Stats) int { return s.Abandoned }},
}

// Watch reports the Stats of pool, which for a classic pool is its PoolOf field.
//
// There is nothing to undo. Watch does not keep the pool from being collected, and
// the UpDownCounters stop once it has closed. Watching it again with m does nothing.
func Watch[In, Out any](m *Metrics, pool *tunny.PoolOf[In, Out]) error {
	if m == nil || pool == nil {
		return errors.New("oteltunny: Watch needs both metrics and a pool")
	}
	w := &watcher[In, Out]{pool: weak.Make(pool), named: metric.WithAttributes(m.pool)}
	if _, again := m.watched.LoadOrStore(w.pool, nil); again {
		return nil
	}
	registration, err := w.register(m.meter)
	if err != nil {
		m.watched.Delete(w.pool)
		return err
	}
	runtime.AddCleanup(pool, func(r metric.Registration) {
		m.watched.Delete(w.pool)
		if err := r.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, registration)
	return nil
}

// A watcher reads one pool's Stats at each collection.
type watcher[In, Out any] struct {
	pool   weak.Pointer[tunny.PoolOf[In, Out]]
	named  metric.MeasurementOption
	levels [len(levels)]metric.Int64ObservableUpDownCounter

	// An observable counter would fall when a pool went away, which passes for a reset
	// if another shares its series. So each collection adds to an ordinary one.
	replaced metric.Int64Counter

	mu              sync.Mutex // readers may collect at the same time
	replacedCounted uint64
}

func (w *watcher[In, Out]) register(meter metric.Meter) (metric.Registration, error) {
	var err error
	w.replaced, err = meter.Int64Counter("tunny.worker.replaced", metric.WithUnit("{worker}"),
		metric.WithDescription("Workers that were retired to be replaced."))
	if err != nil {
		return nil, err
	}
	observables := make([]metric.Observable, len(levels))
	for i, level := range levels {
		w.levels[i], err = meter.Int64ObservableUpDownCounter(level.name, metric.WithUnit(level.unit), metric.WithDescription(level.description))
		if err != nil {
			return nil, err
		}
		observables[i] = w.levels[i]
	}
	return meter.RegisterCallback(w.observe, observables...)
}

func (w *watcher[In, Out]) observe(ctx context.Context, o metric.Observer) error {
	pool := w.pool.Value()
	if pool == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	stats := pool.Stats()
	w.replaced.Add(ctx, int64(stats.Replaced-w.replacedCounted), w.named)
	w.replacedCounted = stats.Replaced
	if stats.Size+stats.Workers+stats.Waiting+stats.Queued+stats.Abandoned == 0 && isClosed(pool) {
		return nil
	}
	for i, level := range levels {
		o.ObserveInt64(w.levels[i], int64(level.read(stats)), w.named)
	}
	return nil
}

// isClosed asks with a Stream of nothing, which a closed pool refuses and no pool counts.
func isClosed[In, Out any](pool *tunny.PoolOf[In, Out]) bool {
	for _, err := range pool.Stream(context.Background(), func(func(In) bool) {}) {
		return errors.Is(err, tunny.ErrPoolNotRunning)
	}
	return false
}
