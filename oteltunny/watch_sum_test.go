package oteltunny_test

import (
	"context"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

// A spy is a MeterProvider that shows each observation, which the SDK would add up.
type spy struct {
	noop.MeterProvider
	callbacks    sync.Map // by *spyRegistration
	unregistered chan struct{}
}

type spyMeter struct {
	noop.Meter
	spy *spy
}

type spyRegistration struct {
	noop.Registration
	spy *spy
}

type spyLevel struct {
	noop.Int64ObservableUpDownCounter
	name string
}

type sizeObserver struct {
	noop.Observer
	sizes []int64
}

func newSpy() *spy { return &spy{unregistered: make(chan struct{}, 8)} }

func (s *spy) Meter(string, ...metric.MeterOption) metric.Meter { return &spyMeter{spy: s} }

func (*spyMeter) Int64ObservableUpDownCounter(name string, _ ...metric.Int64ObservableUpDownCounterOption) (metric.Int64ObservableUpDownCounter, error) {
	return spyLevel{name: name}, nil
}

func (m *spyMeter) RegisterCallback(f metric.Callback, _ ...metric.Observable) (metric.Registration, error) {
	r := &spyRegistration{spy: m.spy}
	m.spy.callbacks.Store(r, f)
	return r, nil
}

func (r *spyRegistration) Unregister() error {
	r.spy.callbacks.Delete(r)
	r.spy.unregistered <- struct{}{}
	return nil
}

func (o *sizeObserver) ObserveInt64(level metric.Int64Observable, value int64, _ ...metric.ObserveOption) {
	if level.(spyLevel).name == "tunny.pool.size" {
		o.sizes = append(o.sizes, value)
	}
}

func (s *spy) sizes(t *testing.T) []int64 {
	var observer sizeObserver
	for _, f := range s.callbacks.Range {
		require.NoError(t, f.(metric.Callback)(t.Context(), &observer))
	}
	return observer.sizes
}

func TestPoolsThatShareANameAreObservedAsOneSum(t *testing.T) {
	provider := newSpy()
	metrics := newMetrics(t, "p", oteltunny.WithMeterProvider(provider))
	first, second := newPool(t, metrics, 1), newPool(t, metrics, 2)
	ofAnotherType := tunny.NewFuncOf(4, func(context.Context, string) (int, error) { return 0, nil })
	require.NoError(t, oteltunny.Watch(newMetrics(t, "p", oteltunny.WithMeterProvider(provider)), ofAnotherType))
	assert.Equal(t, []int64{7}, provider.sizes(t))
	first.Close()
	assert.Equal(t, []int64{6}, provider.sizes(t))
	second.Close()
	ofAnotherType.Close()
	assert.Empty(t, provider.sizes(t))
}

func TestOneNameUnderTwoProvidersIsNotAddedUp(t *testing.T) {
	first, second := newSpy(), newSpy()
	defer newPool(t, newMetrics(t, "p", oteltunny.WithMeterProvider(first)), 1).Close()
	defer newPool(t, newMetrics(t, "p", oteltunny.WithMeterProvider(second)), 2).Close()
	assert.Equal(t, []int64{1}, first.sizes(t))
	assert.Equal(t, []int64{2}, second.sizes(t))
}

func TestAProviderNeedNotBeComparable(t *testing.T) {
	provider := struct {
		*spy
		_ []int
	}{spy: newSpy()}
	defer newPool(t, newMetrics(t, "p", oteltunny.WithMeterProvider(provider)), 3).Close()
	assert.Equal(t, []int64{3}, provider.sizes(t))
}

func TestANameIsUnregisteredWithItsLastPoolAndCanBeWatchedAgain(t *testing.T) {
	provider := newSpy()
	metrics := newMetrics(t, "p", oteltunny.WithMeterProvider(provider))
	newPool(t, metrics, 1).Close()
	for len(provider.unregistered) == 0 {
		runtime.GC()
	}
	defer newPool(t, metrics, 2).Close()
	assert.Equal(t, []int64{2}, provider.sizes(t))
}
