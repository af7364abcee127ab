package contract_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// wholeSeconds returns that many seconds for each count.
func wholeSeconds(counts ...int) (durations []time.Duration) {
	for _, n := range counts {
		durations = append(durations, time.Duration(n)*time.Second)
	}
	return durations
}

// numberedJobs returns jobs that take less and less time, so that any two that
// overlapped would end out of order.
func numberedJobs(lane tunny.Lane, n int) (jobs []laneJob, names []string) {
	for i := range n {
		names = append(names, strconv.Itoa(i))
		jobs = append(jobs, laneJob{name: names[i], lane: lane, takes: time.Duration(n-i) * time.Second})
	}
	return jobs, names
}

func TestAKeyRunsAsManyJobsAsItsLimitAndNoMore(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 8)
		tr.offer(jobsIn(tunny.Lane{Key: "two", Limit: 2}, 6, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "no limit"}, 6, time.Second)...)
		tr.finish()
		assert.Equal(t, wholeSeconds(0, 0, 1, 1, 2, 2), tr.startsOf("two"))
		assert.Equal(t, wholeSeconds(0, 0, 0, 0, 0, 0), tr.startsOf("no limit"))
	})
}

func TestJobsThatALimitHoldsBackBlockNoOtherKeyEvenInOneBatch(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 2)
		tr.offer(append(jobsIn(tunny.Lane{Key: "held", Priority: 1, Limit: 1}, 5, time.Hour), jobsIn(tunny.Lane{Key: "other"}, 3, time.Second)...)...)
		time.Sleep(time.Minute)
		stats := tr.pool.Stats()
		assert.Equal(t, [3]int{1, 1, 4}, [3]int{stats.Busy, stats.Idle, stats.Waiting + stats.Queued})
		tr.finish()
		assert.Equal(t, wholeSeconds(0, 1, 2), tr.startsOf("other"))
	})
}

func TestALimitCoversAllOfAKeysPriorities(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 4)
		for _, priority := range []int{0, 1, 3, 2} {
			tr.offer(laneJob{name: strconv.Itoa(priority), lane: tunny.Lane{Key: "k", Priority: priority, Limit: 1}, takes: time.Second})
		}
		assert.Equal(t, []string{"0", "3", "2", "1"}, tr.finish())
		assert.Equal(t, 4*time.Second, time.Since(tr.begin))
	})
}

func TestTheLatestJobsLimitIsInForce(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 8)
		tr.offer(jobsIn(tunny.Lane{Key: "k", Limit: 1}, 4, 10*time.Second)...)
		time.Sleep(time.Second)
		tr.offer(jobsIn(tunny.Lane{Key: "k", Limit: 3}, 1, 10*time.Second)...)
		time.Sleep(time.Second)
		tr.offer(jobsIn(tunny.Lane{Key: "k", Limit: 1}, 1, 10*time.Second)...)
		tr.finish()
		assert.Equal(t, wholeSeconds(0, 1, 1, 11, 21, 31), tr.startsOf("k"))
	})
}

func TestLimitOneRunsJobsInOrderEachBeforeTheNext(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 4)
		jobs, names := numberedJobs(tunny.Lane{Key: "account", Limit: 1}, 20)
		var unguarded []string
		for i := range jobs {
			jobs[i].first = func(context.Context) { unguarded = append(unguarded, names[i]) }
		}
		tr.offer(jobs...)
		tr.finish()
		assert.Equal(t, names, unguarded)
		assert.Equal(t, 210*time.Second, time.Since(tr.begin))
	})
}

func TestLimitOneKeepsTheOrderAcrossEntryPoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "classic", 4)
		ways := slices.Repeat(slices.DeleteFunc(slices.Clone(laneWays), func(way string) bool { return way == "inline" }), 2)
		jobs, names := numberedJobs(tunny.Lane{Key: "account", Limit: 1}, 3*len(ways))
		for i, way := range ways {
			tr.offerBy(background, way, jobs[3*i:3*i+3]...)
		}
		assert.Equal(t, names, tr.finish())
	})
}

func TestAMapKeepsEachKeysOrderAndRunsKeysSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newLaneTrial(t, "Map", 4)
		var ins, want []any
		for i := range 40 {
			key := strconv.Itoa(i % 4)
			ins = append(ins, laneJob{name: strconv.Itoa(i), lane: tunny.Lane{Key: key, Limit: 1}, takes: time.Second})
			want = append(want, strconv.Itoa(i))
		}
		outs, err := tr.pool.Map(background, ins)
		require.NoError(t, err)
		assert.Equal(t, want, outs)
		for i := range 40 {
			assert.Equal(t, wholeSeconds(i/4), tr.startsOf(strconv.Itoa(i)))
		}
	})
}

func TestLimitOnePassesOverNoCallHoweverOverloaded(t *testing.T) {
	for _, opts := range [][]tunny.Option{nil, {tunny.WithShedding()}} {
		synctest.Test(t, func(t *testing.T) {
			tr := newLaneTrial(t, "Process", 2, opts...)
			for i := range 1000 {
				tr.offerBy(timeout(t, 100*time.Millisecond), "Process", laneJob{name: strconv.Itoa(1000 + i), lane: tunny.Lane{Limit: 1}, takes: 7 * time.Millisecond})
				time.Sleep(2 * time.Millisecond)
			}
			assert.True(t, slices.IsSorted(tr.finish()))
			assert.NotZero(t, tr.pool.Stats().Cancelled)
			assert.Zero(t, tr.pool.Stats().Rejected)
		})
	}
}

func TestALimitHoldsWhenCallersTimeOut(t *testing.T) {
	ways := slices.DeleteFunc(slices.Clone(laneWays), func(way string) bool { return way == "classic Process" })
	throughEach(t, ways, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 10)
		for range 30 {
			tr.offerBy(timeout(t, time.Second), way, jobsIn(tunny.Lane{Key: "backend", Limit: 2}, 1, 10*time.Second)...)
			time.Sleep(time.Second + time.Millisecond)
		}
		tr.finish()
		assert.Equal(t, 2, tr.mostAtOnce("backend"))
		assert.GreaterOrEqual(t, len(tr.runsOf("backend")), 6, "a job that ends gives its place back")
	})
}

func TestAJobOnAWrittenOffWorkerStillCountsAgainstItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, lane := newLaneTrial(t, "Process", 1, tunny.WithStallTimeout(time.Second)), tunny.Lane{Key: "k", Limit: 1}
		tr.offerBy(timeout(t, time.Second), "Process", jobsIn(lane, 1, time.Hour)...)
		tr.offer(jobsIn(lane, 1, 0)...)
		tr.offer(laneJob{name: "other"})
		tr.finish()
		assert.Equal(t, wholeSeconds(2), tr.startsOf("other"))
		assert.Equal(t, wholeSeconds(0, 3600), tr.startsOf("k"))
	})
}

func TestCloseFailsJobsHeldBackOnlyByAWrittenOffWorker(t *testing.T) {
	throughEach(t, []string{"Process", "Submit", "Go", "Group", "Map", "Stream"}, func(t *testing.T, way string) {
		// Close may come before the worker is written off, or after.
		for _, closeAt := range wholeSeconds(1, 5) {
			tr, lane := newLaneTrial(t, way, 2, tunny.WithStallTimeout(2*time.Second)), tunny.Lane{Key: "k", Limit: 1}
			tr.offerBy(timeout(t, time.Second), "Process", jobsIn(lane, 1, time.Hour)...)
			tr.offer(jobsIn(lane, 1, 0)...)
			time.Sleep(closeAt)
			tr.pool.Close()
			assert.Equal(t, max(closeAt, 3*time.Second), time.Since(tr.begin))
			time.Sleep(2 * time.Hour)
			assert.Len(t, tr.finish(), 1)
			assert.True(t, slices.ContainsFunc(tr.failures.all(), func(err error) bool { return errors.Is(err, tunny.ErrPoolNotRunning) }))
		}
	})
}

func TestCloseFinishesJobsThatALimitHoldsBack(t *testing.T) {
	throughEach(t, laneWays, func(t *testing.T, way string) {
		tr := newLaneTrial(t, way, 4)
		tr.offerBy(timeout(t, time.Millisecond), "Process", jobsIn(tunny.Lane{Key: "k", Limit: 1}, 1, time.Second)...)
		tr.offer(jobsIn(tunny.Lane{Key: "k", Limit: 1}, 3, time.Second)...)
		time.Sleep(2 * time.Millisecond)
		tr.pool.Close()
		assert.Equal(t, wholeSeconds(0, 1, 2, 3), tr.startsOf("k"))
		tr.finish()
		assert.Equal(t, []error{context.DeadlineExceeded}, tr.failures.all())
	})
}

func TestAJobThatCrashesGivesItsPlaceBack(t *testing.T) {
	for _, crash := range []func(context.Context){func(context.Context) { panic("kaboom") }, func(context.Context) { runtime.Goexit() }} {
		throughEach(t, []string{"Process", "inline", "Submit", "Go", "Group", "Map", "Stream"}, func(t *testing.T, way string) {
			tr, lane := newLaneTrial(t, way, 2), tunny.Lane{Limit: 1}
			tr.offer(laneJob{name: "crashes", lane: lane, first: func(ctx context.Context) {
				time.Sleep(time.Second)
				crash(ctx)
			}})
			tr.offer(laneJob{name: "next", lane: lane})
			tr.finish()
			assert.Equal(t, wholeSeconds(1), tr.startsOf("next"))
		})
	}
}

func TestAHeldBackJobThatIsCancelledLeavesItsLaneMoving(t *testing.T) {
	throughEach(t, []string{"Process", "inline", "classic ProcessTimed", "Submit", "Group", "Map", "Stream"}, func(t *testing.T, way string) {
		tr, lane := newLaneTrial(t, way, 2), tunny.Lane{Limit: 1}
		tr.offer(laneJob{name: "first", lane: lane, takes: time.Minute})
		tr.offerBy(timeout(t, time.Second), way, laneJob{name: "cancelled", lane: lane})
		tr.offer(laneJob{name: "last", lane: lane})
		time.Sleep(2 * time.Second)
		assert.Len(t, tr.failures.all(), 1)
		assert.Equal(t, []string{"first", "last"}, tr.finish())
	})
}

func TestHeldBackJobsBuildNoWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 100, tunny.WithIdleTimeout(time.Hour, 0), tunny.WithLanes(func(context.Context, task) tunny.Lane { return tunny.Lane{Limit: 2} }))
		require.NoError(t, errOf(p.Map(background, slices.Repeat([]task{sleep(time.Second)}, 50))))
		assert.LessOrEqual(t, f.built.Load(), int64(4), "two with jobs, and two in Ready")
	})
}
