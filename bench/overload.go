package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tunny/tunny/internal/loadtest"
)

const (
	// overloadWarmUp is left out of the figures: at first no backend has a backlog.
	overloadWarmUp = 3 * servicePatience
	overloadSample = 2500 * time.Millisecond
	heaviestLoad   = 10
)

// loads are multiples of capacity.
var loads = []float64{0.5, 1, 2, 4, heaviestLoad}

// A trial is one service under one load.
type trial struct {
	inTime    float64       // answers in time, as a share of capacity
	latency   time.Duration // their median, or 0 if there were none
	coresBusy float64       // in the whole process, so with any trials that ran beside it
}

// A curve is a service's trials, one for each of loads.
type curve struct {
	service service
	trials  []trial
}

// requests are rate a second, at the same random moments for every service.
func requests(rate float64, length, patience time.Duration) loadtest.Traffic {
	return loadtest.Traffic{
		Size: 1, Mean: time.Duration(float64(time.Second) / rate), For: length, Patience: patience,
		Times: loadtest.Even, Caller: loadtest.HasDeadline, Rand: rand.New(rand.NewPCG(1, 0)),
	}
}

// steady sends requests whatever becomes of earlier ones. It counts the answers that come
// after the warm-up and before the last request, since a backlog drains into an idle service.
func (s service) steady(load, capacity float64) trial {
	const from, until = overloadWarmUp, overloadWarmUp + overloadSample
	calls := requests(capacity, until, servicePatience).Steady(load)
	answered := s.offer(calls, servicePatience).Where(func(c loadtest.Call) bool {
		ended := c.At + c.Took
		return c.Answered() && from < ended && ended <= until
	})
	if len(answered) == 0 {
		return trial{}
	}
	return trial{inTime: float64(len(answered)) / overloadSample.Seconds() / capacity, latency: answered.Took(0.5)}
}

// busySeconds is the cores' time for which this process has had something to run.
func busySeconds() float64 {
	runtime.GC() // which brings these metrics up to date
	samples := []metrics.Sample{{Name: "/cpu/classes/total:cpu-seconds"}, {Name: "/cpu/classes/idle:cpu-seconds"}}
	metrics.Read(samples)
	return samples[0].Value.Float64() - samples[1].Value.Float64()
}

// sideBySide adds a trial to each of the curves, all at the same time.
func sideBySide(curves []curve, load, capacity float64) {
	trials := make([]trial, len(curves))
	busyBefore, begin := busySeconds(), time.Now()
	var running sync.WaitGroup
	for i, c := range curves {
		running.Go(func() { trials[i] = c.service.steady(load, capacity) })
	}
	running.Wait()
	coresBusy := (busySeconds() - busyBefore) / time.Since(begin).Seconds()
	for i, t := range trials {
		t.coresBusy = coresBusy
		curves[i].trials = append(curves[i].trials, t)
	}
}

// measureCurves saves time by running services together, while their requests add
// up to no more than the heaviest load.
func measureCurves(services []service, capacity float64) []curve {
	curves := make([]curve, len(services))
	for i, s := range services {
		curves[i].service = s
	}
	for _, load := range loads {
		log.Printf("offering %gx of %.0f requests a second", load, capacity)
		for together := range slices.Chunk(curves, int(heaviestLoad/load)) {
			sideBySide(together, load, capacity)
		}
	}
	return curves
}

// checkCores fails if a trial of sleeping jobs had little CPU to spare. It then measured
// the machine, and not the backend.
func checkCores(curves []curve) error {
	limit := 0.65 * float64(runtime.GOMAXPROCS(0)) // an average: the peaks are higher
	for _, c := range curves {
		for i, t := range c.trials {
			if !c.service.onCPU && t.coresBusy > limit {
				return fmt.Errorf("the cores were saturated at %gx for %q: run -only overload on a quiet machine", loads[i], c.service)
			}
		}
	}
	return nil
}

func (t trial) String() string {
	if t.latency == 0 {
		return "0%"
	}
	return fmt.Sprintf("%.0f%%, %d ms", 100*t.inTime, t.latency.Milliseconds())
}

func overloadTable(curves []curve) string {
	names := []string{"Answers in time as a share of capacity, and their median latency"}
	for _, load := range loads {
		names = append(names, fmt.Sprintf("%gx", load))
	}
	var b strings.Builder
	b.WriteString(header(append(names, fmt.Sprintf("Cores busy at %dx", heaviestLoad))...))
	for _, c := range curves {
		cells := []string{c.service.String()}
		for _, t := range c.trials {
			cells = append(cells, t.String())
		}
		heaviest := c.trials[len(c.trials)-1]
		b.WriteString(row(append(cells, fmt.Sprintf("%.1f", heaviest.coresBusy))...))
	}
	return b.String()
}

func overloadMethod(capacity float64) string {
	return fmt.Sprintf(`An HTTP service on loopback, on real time. Its handler works for %v, makes a call that takes %v on one of
%d workers, and works for %v more. That gave a capacity of %.0f requests a second. Clients arrive at random
and hang up after %v, which is also the handler's deadline.

`, workBefore, serviceJob, serviceWorkers, workAfter, capacity, servicePatience)
}

// measureOverload returns the tables of steady loads and of bursts, and draws the chart.
func measureOverload() (string, error) {
	var services []service
	for _, b := range backends {
		services = append(services, service{backend: b})
	}
	computing := service{backend: ourBackend, onCPU: true}
	capacity := services[0].capacity(2 * time.Second)
	curves := slices.Concat(
		measureCurves(append(services, service{backend: ourBackend, noDeadline: true}), capacity),
		measureCurves([]service{computing}, computing.capacity(time.Second)),
	)
	text := printed(overloadMethod(capacity)+overloadTable(curves)) + printed("\n"+burstTable(capacity))
	if err := checkCores(curves); err != nil {
		return "", err
	}
	return text, drawOverload(curves[:len(backends)], filepath.Join(*docs, "overload.png"))
}
