package oteltunny_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

func TestAClosedPoolLeavesItsTotalsInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, newMetrics(t, "p", provider), 1)
		defer pool.Close()
		require.NoError(t, pool.Go(t.Context(), task{nap: 3 * time.Second}))
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := pool.Process(ctx, task{})
		require.Error(t, err)
		pool.Close()
		assert.Equal(t, map[string]float64{
			"tunny.jobs succeeded p": 1, "tunny.jobs cancelled p": 1, "tunny.worker.replaced p": 0,
			"tunny.job.wait.duration count p": 2, "tunny.job.wait.duration sum p": 2,
			"tunny.job.run.duration count p": 1, "tunny.job.run.duration sum p": 3,
		}, collect(reader))
	})
}

func TestMetricsHaveALanesPriorityAndNeverItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, provider := newProvider()
		pool := newPool(t, newMetrics(t, "p", provider), 1, withTaskLanes)
		defer pool.Close()
		for i, priority := range []int{5, 5, 0} {
			_, err := pool.Process(t.Context(), task{nap: time.Second, lane: tunny.Lane{Key: fmt.Sprint("tenant ", i), Priority: priority}})
			require.NoError(t, err)
		}
		pool.Close()
		assert.Equal(t, map[string]float64{
			"tunny.jobs succeeded p": 1, "tunny.jobs succeeded 5 p": 2, "tunny.worker.replaced p": 0,
			"tunny.job.wait.duration count p": 1, "tunny.job.wait.duration sum p": 0, "tunny.job.wait.duration count 5 p": 2, "tunny.job.wait.duration sum 5 p": 0,
			"tunny.job.run.duration count p": 1, "tunny.job.run.duration sum p": 1, "tunny.job.run.duration count 5 p": 2, "tunny.job.run.duration sum 5 p": 2,
		}, collect(reader))
	})
}

func TestEndlessPrioritiesMakeFewSeriesAndLoseNoJob(t *testing.T) {
	const callers, priorities = 4, 500
	reader, provider := newProvider()
	pool := newPool(t, newMetrics(t, "p", provider), callers, withTaskLanes)
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for priority := range priorities {
				_, err := pool.Process(t.Context(), task{lane: tunny.Lane{Priority: 1 + priority}})
				assert.NoError(t, err)
			}
		})
	}
	calling.Wait()
	pool.Close()

	want, got := map[string]int{"true p": callers * (priorities - 16)}, map[string]int{}
	for priority := range 16 {
		want[fmt.Sprint(1+priority, " p")] = callers
	}
	for name, value := range collect(reader) {
		if attributes, ok := strings.CutPrefix(name, "tunny.jobs succeeded "); ok {
			got[attributes] = int(value)
		}
	}
	assert.Equal(t, want, got)
}

func TestPrometheusTakesSeriesWithAndWithoutAPriority(t *testing.T) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	require.NoError(t, err)
	pool := newPool(t, newMetrics(t, "p", oteltunny.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter)))), 1, withTaskLanes)
	_, err = pool.Map(t.Context(), []task{{}, {lane: tunny.Lane{Priority: -1}}})
	require.NoError(t, err)
	pool.Close()

	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	assert.Contains(t, page.Body.String(), `tunny_jobs_total{tunny_job_outcome="succeeded",tunny_pool_name="p"} 1`)
	assert.Contains(t, page.Body.String(), `tunny_jobs_total{tunny_job_outcome="succeeded",tunny_lane_priority="-1",tunny_pool_name="p"} 1`)
}
