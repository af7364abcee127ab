package contract_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestTheHighestPriorityThatWaitsGoesFirst(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1)
		tr.offer(laneJob{name: "running", lane: tunny.Lane{Priority: -9}, takes: time.Second})
		var jobs []laneJob
		for _, priority := range []int{0, -1, 7, 0, 2, 7} {
			jobs = append(jobs, laneJob{name: strconv.Itoa(priority), lane: tunny.Lane{Priority: priority}, takes: time.Second})
		}
		tr.offer(jobs...)
		assert.Equal(t, []string{"running", "7", "7", "2", "0", "0", "-1"}, tr.finish())
	})
}

func TestAnUrgentJobWaitsForOneJobOfABacklog(t *testing.T) {
	for _, backlog := range []string{"Process", "Go", "Map"} {
		throughEach(t, laneWays, func(t *testing.T, way string) {
			tr := newLaneTrial(t, way, 1)
			tr.offerBy(background, backlog, jobsIn(tunny.Lane{Key: "bulk"}, 20, time.Second)...)
			time.Sleep(5500 * time.Millisecond)
			tr.offer(jobsIn(tunny.Lane{Key: "urgent", Priority: 1}, 2, time.Second)...)
			tr.finish()
			assert.Equal(t, []time.Duration{6 * time.Second, 7 * time.Second}, tr.startsOf("urgent"), "beside %s", backlog)
		})
	}
}

func TestKeysShareWorkerTimeEqually(t *testing.T) {
	for _, size := range []int{1, 2, 4} {
		throughEach(t, laneWays, func(t *testing.T, way string) {
			tr := newLaneTrial(t, way, size)
			tr.offer(jobsIn(tunny.Lane{Key: "slow"}, 15*size, 10*time.Second)...)
			tr.offer(jobsIn(tunny.Lane{Key: "medium"}, 40*size, 3*time.Second)...)
			tr.offer(jobsIn(tunny.Lane{Key: "quick"}, 100*size, time.Second)...)
			tr.finish()
			for _, key := range []string{"slow", "medium", "quick"} {
				assert.InDelta(t, 1.0/3, tr.shareOf(key, 10*time.Second, 250*time.Second), 0.05, "%s on %d workers", key, size)
			}
		})
	}
}

func TestAKeyGetsNoMoreForUsingMoreEntryPoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "Go", 1)
		for _, way := range []string{"Process", "Go", "Map", "Map"} {
			tr.offerBy(background, way, jobsIn(tunny.Lane{Key: "many ways"}, 50, time.Second)...)
		}
		tr.offer(jobsIn(tunny.Lane{Key: "one way"}, 60, time.Second)...)
		tr.finish()
		assert.InDelta(t, 0.5, tr.shareOf("one way", 0, 100*time.Second), 0.02)
	})
}

func TestAnIdleKeySavesUpNoTime(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1)
		tr.offer(jobsIn(tunny.Lane{Key: "idle"}, 1, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "steady"}, 150, time.Second)...)
		time.Sleep(100 * time.Second)
		tr.offer(jobsIn(tunny.Lane{Key: "idle"}, 50, time.Second)...)
		tr.finish()
		assert.InDelta(t, 0.5, tr.shareOf("idle", 100*time.Second, 120*time.Second), 0.11)
	})
}

func TestAKeyThatItsLimitHeldBackSavesUpNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "Go", 4)
		tr.offer(jobsIn(tunny.Lane{Key: "limited", Limit: 1}, 200, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "free"}, 400, time.Second)...)
		time.Sleep(100 * time.Second)
		tr.pool.SetSize(1)
		tr.finish()
		assert.InDelta(t, 0.5, tr.shareOf("limited", 101*time.Second, 141*time.Second), 0.11)
	})
}

func TestTheKeyThatHoldsTheFewestWorkersGoesNext(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 0)
		tr.offer(jobsIn(tunny.Lane{Key: "long"}, 8, time.Hour)...)
		tr.offer(jobsIn(tunny.Lane{Key: "short"}, 40, time.Second)...)
		tr.pool.SetSize(4)
		tr.finish()
		assert.Equal(t, 19*time.Second, slices.Max(tr.startsOf("short")), "two workers are its own throughout")
	})
}

func TestCallsTheQueueAndMapsShareWorkerTimeEqually(t *testing.T) {
	ways, takes := []string{"Process", "Go", "Map"}, []time.Duration{time.Second, 3 * time.Second, 10 * time.Second}
	for name, newTrial := range map[string]func(*testing.T, string, int, ...tunny.Option) *laneTrial{"no lanes": newTimedTrial, "one lane": newLaneTrial} {
		for _, size := range []int{1, 4} {
			for turn := range ways {
				synctest.Test(t, func(t *testing.T) {
					tr := newTrial(t, "Process", size)
					for i, way := range ways {
						job := laneJob{name: way, takes: takes[(i+turn)%len(takes)]}
						tr.offerBy(background, way, slices.Repeat([]laneJob{job}, size*int(120*time.Second/job.takes))...)
					}
					tr.finish()
					for _, way := range ways {
						assert.InDelta(t, 1.0/3, tr.shareOf(way, 10*time.Second, 250*time.Second), 0.05, "%s, %s, size %d, turn %d", way, name, size, turn)
					}
				})
			}
		}
	}
}

func TestLightCallsKeepUpBesideABacklogInTheirOwnLane(t *testing.T) {
	const slow = 100 * time.Millisecond
	throughEach(t, append([]string{"Map"}, queueWays...), func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 1)
		tr.offer(slices.Repeat([]laneJob{{name: "slow", takes: slow}}, 40)...)
		var offered []time.Duration
		for range 200 {
			time.Sleep(10 * time.Millisecond)
			offered = append(offered, time.Since(tr.begin))
			tr.offerBy(background, "Process", laneJob{name: "light", takes: time.Millisecond})
		}
		tr.finish()
		starts := tr.startsOf("light")
		require.Len(t, starts, len(offered))
		for i, start := range starts {
			require.LessOrEqual(t, start-offered[i], 3*slow, "call %d", i)
		}
	})
}

func TestTheLaneFunctionRunsOnceForEachJobWithItsCallersValues(t *testing.T) {
	type key struct{}
	throughEach(t, laneWays, func(t *testing.T, way string) {
		var asked log[string]
		var tr *laneTrial
		tr = newTimedTrial(t, way, 1, tunny.WithLanes(func(ctx context.Context, in any) tunny.Lane {
			tr.pool.Stats() // which would deadlock under the pool's lock
			asked.add(in.(laneJob).name)
			if way != "classic Process" && way != "classic ProcessTimed" {
				assert.Equal(t, "mine", ctx.Value(key{}))
			}
			return tunny.Lane{Key: in.(laneJob).name}
		}))
		tr.offerBy(context.WithValue(background, key{}, "mine"), way, laneJob{name: "a", takes: time.Second}, laneJob{name: "b"}, laneJob{name: "c"})
		assert.Len(t, tr.finish(), 3)
		assert.Equal(t, []string{"a", "b", "c"}, asked.all())
	})
}

func TestAnObserverIsToldEachJobsLane(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		var observed log[tunny.Lane]
		tr := newLaneTrial(t, way, 1, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) { observed.add(info.Lane) }))
		lanes := []tunny.Lane{{Key: "a", Priority: 1, Limit: 2}, {Key: "b"}, {Key: "a", Priority: -1, Limit: 2}}
		tr.offer(laneJob{lane: lanes[0], takes: time.Second}, laneJob{lane: lanes[1]}, laneJob{lane: lanes[2]})
		tr.finish()
		assert.ElementsMatch(t, lanes, observed.all())
	})
}

func TestAnObserverIsToldTheLaneOfAJobThatNeverStarted(t *testing.T) {
	throughEach(t, []string{"Process", "Submit", "Group", "Map", "Stream"}, func(t *testing.T, way string) {
		var observed log[tunny.Lane]
		tr := newLaneTrial(t, way, 0, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) { observed.add(info.Lane) }))
		tr.offerBy(timeout(t, time.Second), way, laneJob{lane: tunny.Lane{Key: "a"}}, laneJob{lane: tunny.Lane{Key: "b"}})
		assert.Empty(t, tr.finish())
		assert.ElementsMatch(t, []tunny.Lane{{Key: "a"}, {Key: "b"}}, observed.all())
	})
}

// panicText returns what f panics with, as it would be printed.
func panicText(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestALaneFunctionOfAnotherTypePanicsInTheConstructor(t *testing.T) {
	lanes := tunny.WithLanes(func(context.Context, float32) tunny.Lane { return tunny.Lane{} })
	var f factory
	for poolType, construct := range map[string]func(){
		"complex64":    func() { tunny.NewFuncOf(1, func(context.Context, complex64) (int, error) { return 0, nil }, lanes) },
		"task":         func() { _, _ = tunny.NewOf(1, f.build, lanes) },
		"error":        func() { tunny.NewTasks(1, lanes) },
		"interface {}": func() { tunny.NewCallback(1, lanes) },
	} {
		text := panicText(construct)
		for _, word := range []string{"WithLanes", "float32", poolType} {
			assert.Contains(t, text, word)
		}
	}
	assert.Zero(t, f.attempts.Load())
}

func TestANilLaneFunctionPanicsByName(t *testing.T) {
	assert.Regexp(t, "WithLanes.*nil", panicText(func() { tunny.WithLanes[int](nil) }))
}

func TestABadLanePanicsInTheCallerAndNothingIsAccepted(t *testing.T) {
	for want, badLane := range map[string]func() tunny.Lane{
		"no tenant": func() tunny.Lane { panic("no tenant") },
		"Limit":     func() tunny.Lane { return tunny.Lane{Limit: -1} },
	} {
		throughEach(t, laneWays, func(t *testing.T, way string) {
			tr := newTimedTrial(t, way, 1, tunny.WithLanes(func(_ context.Context, in any) tunny.Lane {
				if in.(laneJob).name == "bad" {
					return badLane()
				}
				return tunny.Lane{Limit: 1}
			}))
			ins := []any{laneJob{name: "bad"}}
			if way == "Map" {
				ins = []any{laneJob{name: "before it"}, ins[0]}
			}
			assert.Contains(t, panicText(func() { tr.enter(background, way, ins) }), want)
			assert.Zero(t, tr.pool.QueueLength())
			tr.offer(laneJob{name: "good"})
			assert.Equal(t, []string{"good"}, tr.finish())
		})
	}
}

func TestAGroupStillEndsAfterItsLaneFunctionPanicked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "Group", 1)
		g := tr.pool.Group(background)
		require.NoError(t, g.Go(laneJob{name: "good", takes: time.Second}))
		assert.Panics(t, func() { _ = g.Go("not a laneJob") })
		assert.NoError(t, g.Wait())
		assert.Equal(t, []string{"good"}, tr.finish())
	})
}

func TestAnIdleLaneKeepsNotEvenItsKey(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newTimedTrial(t, way, 1, tunny.WithLanes(func(_ context.Context, in any) tunny.Lane {
			return tunny.Lane{Key: string(make([]byte, 1<<20)) + in.(laneJob).name, Limit: 1}
		}))
		_, before := footprint()
		tr.offer(laneJob{name: "runs at once", takes: time.Second}, laneJob{name: "waits"})
		tr.offerBy(timeout(t, time.Millisecond), "Submit", laneJob{name: "gives up"})
		time.Sleep(time.Minute)
		_, after := footprint()
		assert.Less(t, after, before+1<<19)
		assert.Len(t, tr.finish(), 2)
	})
}

// newKeyedPool makes a pool that gives each input a lane and a priority of its own.
func newKeyedPool(t *testing.T, job func(int), opts ...tunny.Option) *tunny.PoolOf[int, int] {
	p := tunny.NewFuncOf(0, func(_ context.Context, i int) (int, error) {
		job(i)
		return i, nil
	}, append(opts, tunny.WithLanes(func(_ context.Context, i int) tunny.Lane {
		return tunny.Lane{Key: strconv.Itoa(i), Priority: i / 2, Limit: 1}
	}))...)
	t.Cleanup(p.Close)
	return p
}

func TestABurstOfLanesLeavesNoMemoryBehind(t *testing.T) {
	const lanes = 50_000
	synctest.Test(t, func(t *testing.T) {
		var ran atomic.Int64
		p := newKeyedPool(t, func(int) { ran.Add(1) }, tunny.WithQueueSize(lanes))
		_, before := footprint()
		for i := range lanes {
			require.NoError(t, p.Go(background, i))
		}
		p.SetSize(1)
		synctest.Wait()
		footprint() // a sync.Pool lets go at the second collection
		_, after := footprint()
		assert.EqualValues(t, lanes, ran.Load())
		assert.Less(t, after, before+256<<10)
	})
}

func TestManyLanesAreServedByPriority(t *testing.T) {
	const lanes = 20_000
	synctest.Test(t, func(t *testing.T) {
		var priorities []int
		p := newKeyedPool(t, func(i int) { priorities = append(priorities, -i/2) }, tunny.WithQueueSize(lanes))
		for i := range lanes {
			require.NoError(t, p.Go(background, i*7919%lanes))
		}
		p.SetSize(1)
		p.Close()
		assert.Len(t, priorities, lanes)
		assert.True(t, slices.IsSorted(priorities))
	})
}

func TestALaneKeepsNoPayloadWhileItsOtherJobsWait(t *testing.T) {
	throughEach(t, []string{"Process", "Submit", "Go", "Map"}, func(t *testing.T, way string) {
		tr, lane := newLaneTrial(t, way, 1), tunny.Lane{Limit: 1}
		tr.offer(laneJob{lane: lane, takes: time.Second})
		held := new(payload)
		pointer := weak.Make(held)
		tr.offer(laneJob{lane: lane, first: func(context.Context) { held[0]++ }})
		tr.offer(jobsIn(lane, 2, time.Hour)...)
		time.Sleep(time.Minute)
		requireCollected(t, pointer, "the payload")
		assert.Len(t, tr.finish(), 4)
	})
}
