package oteltunny_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

// breakWorkers has n workers replaced.
func breakWorkers(t *testing.T, pool *taskPool, n int) {
	for range n {
		_, err := pool.Process(t.Context(), task{panics: true})
		require.Error(t, err)
		synctest.Wait()
	}
}

func TestLevelsFollowEachPoolByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		full, roomy := newPool(t, newMetrics(t, "full", provider), 2), newPool(t, newMetrics(t, "roomy", provider), 5)
		defer full.Close()
		defer roomy.Close()
		for range 5 {
			require.NoError(t, full.Go(t.Context(), task{nap: time.Second}))
		}
		require.NoError(t, roomy.Go(t.Context(), task{nap: time.Second}))
		synctest.Wait()
		go func() { _, _ = full.Process(context.Background(), task{}) }()
		synctest.Wait()
		assert.Equal(t, map[string]float64{
			"tunny.pool.size full": 2, "tunny.worker.busy full": 2, "tunny.worker.idle full": 0, "tunny.job.waiting full": 1, "tunny.job.queued full": 3,
			"tunny.pool.size roomy": 5, "tunny.worker.busy roomy": 1, "tunny.worker.idle roomy": 4, "tunny.job.waiting roomy": 0, "tunny.job.queued roomy": 0,
			"tunny.job.abandoned full": 0, "tunny.job.abandoned roomy": 0, "tunny.worker.replaced full": 0, "tunny.worker.replaced roomy": 0,
		}, collect(reader))
	})
}

func TestPoolsAddUpWhenAViewDropsTheirNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nameless := metric.NewView(metric.Instrument{Name: "*"}, metric.Stream{AttributeFilter: attribute.NewDenyKeysFilter("tunny.pool.name")})
		reader, provider := newProvider(metric.WithView(nameless))
		large, small := newPool(t, newMetrics(t, "large", provider), 8), newPool(t, newMetrics(t, "small", provider), 2)
		defer small.Close()
		assert.Subset(t, collect(reader), map[string]float64{"tunny.pool.size": 10, "tunny.worker.idle": 10})
		large.Close()
		assert.Subset(t, collect(reader), map[string]float64{"tunny.pool.size": 2, "tunny.worker.idle": 2})
	})
}

func TestAPoolWatchedTwiceIsCountedOnce(t *testing.T) {
	reader, provider := newProvider()
	metrics := newMetrics(t, "p", provider)
	pool := newPool(t, metrics, 3)
	defer pool.Close()
	require.NoError(t, oteltunny.Watch(metrics, pool))
	assert.Subset(t, collect(reader), map[string]float64{"tunny.pool.size p": 3})
}

func TestAnAbandonedJobIsReportedUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, newMetrics(t, "p", provider), 2, tunny.WithJobTimeout(time.Second))
		defer pool.Close()
		_, err := pool.Process(t.Context(), task{nap: 5 * time.Second})
		require.ErrorIs(t, err, tunny.ErrJobTimedOut)
		assert.Subset(t, collect(reader), map[string]float64{"tunny.job.abandoned p": 1, "tunny.worker.busy p": 1})
		time.Sleep(5 * time.Second)
		assert.Subset(t, collect(reader), map[string]float64{"tunny.job.abandoned p": 0, "tunny.worker.busy p": 0})
	})
}

func TestAPoolOfSizeZeroReportsZerosAndAClosedOneNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, newMetrics(t, "p", provider), 0)
		assert.Equal(t, map[string]float64{
			"tunny.pool.size p": 0, "tunny.worker.busy p": 0, "tunny.worker.idle p": 0, "tunny.job.waiting p": 0, "tunny.job.queued p": 0,
			"tunny.job.abandoned p": 0, "tunny.worker.replaced p": 0,
		}, collect(reader))
		pool.Close()
		assert.Equal(t, map[string]float64{"tunny.worker.replaced p": 0}, collect(reader))
		assert.Zero(t, pool.Stats(), "asking must count as no job")
	})
}

func TestAClosingPoolIsReportedUntilItsWorkIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, newMetrics(t, "p", provider), 1)
		defer pool.Close()
		for range 3 {
			require.NoError(t, pool.Go(t.Context(), task{nap: time.Second}))
		}
		go pool.Close()
		synctest.Wait()
		assert.Subset(t, collect(reader), map[string]float64{"tunny.worker.busy p": 1, "tunny.job.queued p": 2})
	})
}

func TestTheCountOfReplacedWorkersNeverFallsAsPoolsComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		for _, total := range []float64{2, 4, 6} {
			pool := newPool(t, newMetrics(t, "p", provider), 1)
			breakWorkers(t, pool, 2)
			pool.Close()
			assert.Subset(t, collect(reader), map[string]float64{"tunny.worker.replaced p": total})
			runtime.KeepAlive(pool)
			runtime.GC()
			assert.Subset(t, collect(reader), map[string]float64{"tunny.worker.replaced p": total})
		}
	})
}

func TestEachOfTwoReadersSeesEveryReplacedWorkerOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := metric.NewManualReader()
		first, provider := newProvider(metric.WithReader(second))
		pool := newPool(t, newMetrics(t, "p", provider), 1)
		defer pool.Close()
		for total := range 20 {
			var readers sync.WaitGroup
			for _, reader := range []metric.Reader{first, second} {
				readers.Go(func() {
					assert.Subset(t, collect(reader), map[string]float64{"tunny.worker.replaced p": float64(total)})
				})
			}
			readers.Wait()
			breakWorkers(t, pool, 1)
		}
	})
}

func TestAClosedPoolIsCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		metrics := newMetrics(t, "p", provider)
		pool := newPool(t, metrics, 1)
		require.NoError(t, pool.Go(t.Context(), task{nap: time.Second}))
		pool.Close()
		pointer := weak.Make(pool)
		synctest.Wait()
		runtime.GC()
		assert.Nil(t, pointer.Value())
		assert.NotContains(t, collect(reader), "tunny.pool.size p")
		runtime.KeepAlive(metrics)
	})
}
