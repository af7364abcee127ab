package tunny_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

// A laneLoad is random arrivals at a pool with lanes, on virtual time.
type laneLoad struct {
	workers  int
	meanJob  time.Duration
	times    string // even, exponential or bimodal
	hangUp   bool   // callers cancel, and have no deadline
	shedding bool
}

// laneLoadJobs is how long a load lasts, in jobs for each worker; laneLoadPatience
// is how long callers stay.
const laneLoadJobs, laneLoadPatience = 300, 20

func (l laneLoad) drawJob(r *rand.Rand) time.Duration {
	switch {
	case l.times == "exponential":
		return time.Duration(r.ExpFloat64() * float64(l.meanJob))
	case l.times == "bimodal" && r.IntN(10) == 0:
		return l.meanJob * 11 / 2
	case l.times == "bimodal":
		return l.meanJob / 2
	}
	return l.meanJob
}

// A laneAnswer is what became of one call.
type laneAnswer struct {
	job     laneJob
	latency time.Duration
	err     error
}

// run offers the given multiple of the pool's capacity, and returns the goodput.
func (l laneLoad) run(load float64, drawLane func(*rand.Rand) tunny.Lane) (answers []laneAnswer, goodput float64) {
	opts := []tunny.Option{tunny.WithLanes(func(_ context.Context, j laneJob) tunny.Lane { return j.lane })}
	if l.shedding {
		opts = append(opts, tunny.WithShedding())
	}
	p := tunny.NewFuncOf(l.workers, func(_ context.Context, j laneJob) (int, error) {
		time.Sleep(j.takes)
		return 0, nil
	}, opts...)
	defer p.Close()

	var callers sync.WaitGroup
	var all log[laneAnswer]
	var useful log[time.Duration]
	r, lasts := rand.New(rand.NewPCG(1, 1)), laneLoadJobs*l.meanJob
	for end := time.Now().Add(lasts); time.Now().Before(end); {
		j := laneJob{lane: drawLane(r), takes: l.drawJob(r)}
		callers.Go(func() {
			ctx, cancel := l.callersContext()
			defer cancel()
			begin := time.Now()
			_, err := p.Process(ctx, j)
			all.add(laneAnswer{j, time.Since(begin), err})
			if err == nil && time.Now().Before(end) {
				useful.add(j.takes)
			}
		})
		time.Sleep(time.Duration(r.ExpFloat64() * float64(l.meanJob) / load / float64(l.workers)))
	}
	callers.Wait()
	for _, d := range useful.all() {
		goodput += d.Seconds() / lasts.Seconds() / float64(l.workers)
	}
	return all.all(), goodput
}

func (l laneLoad) callersContext() (context.Context, context.CancelFunc) {
	if !l.hangUp {
		return context.WithTimeout(background, laneLoadPatience*l.meanJob)
	}
	ctx, cancel := context.WithCancel(background)
	time.AfterFunc(laneLoadPatience*l.meanJob, cancel)
	return ctx, cancel
}

// latencyInJobs returns a quantile of the latencies, as a multiple of the mean job.
func (l laneLoad) latencyInJobs(answers []laneAnswer, quantile float64) float64 {
	slices.SortFunc(answers, func(a, b laneAnswer) int { return cmp.Compare(a.latency, b.latency) })
	return float64(answers[int(quantile*float64(len(answers)))].latency) / float64(l.meanJob)
}

func failedCalls(answers []laneAnswer) (n int) {
	for _, a := range answers {
		if a.err != nil {
			n++
		}
	}
	return n
}

func onEachLaneLoad(t *testing.T, test func(*testing.T, laneLoad)) {
	loads := []laneLoad{{workers: 6, meanJob: time.Second, times: "exponential", hangUp: true}, {workers: 16, meanJob: 300 * time.Microsecond, times: "bimodal"}}
	for _, times := range []string{"even", "exponential", "bimodal"} {
		for variant := range 4 {
			loads = append(loads, laneLoad{8, 5 * time.Millisecond, times, variant&1 != 0, variant&2 != 0})
		}
	}
	for _, l := range loads {
		t.Run(fmt.Sprint(l), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, l) }) })
	}
}

func TestAQuietLaneIsAnsweredPromptlyBesideAFlood(t *testing.T) {
	for name, quiet := range map[string]tunny.Lane{"by key": {Key: "quiet"}, "by priority": {Priority: 1}} {
		t.Run(name, func(t *testing.T) {
			onEachLaneLoad(t, func(t *testing.T, l laneLoad) {
				answers, goodput := l.run(2.2, func(r *rand.Rand) tunny.Lane {
					if r.IntN(11) == 0 {
						return quiet
					}
					return tunny.Lane{}
				})
				answers = slices.DeleteFunc(answers, func(a laneAnswer) bool { return a.job.lane != quiet })
				assert.Zero(t, failedCalls(answers))
				assert.LessOrEqual(t, l.latencyInJobs(answers, 0.5), 7.0/5)
				assert.GreaterOrEqual(t, goodput, 0.9)
			})
		})
	}
}

func TestKeysKeptInOrderWaitOnlyForTheirOwnJobs(t *testing.T) {
	onEachLaneLoad(t, func(t *testing.T, l laneLoad) {
		answers, _ := l.run(0.6, func(r *rand.Rand) tunny.Lane {
			return tunny.Lane{Key: strconv.Itoa(r.IntN(8 * l.workers)), Limit: 1}
		})
		assert.Zero(t, failedCalls(answers))
		assert.LessOrEqual(t, l.latencyInJobs(answers, 0.99), 35.0/5)
	})
}
