// Prometheus keeps a pool busy, and serves its metrics on loopback:
//
//	curl http://127.0.0.1:9464/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

func nap(_ context.Context, d time.Duration) (time.Duration, error) {
	if d < 0 {
		return 0, errors.New("cannot nap backwards")
	}
	time.Sleep(d)
	return d, nil
}

// newPool returns a pool, and the handler that serves its metrics.
func newPool() (*tunny.PoolOf[time.Duration, time.Duration], http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return nil, nil, err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))

	metrics, err := oteltunny.New("naps", oteltunny.WithMeterProvider(provider))
	if err != nil {
		return nil, nil, err
	}
	pool := tunny.NewFuncOf(4, nap, metrics.Observer())
	return pool, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), oteltunny.Watch(metrics, pool)
}

func main() {
	port := flag.Int("port", 9464, "the port on 127.0.0.1, or 0 for any")
	flag.Parse()
	pool, metrics, err := newPool()
	if err != nil {
		log.Fatal(err)
	}
	for range 6 {
		go func() {
			for { // about one call in ten fails, which the metrics show
				_, _ = pool.Process(context.Background(), rand.N(100*time.Millisecond)-10*time.Millisecond)
			}
		}()
	}

	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("metrics at http://%s/metrics\n", listener.Addr())
	server := &http.Server{Handler: metrics, ReadTimeout: 10 * time.Second}
	log.Fatal(server.Serve(listener))
}
