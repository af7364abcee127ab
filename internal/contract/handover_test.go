package contract_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// On these routes a job's batch ends well. The one through Stream2 ends with a break.
var (
	endingWell      = routes{kinds: typedKinds, except: []string{"Stream2"}}
	underJobTimeout = routes{kinds: typedKinds, except: []string{"Stream2"}, opts: []tunny.Option{tunny.WithJobTimeout(time.Minute)}}
)

// handOver gives job to p in each way that does not wait, and returns what waits for them.
func handOver[In, Out any](ctx context.Context, t *testing.T, p *tunny.PoolOf[In, Out], job In) (wait func() error) {
	submitted, submitErr := p.Submit(ctx, job)
	tried, tryErr := p.TrySubmit(ctx, job)
	group := p.Group(ctx)
	assert.NoError(t, errors.Join(submitErr, tryErr, group.Go(job), p.Go(ctx, job)))
	return func() error {
		return errors.Join(errOf(submitted.Wait(background)), errOf(tried.Wait(background)), group.Wait())
	}
}

func TestWorkThatAJobHandsToItsOwnPoolRuns(t *testing.T) {
	test := func(t *testing.T, r *route) {
		for _, caller := range []context.Context{background, withCaller(background, 1), t.Context()} {
			var runs atomic.Int64
			var wait func() error
			require.NoError(t, r.run(caller, doing(func(ctx context.Context) {
				wait = handOver(ctx, t, r.controls.(*taskPool), after(time.Second, count(&runs)))
			})))
			require.NoError(t, wait())
			advance(time.Minute)
			assert.EqualValues(t, 4, runs.Load())
		}
	}
	endingWell.each(t, test)
	underJobTimeout.each(t, test)
}

func TestWorkThatAJobHandsToAnotherPoolRunsWithItsValues(t *testing.T) {
	test := func(t *testing.T, r *route) {
		typed, classic := newPool(t, 1), new(classicFactory).pool(t, 1)
		var seen log[any]
		var runs atomic.Int64
		var waitTyped, waitClassic func() error
		require.NoError(t, r.run(t.Context(), doing(func(ctx context.Context) {
			waitTyped = handOver(withCaller(ctx, "added"), t, typed, after(time.Hour, func(ctx context.Context) (int, error) {
				seen.add(ctx.Value(callerKey{}))
				return 0, ctx.Err()
			}))
			waitClassic = handOver[any](ctx, t, classic.PoolOf, after(time.Hour, count(&runs)))
		})))
		require.NoError(t, errors.Join(waitTyped(), waitClassic()))
		advance(time.Hour)
		assert.Equal(t, []any{"added", "added", "added", "added"}, seen.all())
		assert.EqualValues(t, 4, runs.Load())
	}
	endingWell.each(t, test)
	underJobTimeout.each(t, test)
}

func TestAChainOfHandedOverJobsRunsToItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithJobTimeout(time.Minute))
		var runs atomic.Int64
		var next task
		next = func(ctx context.Context) (int, error) {
			time.Sleep(time.Second)
			if runs.Add(1) == 1000 {
				return 0, nil
			}
			return 0, errOf(p.TrySubmit(ctx, next))
		}
		submit(t.Context(), t, p, next)
		advance(time.Hour)
		assert.EqualValues(t, 1000, runs.Load())
	})
}

func TestHandedOverWorkEndsWithTheFirstCallersContext(t *testing.T) {
	rs := underJobTimeout
	rs.except = []string{"Stream2", "Go"}
	rs.each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1)
		var running, queued *tunny.Future[int]
		group := make(chan *tunny.Group[task], 1)
		begin := time.Now()
		require.NoError(t, r.run(timeout(t, time.Hour), doing(func(ctx context.Context) {
			running, _ = other.Submit(ctx, func(ctx context.Context) (int, error) {
				deadline, _ := ctx.Deadline()
				assert.Equal(t, time.Hour, deadline.Sub(begin))
				return obeyContext(ctx)
			})
			queued, _ = other.TrySubmit(ctx, untilCancelled)
			g := other.Group(ctx)
			assert.NoError(t, g.Go(untilCancelled))
			group <- g
		})))
		assert.Equal(t, context.DeadlineExceeded, errOf(running.Wait(background)))
		assert.Equal(t, context.DeadlineExceeded, errOf(queued.Wait(background)))
		assert.Equal(t, context.DeadlineExceeded, (<-group).Wait())
		assert.Equal(t, time.Hour, time.Since(begin))
	})
}

// whenAJobIsCutShort runs job until its timeout passes or its batch is given up, a second later.
func whenAJobIsCutShort(t *testing.T, test func(t *testing.T, run func(job task))) {
	inBubble(t, "job timeout", func(t *testing.T) {
		test(t, func(job task) {
			p := newPool(t, 1, tunny.WithJobTimeout(time.Second))
			require.Same(t, tunny.ErrJobTimedOut, errOf(p.Process(background, job)))
			p.Close()
		})
	})
	inBubble(t, "break", func(t *testing.T) {
		test(t, func(job task) {
			require.NoError(t, breakAtFirst(newPool(t, 2).Stream(background, slices.Values([]task{sleep(time.Second), job}))))
		})
	})
	inBubble(t, "failed Map", func(t *testing.T) {
		test(t, func(job task) {
			require.ErrorIs(t, errOf(newPool(t, 2).Map(background, []task{job, after(time.Second, fail(errBoom))})), errBoom)
		})
	})
}

func TestASubmittedJobOutlivesAJobThatIsCutShort(t *testing.T) {
	whenAJobIsCutShort(t, func(t *testing.T, run func(task)) {
		other := newPool(t, 1)
		var before, afterwards *tunny.Future[int]
		var errs [2]error
		run(doing(func(ctx context.Context) {
			before, errs[0] = other.Submit(ctx, sleep(time.Minute))
			<-ctx.Done()
			afterwards, errs[1] = other.TrySubmit(ctx, sleep(time.Minute))
		}))
		require.NoError(t, errors.Join(errs[:]...))
		assert.NoError(t, errOf(before.Wait(background)))
		assert.NoError(t, errOf(afterwards.Wait(background)))
	})
}

func TestAGroupOrABlockingCallEndsWithAJobThatIsCutShort(t *testing.T) {
	for _, way := range []string{"Group", "Process", "Map", "Stream"} {
		t.Run(way, func(t *testing.T) {
			whenAJobIsCutShort(t, func(t *testing.T, run func(task)) {
				other := runnerOf(newPool(t, 1))
				var err error
				assert.Equal(t, time.Second, timeTaken(func() {
					run(doing(func(ctx context.Context) { err = other.enter(ctx, way, untilCancelled) }))
				}))
				assert.Error(t, err)
			})
		})
	}
}

func TestAJobsOwnCancelGovernsWhatItHandsOver(t *testing.T) {
	underJobTimeout.each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1)
		require.NoError(t, r.run(background, doing(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assert.Equal(t, time.Second, timeTaken(func() {
				assert.Equal(t, context.DeadlineExceeded, runnerOf(other).enter(ctx, "Submit", untilCancelled))
			}))
		})))
	})
}
