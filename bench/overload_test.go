package main

import (
	"context"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/loadtest"
)

// offerAtOnce gives the requests so long that a busy machine fails none.
func offerAtOnce(b backend, n int) loadtest.Calls {
	const patience = time.Minute
	return service{backend: b}.offer(requests(1, 0, patience).Burst(n, 0), patience)
}

func TestEveryBackendAnswersAfterAllOfTheHandlersWork(t *testing.T) {
	for _, b := range backends {
		calls := offerAtOnce(b, serviceWorkers)
		assert.Zero(t, calls.Failed(), b.name)
		assert.GreaterOrEqual(t, calls.Took(0), workBefore+serviceJob+workAfter, b.name)
	}
}

func TestARefusalIsNoAnswer(t *testing.T) {
	refusing := backend{"refusing", func(int, func()) (backendCall, func()) {
		return func(context.Context) error { return assert.AnError }, func() {}
	}}
	call := offerAtOnce(refusing, 1)[0]
	assert.ErrorIs(t, call.Err, errUnavailable)
	assert.False(t, call.Answered())
}

func TestTheChartTakesBackendsThatAnswerNothing(t *testing.T) {
	var curves []curve
	for _, b := range backends {
		curves = append(curves, curve{service{backend: b}, make([]trial, len(loads))})
	}
	require.NoError(t, drawOverload(curves, filepath.Join(t.TempDir(), "chart.png")))
}

func TestARunThatSaturatedTheCoresIsAnError(t *testing.T) {
	saturated := []trial{{coresBusy: float64(runtime.GOMAXPROCS(0))}}
	assert.Error(t, checkCores([]curve{{service{}, saturated}}))
	assert.NoError(t, checkCores([]curve{{service{onCPU: true}, saturated}}))
	assert.NoError(t, checkCores([]curve{{service{}, []trial{{coresBusy: 0.5}}}}))
}
