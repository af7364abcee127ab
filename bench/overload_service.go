package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/loadtest"
)

// The service can answer only about 400 requests a second, so that ten times as
// many leave the cores time for net/http and for the clients.
const (
	serviceWorkers  = 4
	serviceJob      = 10 * time.Millisecond
	workBefore      = 10 * time.Millisecond
	workAfter       = 40 * time.Millisecond
	servicePatience = 250 * time.Millisecond
)

// A service is an HTTP handler that makes one call to its backend. Its jobs
// ignore their context.
type service struct {
	backend    backend
	noDeadline bool // the handler learns only that its client has hung up
	onCPU      bool // jobs compute; otherwise they sleep
}

func (s service) String() string {
	switch {
	case s.noDeadline:
		return s.backend.name + "; clients only hang up"
	case s.onCPU:
		return s.backend.name + "; CPU-bound jobs"
	}
	return s.backend.name
}

// workers leaves half the cores to net/http and the clients, who share this process.
func (s service) workers() int {
	if s.onCPU {
		return min(serviceWorkers, max(1, runtime.GOMAXPROCS(0)/2))
	}
	return serviceWorkers
}

func (s service) job() func() {
	if s.onCPU {
		steps := stepsIn(serviceJob)
		return func() { spin(steps) }
	}
	return func() { time.Sleep(serviceJob) }
}

// capacity returns the jobs that the workers get through in a second, with no pool.
// Sleeps overrun, by an amount that depends on other timers, so one ticks as clients' will.
func (s service) capacity(length time.Duration) float64 {
	job := s.job()
	var done atomic.Int64
	var running sync.WaitGroup
	begin := time.Now()
	running.Go(func() {
		for time.Since(begin) < length {
			time.Sleep(serviceJob / 32)
		}
	})
	for range s.workers() {
		running.Go(func() {
			for time.Since(begin) < length {
				job()
				done.Add(1)
			}
		})
	}
	running.Wait()
	return float64(done.Load()) / time.Since(begin).Seconds()
}

func (s service) handler(call backendCall, patience time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if !s.noDeadline {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, patience)
			defer cancel()
		}
		time.Sleep(workBefore)
		if err := call(ctx); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		time.Sleep(workAfter)
	}
}

// offer starts the service on loopback, sends it a request for each call, and stops it.
func (s service) offer(calls loadtest.Calls, patience time.Duration) loadtest.Calls {
	call, shut := s.backend.open(s.workers(), s.job())
	defer shut()
	server := httptest.NewServer(s.handler(call, patience))
	defer server.Close()
	transport := &http.Transport{DialContext: dialWithoutLinger, MaxIdleConnsPerHost: len(calls)}
	defer transport.CloseIdleConnections()
	return calls.Offer(func(ctx context.Context, _ time.Duration) error { return get(ctx, transport, server.URL) })
}

// dialWithoutLinger frees a connection's port as it closes. Clients that hang up would use up the ports.
func dialWithoutLinger(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	check(conn.(*net.TCPConn).SetLinger(0))
	return conn, nil
}

var errUnavailable = errors.New("the service gave no answer")

func get(ctx context.Context, transport *http.Transport, url string) error {
	response, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	if err != nil {
		if !errors.Is(err, context.DeadlineExceeded) {
			log.Print("a request failed through no fault of the backend: ", err)
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errUnavailable
	}
	return nil
}
