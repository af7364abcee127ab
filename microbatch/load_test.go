package microbatch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
	"github.com/tunny/tunny/microbatch"
)

// A backend takes a fixed time for a batch, and a hundredth of that for each item.
type backend struct {
	workers, maxBatch int
	fixed             time.Duration
}

func (b backend) cost(items int) time.Duration { return b.fixed + b.fixed/100*time.Duration(items) }

// traffic treats each place in a batch as a worker. Its callers go after 100 ms.
func (b backend) traffic(caller loadtest.Caller, length time.Duration) loadtest.Traffic {
	traffic := loadtest.Usual(loadtest.Even, caller, length, 1)
	traffic.Size, traffic.Mean = b.workers*b.maxBatch, b.cost(b.maxBatch)
	return traffic
}

// open returns a Batcher on workers that take buildTime to build, and spend a batch's cost in work.
func (b backend) open(t *testing.T, buildTime time.Duration, work loadtest.Server) loadtest.Server {
	pool, err := tunny.NewOf(b.workers, func(context.Context) (job, error) {
		time.Sleep(buildTime)
		return func(ctx context.Context, ins []int) ([]int, error) { return ins, work(ctx, b.cost(len(ins))) }, nil
	})
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	batcher := microbatch.New(pool, b.maxBatch)
	return func(ctx context.Context, _ time.Duration) error {
		_, err := batcher.Process(ctx, 0)
		return err
	}
}

func eachLeaver(t *testing.T, b backend, test func(*testing.T, loadtest.Caller)) {
	for _, caller := range []loadtest.Caller{loadtest.HasDeadline, loadtest.HangsUp} {
		t.Run(fmt.Sprintf("%d by %d, %s", b.workers, b.maxBatch, caller), func(t *testing.T) {
			bubble(t, func(t *testing.T) { test(t, caller) })
		})
	}
}

const ms = time.Millisecond

func TestLatencyStaysNearTheCostOfOneBatch(t *testing.T) {
	b := backend{2, 64, 2 * ms}
	for rate, limit := range map[int]time.Duration{100: 21 * ms / 10, 2000: 27 * ms / 10, 20_000: 4 * ms} {
		bubble(t, func(t *testing.T) {
			traffic := b.traffic(loadtest.HasDeadline, 4000*time.Second/time.Duration(rate))
			load := float64(rate) * traffic.Mean.Seconds() / float64(traffic.Size)
			calls := traffic.Steady(load).Offer(b.open(t, 0, loadtest.Sleep))
			assert.Zero(t, calls.Failed())
			assert.LessOrEqual(t, calls.Took(0.5), limit, "at %d calls a second", rate)
		})
	}
}

func TestAnOverloadedBatcherKeepsAnswering(t *testing.T) {
	for b, load := range map[backend]float64{{2, 8, 8 * ms}: 1.5, {2, 4, 8 * ms}: 10, {1, 64, 10 * ms}: 2, {8, 1, 6 * ms}: 2, {2, 16, 20 * ms}: 3} {
		eachLeaver(t, b, func(t *testing.T, caller loadtest.Caller) {
			traffic := b.traffic(caller, 2*time.Second)
			assert.Greater(t, traffic.Goodput(traffic.Steady(load).Offer(b.open(t, 0, loadtest.Sleep)), 500*ms), 0.95)
		})
	}
}

func TestUnderOverloadRequestsKeepTimeForWhatFollowsTheirCall(t *testing.T) {
	b := backend{2, 8, 8 * ms}
	for _, load := range []float64{1.5, 3} {
		eachLeaver(t, b, func(t *testing.T, caller loadtest.Caller) {
			serve, traffic := b.open(t, 0, loadtest.Sleep), b.traffic(caller, 4*time.Second)
			calls := traffic.Steady(load).Offer(func(ctx context.Context, job time.Duration) error {
				if err := serve(ctx, job); err != nil {
					return err
				}
				return loadtest.Obey(ctx, 20*ms)
			})
			assert.Greater(t, traffic.Goodput(calls, time.Second), 0.85, "at %vx", load)
		})
	}
}

// A batch that loses all its callers is cut short, and that costs its worker.
func TestAnOverloadedBatcherKeepsAnsweringOnWorkersThatAreSlowToBuild(t *testing.T) {
	for _, b := range []backend{{4, 1, 6 * ms}, {2, 8, 8 * ms}} {
		eachLeaver(t, b, func(t *testing.T, caller loadtest.Caller) {
			traffic := b.traffic(caller, 10*time.Second)
			assert.Greater(t, traffic.Goodput(traffic.Steady(2).Offer(b.open(t, 400*ms, loadtest.Obey)), time.Second), 0.85)
		})
	}
}

func TestABurstThatCanBeServedInTimeLosesNoCallEvenAfterAnOverload(t *testing.T) {
	b := backend{2, 4, 5 * ms}
	eachLeaver(t, b, func(t *testing.T, caller loadtest.Caller) {
		serve, traffic := b.open(t, 0, loadtest.Sleep), b.traffic(caller, 2*time.Second)
		traffic.Steady(2).Offer(serve)
		time.Sleep(time.Hour)
		traffic.Patience = time.Second
		assert.Zero(t, traffic.WithBurst().Offer(serve).Failed())
	})
}

// The line is always long, and the few callers in a hurry may leave mid-run, but
// order of arrival serves all the others.
func TestCallersInALoopWhoBarelyFitAreNotHarmed(t *testing.T) {
	for _, b := range []backend{{2, 8, 8 * ms}, {1, 64, 10 * ms}, {2, 32, 4 * ms}} {
		bubble(t, func(t *testing.T) {
			serve, traffic := b.open(t, 0, loadtest.Sleep), b.traffic(loadtest.HasDeadline, time.Second)
			fit := traffic.Size * int(traffic.Patience/traffic.Mean)
			calls := traffic.Loop(fit*8/10, func(ctx context.Context, job time.Duration) error {
				r := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 0)) // virtual time, so the same in every run
				if r.IntN(100) == 0 {
					hurried, cancel := context.WithTimeout(ctx, time.Duration(r.Int64N(int64(traffic.Patience))))
					defer cancel()
					ctx = hurried
				}
				return serve(ctx, job)
			})
			assert.Less(t, calls.Failed(), 0.06, "%+v", b)
		})
	}
}

func TestUnderOverloadACallThatStaysIsStillServed(t *testing.T) {
	b := backend{2, 8, 8 * ms}
	eachLeaver(t, b, func(t *testing.T, caller loadtest.Caller) {
		for kind, limit := range map[loadtest.Caller]time.Duration{loadtest.Uncancellable: 200 * ms, loadtest.Stays: 500 * ms} {
			traffic := b.traffic(caller, 2*time.Second)
			stayed := traffic.OneInTen(kind).Offer(b.open(t, 0, loadtest.Sleep)).Where(func(c loadtest.Call) bool { return c.Caller == kind })
			assert.Zero(t, stayed.Failed())
			assert.LessOrEqual(t, stayed.Took(1), limit, kind)
		}
	})
}
