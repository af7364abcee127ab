package grpool_test

import (
	"bytes"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/grpool"
)

var queueLens = []int{0, 1, 20}

func TestJobsStartInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueLen := range queueLens {
			p := grpool.NewPool(1, queueLen)
			var got, want []int
			for i := range 500 {
				p.JobQueue <- func() { got = append(got, i) }
				want = append(want, i)
			}
			p.Release()
			assert.Equal(t, want, got)
		}
	})
}

func TestAsManyJobsRunAtOnceAsThereAreWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueLen := range queueLens {
			p := grpool.NewPool(4, queueLen)
			begin := time.Now()
			p.WaitCount(40)
			for range 40 {
				p.JobQueue <- func() {
					defer p.JobDone()
					time.Sleep(time.Second)
				}
			}
			p.WaitAll()
			assert.Equal(t, 10*time.Second, time.Since(begin))
			assert.Equal(t, queueLen, cap(p.JobQueue))
			p.Release()
		}
	})
}

func TestWithNoQueueExactlyOneJobIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, workers := range []int{1, 2, 5} {
			p := grpool.NewPool(workers, 0)
			finish := make(chan struct{})
			var sent, started atomic.Int64
			go func() {
				for range 20 {
					p.JobQueue <- func() {
						started.Add(1)
						<-finish
					}
					sent.Add(1)
				}
			}()
			for finished := range 20 {
				synctest.Wait()
				assert.EqualValues(t, min(20, finished+workers), started.Load())
				assert.EqualValues(t, min(20, finished+workers+1), sent.Load())
				finish <- struct{}{}
			}
			p.Release()
		}
	})
}

func TestWithNoQueueAJobThatKeepsItsWorkerLetsTheRestRunInOrder(t *testing.T) {
	const jobs = 20_000
	p := grpool.NewPool(2, 0)
	finish := make(chan struct{})
	p.JobQueue <- func() { <-finish }
	next := 0 // only one worker is left, so the race detector checks the limit too
	p.WaitCount(jobs)
	for i := range jobs {
		p.JobQueue <- func() {
			defer p.JobDone()
			if i%7 == 0 {
				runtime.Gosched()
			}
			if next == i {
				next++
			}
		}
	}
	p.WaitAll()
	close(finish)
	p.Release()
	assert.Equal(t, jobs, next)
}

func TestReleaseRunsWhatIsQueuedAndMayBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, workers := range []int{0, 2} {
			p := grpool.NewPool(workers, 20)
			var runs atomic.Int64
			for range 20 {
				p.JobQueue <- func() {
					time.Sleep(time.Second)
					runs.Add(1)
				}
			}
			var releases sync.WaitGroup
			for range 2 {
				releases.Go(func() {
					p.Release()
					assert.EqualValues(t, 20, runs.Load())
				})
			}
			releases.Wait()
			p.Release()
		}
	})
}

func TestAJobCanQueueItsSuccessorEvenDuringRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueLen := range queueLens {
			p := grpool.NewPool(1, queueLen)
			runs := 0
			var job grpool.Job
			job = func() {
				time.Sleep(time.Second)
				if runs++; runs < 10 {
					p.JobQueue <- job
				}
			}
			p.JobQueue <- job
			p.Release()
			assert.Equal(t, 10, runs)
		}
	})
}

func TestASuccessorQueuedDuringReleaseWaitsForAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, queueLen := range queueLens {
			p := grpool.NewPool(1, queueLen)
			begin := time.Now()
			p.JobQueue <- func() {
				time.Sleep(time.Second)
				p.JobQueue <- func() { assert.Equal(t, 2*time.Second, time.Since(begin)) }
				time.Sleep(time.Second)
			}
			p.Release()
		}
	})
}

func TestAJobThatFillsTheQueueDuringReleaseIsServedByTheIdleWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := grpool.NewPool(2, 1)
		var runs atomic.Int64
		p.JobQueue <- func() {
			time.Sleep(time.Second)
			for range 10 {
				p.JobQueue <- func() { runs.Add(1) }
			}
		}
		p.Release()
		assert.EqualValues(t, 10, runs.Load())
	})
}

func TestAPanicIsLoggedWithItsStackAndNoCrashCostsAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged bytes.Buffer
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
		for _, queueLen := range queueLens {
			p := grpool.NewPool(1, queueLen)
			p.JobQueue <- func() { panic("kaboom") }
			p.JobQueue <- runtime.Goexit
			p.JobQueue <- nil
			p.WaitCount(1)
			p.JobQueue <- p.JobDone
			p.WaitAll()
			p.Release()
		}
		assert.Regexp(t, `level=ERROR.*kaboom.*grpool_test\.go`, logged.String())
	})
}

func TestAQueueClosedByItsOwnerIsStillDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := grpool.NewPool(2, 5)
		var runs atomic.Int64
		for range 5 {
			p.JobQueue <- func() { runs.Add(1) }
		}
		close(p.JobQueue)
		p.Release()
		assert.EqualValues(t, 5, runs.Load())
	})
}

func TestANegativeArgumentPanicsByName(t *testing.T) {
	assert.PanicsWithValue(t, "grpool: numWorkers is negative", func() { grpool.NewPool(-1, 1) })
	assert.PanicsWithValue(t, "grpool: jobQueueLen is negative", func() { grpool.NewPool(1, -1) })
}
