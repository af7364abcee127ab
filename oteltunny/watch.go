package oteltunny

import (
	"context"
	"errors"
	"reflect"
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
// Pools that share a name and a MeterProvider are reported as one sum.
//
// There is nothing to undo. Watch does not keep the pool from being collected, and
// the UpDownCounters stop once it has closed. Watching it again does nothing.
func Watch[In, Out any](m *Metrics, pool *tunny.PoolOf[In, Out]) error {
	if m == nil || pool == nil {
		return errors.New("oteltunny: Watch needs both metrics and a pool")
	}
	key := watchKey{m.provider, m.pool.Value.AsString()}
	if !reflect.ValueOf(m.provider).Comparable() { // it would panic as a map's key
		key.provider = m
	}
	watchersMu.Lock()
	defer watchersMu.Unlock()
	w := watchers[key]
	if w == nil {
		w = &watcher{key: key, named: metric.WithAttributes(m.pool), pools: map[statsSource]uint64{}}
		if err := w.register(m.provider.Meter(scope)); err != nil {
			return err
		}
		watchers[key] = w
	}
	var source statsSource = weakPool[In, Out]{weak.Make(pool)}
	if w.add(source) {
		runtime.AddCleanup(pool, w.forget, source)
	}
	return nil
}

// The metric API forbids two observations with the same attributes, even from two
// callbacks. So each name has one watcher, however many Metrics were made for it.
var (
	watchersMu sync.Mutex // never taken in a callback, whose caller holds a lock that registering needs
	watchers   = map[watchKey]*watcher{}
)

type watchKey struct {
	provider any
	name     string
}

// A watcher adds up its pools' Stats at each collection.
type watcher struct {
	key          watchKey
	named        metric.MeasurementOption
	levels       [len(levels)]metric.Int64ObservableUpDownCounter
	registration metric.Registration

	// An observable counter would fall when a pool went away, which passes for a reset.
	// So each collection adds to an ordinary one.
	replaced metric.Int64Counter

	mu    sync.Mutex             // readers may collect at the same time
	pools map[statsSource]uint64 // the replaced workers that have been counted
}

func (w *watcher) add(pool statsSource) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	counted, known := w.pools[pool]
	w.pools[pool] = counted
	return !known
}

func (w *watcher) forget(pool statsSource) {
	watchersMu.Lock()
	defer watchersMu.Unlock()
	w.mu.Lock()
	delete(w.pools, pool)
	left := len(w.pools)
	w.mu.Unlock()
	if left > 0 {
		return
	}
	delete(watchers, w.key)
	if err := w.registration.Unregister(); err != nil {
		otel.Handle(err)
	}
}

func (w *watcher) register(meter metric.Meter) error {
	var err error
	w.replaced, err = meter.Int64Counter("tunny.worker.replaced", metric.WithUnit("{worker}"),
		metric.WithDescription("Workers that were retired to be replaced."))
	if err != nil {
		return err
	}
	observables := make([]metric.Observable, len(levels))
	for i, level := range levels {
		w.levels[i], err = meter.Int64ObservableUpDownCounter(level.name, metric.WithUnit(level.unit), metric.WithDescription(level.description))
		if err != nil {
			return err
		}
		observables[i] = w.levels[i]
	}
	w.registration, err = meter.RegisterCallback(w.observe, observables...)
	return err
}

func (w *watcher) observe(ctx context.Context, o metric.Observer) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var sums [len(levels)]int64
	anyActive := false
	for pool, counted := range w.pools {
		stats, active := pool.stats()
		anyActive = anyActive || active
		if stats.Replaced >= counted { // a pool that is garbage has none
			w.replaced.Add(ctx, int64(stats.Replaced-counted), w.named)
			w.pools[pool] = stats.Replaced
		}
		for i, level := range levels {
			sums[i] += int64(level.read(stats))
		}
	}
	if anyActive {
		for i, sum := range sums {
			o.ObserveInt64(w.levels[i], sum, w.named)
		}
	}
	return nil
}

// A statsSource is a pool of any type. It is active until it has closed and done its work.
type statsSource interface {
	stats() (stats tunny.Stats, active bool)
}

type weakPool[In, Out any] struct {
	pointer weak.Pointer[tunny.PoolOf[In, Out]]
}

func (p weakPool[In, Out]) stats() (tunny.Stats, bool) {
	pool := p.pointer.Value()
	if pool == nil {
		return tunny.Stats{}, false
	}
	s := pool.Stats()
	return s, s.Size+s.Workers+s.Waiting+s.Queued+s.Abandoned > 0 || !isClosed(pool)
}

// isClosed asks with a Stream of nothing, which a closed pool refuses and no pool counts.
func isClosed[In, Out any](pool *tunny.PoolOf[In, Out]) bool {
	for _, err := range pool.Stream(context.Background(), func(func(In) bool) {}) {
		return errors.Is(err, tunny.ErrPoolNotRunning)
	}
	return false
}
