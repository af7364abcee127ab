package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAScrapeShowsThePoolsValues(t *testing.T) {
	pool, metrics, err := newPool()
	require.NoError(t, err)
	defer pool.Close()
	server := httptest.NewServer(metrics)
	defer server.Close()
	for _, d := range []time.Duration{0, 0, 0, -1} {
		_, _ = pool.Process(t.Context(), d)
	}

	response, err := http.Get(server.URL + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	for _, line := range []string{
		`tunny_pool_size{.*tunny_pool_name="naps"} 4`,
		`tunny_worker_busy{.*} 0`,
		`tunny_worker_idle{.*} 4`,
		`tunny_job_waiting{.*} 0`,
		`tunny_job_queued{.*} 0`,
		`tunny_job_abandoned{.*} 0`,
		`tunny_worker_replaced_total{.*} 0`,
		`# TYPE tunny_pool_size gauge`,
		`tunny_jobs_total{.*tunny_job_outcome="succeeded".*} 3`,
		`tunny_jobs_total{.*tunny_job_outcome="failed".*} 1`,
		`tunny_job_wait_duration_seconds_count{.*} 4`,
		`tunny_job_run_duration_seconds_bucket{.*le="600"} 4`,
	} {
		assert.Regexp(t, "(?m)^"+line+"$", string(page))
	}
}
