package contract_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

func TestKeysShareTheWorkersTimeInProportionToTheirWeights(t *testing.T) {
	for _, size := range []int{1, 2, 3, 8} {
		for _, weights := range [][2]int{{3, 1}, {3, 2}, {3, 0}} {
			t.Run(fmt.Sprint(size, weights), func(t *testing.T) {
				throughEach(t, []string{"Process", "inline", "Go", "Map", "Stream"}, func(t *testing.T, way string) {
					tr := newLaneTrial(t, way, size, tunny.WithQueueSize(1000))
					tr.offer(jobsIn(tunny.Lane{Key: "paying", Weight: weights[0]}, 50*size, 10*time.Millisecond)...)
					tr.offer(jobsIn(tunny.Lane{Key: "free", Weight: weights[1]}, 40*size, 7*time.Millisecond)...)
					tr.finish()
					share := tr.shareOf("paying", 10*time.Millisecond, 600*time.Millisecond)
					assert.InEpsilon(t, float64(weights[0])/float64(max(1, weights[1])), share/(1-share), 0.1)
				})
			})
		}
	}
}

func TestAnIdleKeySavesUpNothingWhateverItsWeight(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1, tunny.WithQueueSize(1000))
		heavy := tunny.Lane{Key: "heavy", Weight: 3}
		tr.offer(jobsIn(heavy, 1, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "light"}, 80, time.Second)...)
		advance(50 * time.Second)
		tr.offer(jobsIn(heavy, 40, time.Second)...)
		tr.finish()
		assert.InDelta(t, 0.75, tr.shareOf("heavy", 51*time.Second, 71*time.Second), 0.06)
	})
}

func TestAWeightDoesNotOutrankAPriority(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1)
		tr.offer(jobsIn(tunny.Lane{Key: "heavy", Weight: 1 << 30}, 2, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "urgent", Priority: 1}, 2, time.Second)...)
		assert.Equal(t, []string{"heavy", "urgent", "urgent", "heavy"}, tr.finish())
	})
}

func TestTheLatestJobsWeightIsInForce(t *testing.T) {
	throughEach(t, []string{"Process", "Go", "Map"}, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1, tunny.WithQueueSize(1000))
		tr.offer(jobsIn(tunny.Lane{Key: "free"}, 40, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "upgraded"}, 40, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "upgraded", Weight: 3}, 1, time.Second)...)
		tr.finish()
		assert.InDelta(t, 0.75, tr.shareOf("upgraded", time.Second, 41*time.Second), 0.06)
	})
}

func TestAKeyIsChargedForItsLongJobsWhileTheyRun(t *testing.T) {
	throughEach(t, []string{"Go", "Map"}, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 0, tunny.WithQueueSize(1000))
		tr.offer(jobsIn(tunny.Lane{Key: "paying", Weight: 7}, 800, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "free"}, 8, 100*time.Second)...)
		tr.pool.SetSize(1)
		for size := 2; size <= 8; size++ {
			advance(100 * time.Millisecond)
			tr.pool.SetSize(size)
		}
		tr.finish()
		assert.InDelta(t, 7.0/8, tr.shareOf("paying", 0, 90*time.Second), 0.05)
	})
}
