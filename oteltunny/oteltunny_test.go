package oteltunny_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

// A task is a job that sleeps whatever its context says, and then ends as told.
type task struct {
	nap    time.Duration
	err    error
	panics bool
	lane   tunny.Lane
}

type taskPool = tunny.PoolOf[task, int]

func doTask(_ context.Context, t task) (int, error) {
	time.Sleep(t.nap)
	if t.panics {
		panic("kaboom")
	}
	return 0, t.err
}

var withTaskLanes = tunny.WithLanes(func(_ context.Context, t task) tunny.Lane { return t.lane })

func newProvider(opts ...metric.Option) (*metric.ManualReader, oteltunny.Option) {
	reader := metric.NewManualReader()
	return reader, oteltunny.WithMeterProvider(metric.NewMeterProvider(append(opts, metric.WithReader(reader))...))
}

func newMetrics(t *testing.T, name string, opts ...oteltunny.Option) *oteltunny.Metrics {
	metrics, err := oteltunny.New(name, opts...)
	require.NoError(t, err)
	return metrics
}

// newPool returns an observed and watched pool, which its caller must close.
func newPool(t *testing.T, metrics *oteltunny.Metrics, size int, opts ...tunny.Option) *taskPool {
	pool := tunny.NewFuncOf(size, doTask, append(opts, metrics.Observer(), tunny.WithErrorHandler(func(error) {}))...)
	require.NoError(t, oteltunny.Watch(metrics, pool))
	return pool
}

// collect returns each value under its metric's name and its attributes' values.
func collect(reader metric.Reader) map[string]float64 {
	var all metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &all); err != nil {
		panic(err)
	}
	values := map[string]float64{}
	put := func(name string, attributes attribute.Set, value float64) {
		words := []string{name}
		for _, a := range attributes.ToSlice() {
			words = append(words, a.Value.String())
		}
		values[strings.Join(words, " ")] = value
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					put(m.Name, p.Attributes, float64(p.Value))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					put(m.Name+" count", p.Attributes, float64(p.Count))
					put(m.Name+" sum", p.Attributes, p.Sum)
				}
			}
		}
	}
	return values
}

func TestBadArgumentsAreNamed(t *testing.T) {
	_, err := oteltunny.New("")
	assert.ErrorContains(t, err, "name")
	_, err = oteltunny.New("p", nil)
	assert.ErrorContains(t, err, "nil Option")
	_, err = oteltunny.New("p", oteltunny.WithMeterProvider(nil))
	assert.ErrorContains(t, err, "WithMeterProvider")
	_, err = oteltunny.New("p", oteltunny.WithTracerProvider(nil))
	assert.ErrorContains(t, err, "WithTracerProvider")
	assert.ErrorContains(t, oteltunny.Watch[int, int](nil, nil), "pool")
}
