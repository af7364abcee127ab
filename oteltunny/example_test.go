package oteltunny_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

func Example() {
	reader := metric.NewManualReader() // or any exporter
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))

	metrics, err := oteltunny.New("squares")
	if err != nil {
		panic(err)
	}
	pool := tunny.NewFuncOf(4, func(_ context.Context, n int) (int, error) { return n * n, nil }, metrics.Observer())
	defer pool.Close()
	if err := oteltunny.Watch(metrics, pool); err != nil {
		panic(err)
	}
	fmt.Println(pool.Process(context.Background(), 7))

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		panic(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		fmt.Println(m.Name)
	}
	// Unordered output:
	// 49 <nil>
	// tunny.jobs
	// tunny.job.wait.duration
	// tunny.job.run.duration
	// tunny.pool.size
	// tunny.worker.busy
	// tunny.worker.idle
	// tunny.job.waiting
	// tunny.job.queued
	// tunny.job.abandoned
	// tunny.worker.replaced
}

func ExampleWithTracerProvider() {
	recorder := tracetest.NewSpanRecorder() // or any exporter
	provider := trace.NewTracerProvider(trace.WithSpanProcessor(recorder))

	metrics, err := oteltunny.New("cubes", oteltunny.WithTracerProvider(provider))
	if err != nil {
		panic(err)
	}
	pool := tunny.NewFuncOf(4, func(_ context.Context, n int) (int, error) { return n * n * n, nil }, metrics.Observer())
	defer pool.Close()

	ctx, request := provider.Tracer("server").Start(context.Background(), "request")
	fmt.Println(pool.Process(ctx, 3))
	request.End()

	for _, span := range recorder.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// 27 <nil>
	// tunny.wait
	// tunny.run
	// request
}
