package oteltunny_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

type napPool = tunny.PoolOf[time.Duration, int]

func nap(_ context.Context, d time.Duration) (int, error) {
	time.Sleep(d)
	return 0, nil
}

func newProvider() (*metric.ManualReader, oteltunny.Option) {
	reader := metric.NewManualReader()
	return reader, oteltunny.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
}

func newPool(t require.TestingT, name string, size int, provider oteltunny.Option) *napPool {
	metrics, err := oteltunny.New(name, provider)
	require.NoError(t, err)
	pool := tunny.NewFuncOf(size, nap, metrics.Observer())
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
			words = append(words, a.Value.AsString())
		}
		values[strings.Join(words, " ")] = value
	}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					put(m.Name, p.Attributes, float64(p.Value))
				}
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

func TestGaugesFollowEachPoolByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		full, roomy := newPool(t, "full", 2, provider), newPool(t, "roomy", 5, provider)
		defer full.Close()
		defer roomy.Close()
		for range 5 {
			require.NoError(t, full.Go(t.Context(), time.Second))
		}
		require.NoError(t, roomy.Go(t.Context(), time.Second))
		synctest.Wait()
		go func() { _, _ = full.Process(context.Background(), 0) }()
		synctest.Wait()
		assert.Equal(t, map[string]float64{
			"tunny.pool.size full": 2, "tunny.worker.busy full": 2, "tunny.worker.idle full": 0, "tunny.job.waiting full": 1, "tunny.job.queued full": 3,
			"tunny.pool.size roomy": 5, "tunny.worker.busy roomy": 1, "tunny.worker.idle roomy": 4, "tunny.job.waiting roomy": 0, "tunny.job.queued roomy": 0,
		}, collect(reader))
	})
}

func TestAClosedPoolLeavesItsTotalsInSecondsAndNoGauge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, "p", 1, provider)
		require.NoError(t, pool.Go(t.Context(), 3*time.Second))
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := pool.Process(ctx, 0)
		require.Error(t, err)
		pool.Close()
		assert.Equal(t, map[string]float64{
			"tunny.jobs succeeded p": 1, "tunny.jobs cancelled p": 1,
			"tunny.job.wait.duration count p": 2, "tunny.job.wait.duration sum p": 2,
			"tunny.job.run.duration count p": 1, "tunny.job.run.duration sum p": 3,
		}, collect(reader))
		runtime.KeepAlive(pool)
	})
}

func TestAClosedPoolIsCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, "p", 1, provider)
		require.NoError(t, pool.Go(t.Context(), time.Second))
		pool.Close()
		pointer := weak.Make(pool)
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, pointer.Value())
		assert.NotContains(t, collect(reader), "tunny.pool.size p")
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	_, err := oteltunny.New("")
	assert.ErrorContains(t, err, "name")
	_, err = oteltunny.New("p", oteltunny.WithMeterProvider(nil))
	assert.ErrorContains(t, err, "provider")
	assert.ErrorContains(t, oteltunny.Watch[int, int](nil, nil), "pool")
}
