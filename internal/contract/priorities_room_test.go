package contract_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

func TestWhatWaitsAtEachPriorityStaysWithinTwiceTheBound(t *testing.T) {
	const size, bound, keys = 2, 3, 5
	throughEach(t, slices.Concat(refusableCalls, queueWays), func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, size, tunny.WithMaxWaiting(bound), tunny.WithQueueSize(bound))
		tr.offer(jobsIn(floodLane, size, time.Second)...)
		waiting := func() int {
			stats := tr.pool.Stats()
			return stats.Waiting + stats.Queued
		}
		for _, priority := range []int{0, 1, -1} { // so that one comes above a full priority, and one below
			before := waiting()
			for key := range keys {
				tr.offer(jobsIn(tunny.Lane{Key: strconv.Itoa(key), Priority: priority}, bound+1, time.Second)...)
			}
			assert.Equal(t, 2*bound, waiting()-before, "at priority %d", priority)
		}
		for tr.pool.QueueLength() > 0 {
			advance(time.Second)
			assert.LessOrEqual(t, waiting(), 3*2*bound, "as blocked producers get room")
		}
		tr.finish()
	})
}
