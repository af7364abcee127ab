package contract_test

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

func (v loadVariant) poolWithLanes(t *testing.T, size int, opts ...tunny.Option) *tunny.PoolOf[any, any] {
	p := tunny.NewFuncOf(size, func(ctx context.Context, in any) (any, error) {
		return nil, loadtest.Sleep(ctx, in.(laneJob).takes)
	}, slices.Concat(v.options(), opts, []tunny.Option{tunny.WithLanes(laneOfJob)})...)
	t.Cleanup(p.Close)
	return p
}

// offerInLanes gives each schedule the lane that laneOf returns for its index.
func (v loadVariant) offerInLanes(t *testing.T, size int, schedules []loadtest.Calls, laneOf func(int) tunny.Lane, opts ...tunny.Option) []loadtest.Calls {
	p := v.poolWithLanes(t, size, opts...)
	return loadtest.OfferInLanes(schedules, func(ctx context.Context, i int, job time.Duration) error {
		return errOf(p.Process(ctx, laneJob{lane: laneOf(i), takes: job}))
	})
}

// onLaneTraffic runs test on the usual traffic, and on a larger pool with longer jobs.
func onLaneTraffic(t *testing.T, test func(*testing.T, loadVariant, loadtest.Traffic)) {
	inVariants(t, everyVariant, func(t *testing.T, v loadVariant) { test(t, v, v.traffic(1500*time.Millisecond)) })
	t.Run("other numbers", func(t *testing.T) {
		inVariants(t, oneVariant, func(t *testing.T, v loadVariant) {
			tr := v.traffic(5 * time.Minute)
			tr.Size, tr.Mean, tr.Patience = 12, time.Second, 30*time.Second
			test(t, v, tr)
		})
	})
}

func TestAQuietLaneIsAnsweredPromptlyBesideAFlood(t *testing.T) {
	for name, quiet := range map[string]tunny.Lane{"by key": {Key: "quiet"}, "by priority": {Priority: 1}} {
		t.Run(name, func(t *testing.T) {
			onLaneTraffic(t, func(t *testing.T, v loadVariant, tr loadtest.Traffic) {
				lanes := v.offerInLanes(t, tr.Size, []loadtest.Calls{tr.Steady(0.2), tr.Steady(2)}, func(i int) tunny.Lane { return []tunny.Lane{quiet, {}}[i] })
				assert.Zero(t, lanes[0].Failed())
				assert.LessOrEqual(t, lanes[0].Took(0.5), tr.Mean*7/5)
				assert.GreaterOrEqual(t, tr.Goodput(slices.Concat(lanes...), 0), 0.9)
			})
		})
	}
}

func TestKeysKeptInOrderWaitOnlyForTheirOwnJobs(t *testing.T) {
	onLaneTraffic(t, func(t *testing.T, v loadVariant, tr loadtest.Traffic) {
		calls := slices.Concat(v.offerInLanes(t, tr.Size, tr.Split(0.6, 8*tr.Size), func(i int) tunny.Lane {
			return tunny.Lane{Key: strconv.Itoa(i), Limit: 1}
		})...)
		assert.Zero(t, calls.Failed())
		assert.LessOrEqual(t, calls.Took(0.99), 7*tr.Mean)
	})
}

func TestManyOverloadedKeysAreAnsweredAtCapacity(t *testing.T) {
	for _, keys := range []int{40, 4000} {
		t.Run(strconv.Itoa(keys), func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(3 * time.Second)
				lanes := v.offerInLanes(t, tr.Size, tr.Split(2, keys), func(i int) tunny.Lane { return tunny.Lane{Key: strconv.Itoa(i)} })
				assert.GreaterOrEqual(t, tr.Goodput(slices.Concat(lanes...), 10*tr.Patience), 0.85)
			})
		})
	}
}

func TestManyOverloadedKeysFinishTheMapsThatTheyBegin(t *testing.T) {
	const items = 10
	for _, keys := range []int{40, 4000} {
		t.Run(strconv.Itoa(keys), func(t *testing.T) {
			inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
				tr := v.traffic(8 * time.Second)
				tr.Mean, tr.Patience = items*tr.Mean, 5*tr.Patience
				p := v.poolWithLanes(t, tr.Size)
				lanes := loadtest.OfferInLanes(tr.Split(2, keys), func(ctx context.Context, i int, job time.Duration) error {
					return errOf(p.Map(ctx, slices.Repeat([]any{laneJob{lane: tunny.Lane{Key: strconv.Itoa(i)}, takes: job / items}}, items)))
				})
				assert.GreaterOrEqual(t, tr.Goodput(slices.Concat(lanes...), 4*tr.Patience), 0.8)
			})
		})
	}
}

func TestABoundOnWaitingKeepsOverloadedKeysThatAreInOrderAnswering(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(time.Second)
		lanes := v.offerInLanes(t, tr.Size, tr.Split(2, 16), func(i int) tunny.Lane { return tunny.Lane{Key: strconv.Itoa(i), Limit: 1} }, tunny.WithMaxWaiting(16))
		assert.GreaterOrEqual(t, tr.Goodput(slices.Concat(lanes...), 0), 0.85)
	})
}

func TestAFloodsWasteDisturbsNoOtherLanesOrder(t *testing.T) {
	inVariants(t, someVariants, func(t *testing.T, v loadVariant) {
		tr := v.traffic(2 * time.Second)
		flood := tr.Steady(2)
		tr.Times, tr.Patience = loadtest.Even, time.Second
		burst := tr.Burst(400, time.Second)
		for i := range burst {
			burst[i].At += time.Duration(i)
		}
		burst = v.offerInLanes(t, tr.Size, []loadtest.Calls{burst, flood}, func(i int) tunny.Lane { return tunny.Lane{Key: strconv.Itoa(i)} })[0]
		assert.Zero(t, burst.Failed())
		assert.Less(t, burst.Took(1), 550*time.Millisecond, "half the workers are its own")
		assert.True(t, slices.IsSortedFunc(burst, func(a, b loadtest.Call) int { return cmp.Compare(a.At+a.Took, b.At+b.Took) }))
	})
}
