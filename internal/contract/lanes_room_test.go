package contract_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

var (
	floodLane = tunny.Lane{Key: "flood"}
	quietLane = tunny.Lane{Key: "quiet"}
)

// The classic Process is never refused.
var refusableCalls = slices.DeleteFunc(slices.Clone(callWays), func(way string) bool { return way == "classic Process" })

func TestAFloodOfCallsGetsNoOtherLaneRefused(t *testing.T) {
	const size, bound = 2, 8
	throughEach(t, refusableCalls, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, size, tunny.WithMaxWaiting(bound))
		tr.offer(jobsIn(floodLane, 50, time.Second)...)
		assert.Equal(t, bound, tr.pool.Stats().Waiting, "one lane alone gets the bound")
		tr.offer(jobsIn(quietLane, bound/2, time.Second)...)
		tr.finish()
		assert.Len(t, tr.runsOf("quiet"), bound/2)
		assert.Equal(t, slices.Repeat([]error{tunny.ErrOverloaded}, 50-size-bound), tr.failures.all())
	})
}

func TestAFloodOfCallsGetsNoOtherLaneRefusedWhileQueuedJobsHoldTheWorkers(t *testing.T) {
	throughEach(t, callWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 4, tunny.WithMaxWaiting(2))
		tr.offerBy(background, "Go", jobsIn(floodLane, 4, time.Second)...)
		tr.offer(jobsIn(floodLane, 50, time.Second)...)
		tr.offerBy(background, "Process", jobsIn(quietLane, 1, time.Second)...)
		tr.finish()
		assert.Len(t, tr.runsOf("quiet"), 1)
	})
}

func TestAFloodOfQueuedJobsBlocksNoOtherLane(t *testing.T) {
	const bound = 8
	throughEach(t, queueWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1, tunny.WithQueueSize(bound))
		for range 3 {
			tr.offer(jobsIn(floodLane, 20, time.Second)...)
		}
		assert.Equal(t, bound, tr.pool.Stats().Queued, "one lane alone gets the bound")
		tr.offer(jobsIn(quietLane, bound/2, time.Second)...)
		assert.Equal(t, bound+bound/2, tr.pool.Stats().Queued)
		tr.finish()
		assert.Len(t, tr.runsOf("quiet"), bound/2)
	})
}

func TestJobsThatFloodTheirOwnLaneBlockNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "TrySubmit", 1, tunny.WithQueueSize(4))
		tr.offer(laneJob{lane: floodLane, takes: time.Second, first: func(ctx context.Context) {
			for _, j := range jobsIn(floodLane, 100, time.Second) {
				tr.note(tr.pool.Go(ctx, j))
			}
		}})
		tr.offer(jobsIn(quietLane, 1, time.Second)...)
		assert.Len(t, tr.finish(), 102)
		assert.Empty(t, tr.failures.all())
	})
}

func TestAProducerGetsRoomThoughAnotherLanesWasBlockedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "Go", 2, tunny.WithQueueSize(4))
		tr.offer(jobsIn(tunny.Lane{Key: "stuck", Limit: 1}, 10, time.Hour)...)
		tr.offer(jobsIn(quietLane, 30, time.Second)...)
		tr.finish()
		assert.Equal(t, 29*time.Second, slices.Max(tr.startsOf("quiet")))
	})
}

func TestWhatWaitsInAllLanesStaysWithinTwiceTheBound(t *testing.T) {
	const bound = 16
	throughEach(t, slices.Concat(refusableCalls, queueWays), func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 2, tunny.WithMaxWaiting(bound), tunny.WithQueueSize(bound))
		for key := range 20 {
			tr.offer(jobsIn(tunny.Lane{Key: strconv.Itoa(key)}, 20, time.Second)...)
		}
		most := 0
		for tr.pool.QueueLength() > 0 {
			stats := tr.pool.Stats()
			most = max(most, stats.Waiting+stats.Queued)
			time.Sleep(time.Second)
			synctest.Wait()
		}
		assert.Equal(t, 2*bound, most)
		tr.finish()
	})
}

func TestAJobThatCanStartAtOnceNeedsNoRoom(t *testing.T) {
	throughEach(t, slices.Concat(refusableCalls, queueWays), func(t *testing.T, way string) {
		for _, bound := range []int{0, 1} {
			tr := newLaneTrial(t, way, 4, tunny.WithMaxWaiting(bound), tunny.WithQueueSize(bound))
			for _, key := range []string{"a", "b", "c"} {
				tr.offer(jobsIn(tunny.Lane{Key: key, Limit: 1}, 5, time.Second)...)
			}
			tr.offer(jobsIn(quietLane, 1, time.Second)...)
			tr.finish()
			assert.Equal(t, wholeSeconds(0), tr.startsOf("quiet"), "under a bound of %d", bound)
		}
	})
}

func TestAQueueOfZeroHandsOverJobsThatALimitHeldBack(t *testing.T) {
	throughEach(t, []string{"Submit", "Go", "Group", "Stream"}, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 4, tunny.WithQueueSize(0))
		tr.offer(jobsIn(tunny.Lane{Key: "k", Limit: 1}, 3, time.Second)...)
		assert.Zero(t, tr.pool.Stats().Queued)
		tr.finish()
		assert.Equal(t, wholeSeconds(0, 1, 2), tr.startsOf("k"))
	})
}
