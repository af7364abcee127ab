package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	floodLasts    = 2 * time.Second
	floodPatience = 300 * time.Millisecond // then a flooding client hangs up, and tries again
	quietPause    = 30 * time.Millisecond
)

// send posts a password, and hangs up when ctx ends.
func send(ctx context.Context, url, tenant, priority string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("correct horse"))
	if err != nil {
		return err
	}
	r.Header.Set("X-Tenant", tenant)
	r.Header.Set("X-Priority", priority)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return err
}

// flood keeps so many requests open until ctx ends.
func flood(ctx context.Context, url string, clients int) {
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			time.Sleep(floodPatience * time.Duration(i) / time.Duration(clients))
			for ctx.Err() == nil {
				attempt, hangUp := context.WithTimeout(ctx, floodPatience)
				_ = send(attempt, url, "noisy", "") // most fail
				<-attempt.Done()
				hangUp()
			}
		})
	}
	all.Wait()
}

// timeRequests sends one request at a time, and describes how they fared.
func timeRequests(ctx context.Context, url, tenant string) string {
	var latencies []time.Duration
	answered := 0
	for end := time.Now().Add(floodLasts); time.Now().Before(end); time.Sleep(quietPause) {
		begin := time.Now()
		if send(ctx, url, tenant, "") == nil {
			answered++
		}
		latencies = append(latencies, time.Since(begin).Round(time.Millisecond))
	}
	slices.Sort(latencies)
	return fmt.Sprintf("%2d of %2d answered, median %v, slowest %v", answered, len(latencies), latencies[len(latencies)/2], slices.Max(latencies))
}

// showFlood times a quiet client on an idle server, and then during a flood.
func showFlood(ctx context.Context, url string) {
	defer http.DefaultClient.CloseIdleConnections() // or the server would wait for them
	fmt.Println("alone:                ", timeRequests(ctx, url, "quiet"))

	flooding, stop := context.WithCancel(ctx)
	var flooder sync.WaitGroup
	flooder.Go(func() { flood(flooding, url, 64*runtime.GOMAXPROCS(0)) })
	time.Sleep(floodPatience)
	fmt.Println("beside a flood:       ", timeRequests(ctx, url, "quiet"))
	fmt.Println("in the flood's lane:  ", timeRequests(ctx, url, "noisy"))
	stop()
	flooder.Wait()
}
