//go:build !race

package oteltunny_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

// The race detector makes sync.Pool drop items, so allocations are counted without it.
func TestAJobThatGetsNoSpanAllocatesNothing(t *testing.T) {
	allocations := func(ctx context.Context, pool *taskPool, job task) float64 {
		return testing.AllocsPerRun(2000, func() { _, _ = pool.Process(ctx, job) })
	}
	for name, opts := range map[string][]tunny.Option{"plain": nil, "lanes": {withTaskLanes}} {
		t.Run(name, func(t *testing.T) {
			observed, unobserved := newTraced(t, 1, opts...), tunny.NewFuncOf(1, doTask, opts...)
			defer unobserved.Close()
			contexts := contextsWithNoRecordingSpan(observed.provider)
			contexts["past its limit"], _ = startRequest(observed.provider)
			job := task{lane: tunny.Lane{Key: "acme", Priority: 1000}}
			for name, ctx := range contexts {
				assert.Zero(t, allocations(ctx, observed.taskPool, job)-allocations(ctx, unobserved, job), name)
			}
		})
	}
}

func TestWithANoopProviderAJobUnderANewParentAllocatesNothing(t *testing.T) {
	_, meters := newProvider()
	observed := newPool(t, newMetrics(t, "p", meters, oteltunny.WithTracerProvider(noop.NewTracerProvider())), 1)
	defer observed.Close()
	unobserved := tunny.NewFuncOf(1, doTask)
	defer unobserved.Close()
	requests := sdktrace.NewTracerProvider()
	allocations := func(pool *taskPool) float64 {
		return testing.AllocsPerRun(2000, func() {
			ctx, _ := startRequest(requests)
			_, _ = pool.Process(ctx, task{})
		})
	}
	assert.Zero(t, allocations(observed)-allocations(unobserved))
}
