package contract_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// slowHook is a constructor or a Ready that takes d, whatever its context says.
func slowHook(d time.Duration) func(context.Context, int) error {
	return func(context.Context, int) error {
		time.Sleep(d)
		return nil
	}
}

func idOfNextWorker(t *testing.T, p *taskPool) int {
	t.Helper()
	id, err := p.Process(background, workerID)
	require.NoError(t, err)
	return id
}

// idsOfWorkers asks each worker of an idle pool for its number, and sorts them.
func idsOfWorkers(t *testing.T, p *taskPool) []int {
	t.Helper()
	ids, err := p.Map(background, slices.Repeat([]task{after(time.Second, workerID)}, p.GetSize()))
	require.NoError(t, err)
	slices.Sort(ids)
	return ids
}

func startRenew(ctx context.Context, p controls) *pending[int] {
	return start(func() (int, error) { return 0, p.Renew(ctx) })
}

// An overlap notes how many were under way as each began.
type overlap struct {
	now   atomic.Int64
	atRun log[int64]
}

func (o *overlap) last(d time.Duration) {
	o.atRun.add(o.now.Add(1))
	time.Sleep(d)
	o.now.Add(-1)
}

func (o *overlap) most() int { return int(slices.Max(o.atRun.all())) }

func TestRenewReplacesEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		errs, handler := handled()
		p := f.pool(t, 3, handler)
		require.NoError(t, p.Renew(background))
		assert.Equal(t, []int{4, 5, 6}, idsOfWorkers(t, p))
		assert.Equal(t, 3, f.live())
		assert.EqualValues(t, 3, p.Stats().Replaced)
		assert.Empty(t, errs.all())
	})
}

func TestAfterRenewNoEntryPointReachesAnOldWorker(t *testing.T) {
	routes{kinds: typedKinds[:1]}.each(t, func(t *testing.T, r *route) {
		for want := 1; want <= 20; want++ {
			require.NoError(t, r.run(background, doing(func(ctx context.Context) { assert.Equal(t, want, ctx.Value(workerKey{})) })))
			require.NoError(t, r.Renew(background))
		}
	})
}

func TestRenewBuildsClassicWorkersOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var builds overlap
		f := classicFactory{onBuild: func() { builds.last(time.Second) }}
		require.NoError(t, f.pool(t, 32).Renew(background))
		synctest.Wait()
		assert.EqualValues(t, 64, f.built.Load())
		assert.EqualValues(t, 32, f.terminated.Load())
		assert.Equal(t, 1, builds.most())
	})
}

func TestRenewBuildsOneSuccessorAndThenAnEighthOfThePoolAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		var builds overlap
		p := f.pool(t, 32)
		f.onBuild = func(context.Context, int) error {
			builds.last(time.Second)
			return nil
		}
		begin := time.Now()
		renewal := startRenew(background, p)
		assert.EqualValues(t, 1, builds.now.Load())
		assert.Zero(t, f.closed.Load(), "a predecessor stays until its successor is built")
		require.NoError(t, renewal.wait())
		assert.Equal(t, 4, builds.most())
		assert.Equal(t, (1+8)*time.Second, time.Since(begin))
	})
}

func TestNoCallWaitsForRenewAndNoMoreThanSizeJobsRun(t *testing.T) {
	const size, jobTime = 4, 70 * time.Millisecond
	for _, callers := range []int{size, 3 * size} {
		synctest.Test(t, func(t *testing.T) {
			var readied sync.Map
			f := factory{
				onBuild: slowHook(time.Second),
				onReady: func(_ context.Context, id int) error {
					if _, again := readied.LoadOrStore(id, true); !again {
						time.Sleep(time.Second)
					}
					return nil
				},
				onClose: func(id int) error { return slowHook(time.Second)(background, id) },
			}
			p := f.pool(t, size)
			advance(time.Second)
			var jobs overlap
			var load sync.WaitGroup
			ctx := timeout(t, 20*time.Second)
			for range callers {
				load.Go(func() {
					for ctx.Err() == nil {
						assert.LessOrEqual(t, timeTaken(func() {
							assert.NoError(t, errOf(p.Process(background, doing(func(context.Context) { jobs.last(jobTime) }))))
						}), time.Duration(callers/size)*jobTime)
					}
				})
			}
			assert.NoError(t, p.Renew(ctx))
			load.Wait()
			assert.Equal(t, size, jobs.most())
			assert.EqualValues(t, size, f.closed.Load())
		})
	}
}

func TestRenewNeitherWaitsForARunningJobNorCutsItShort(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		running := tr.start(background, after(time.Hour, func(ctx context.Context) (int, error) { return 0, ctx.Err() }))
		assert.Zero(t, timeTaken(func() { require.NoError(t, tr.pool.Renew(background)) }))
		next := process(background, tr.pool, workerID)
		assert.False(t, next.returned(), "the size is still 1")
		assert.Zero(t, tr.closed.Load())
		require.NoError(t, running.wait())
		require.NoError(t, next.wait())
		assert.Equal(t, 2, next.out)
	})
}

func TestRenewReachesAWorkerInTheMiddleOfAMapOrABacklog(t *testing.T) {
	for name, fill := range map[string]func(*taskPool, []task){
		"Map": func(p *taskPool, jobs []task) { _, _ = p.Map(background, jobs) },
		"Go": func(p *taskPool, jobs []task) {
			for _, job := range jobs {
				_ = p.Go(background, job)
			}
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			p := new(factory).pool(t, 1)
			var ids log[any]
			go fill(p, slices.Repeat([]task{after(time.Second, doing(func(ctx context.Context) { ids.add(ctx.Value(workerKey{})) }))}, 5))
			time.Sleep(2500 * time.Millisecond)
			require.NoError(t, p.Renew(background))
			p.Close()
			assert.Equal(t, []any{1, 1, 1, 2, 2}, ids.all())
		})
	}
}

func TestRenewReplacesAWorkerThatWasStillBeingBuilt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: slowHook(time.Second)}
		p := f.pool(t, 1)
		breakWorker(t, p)
		require.EqualValues(t, 2, f.attempts.Load())
		require.NoError(t, p.Renew(background))
		assert.Equal(t, 3, idOfNextWorker(t, p))
	})
}

func TestRenewStopsAtTheFirstFailureAndTheOldWorkersServeOn(t *testing.T) {
	panics := func(ctx context.Context, id int) error {
		if err := failFrom(6, math.MaxInt)(ctx, id); err != nil {
			panic(err)
		}
		return nil
	}
	for name, f := range map[string]*factory{
		"constructor": {onBuild: failFrom(6, math.MaxInt)},
		"panic":       {onBuild: panics},
		"first Ready": {onReady: failFrom(6, math.MaxInt)},
	} {
		inBubble(t, name, func(t *testing.T) {
			errs, handler := handled()
			p := f.pool(t, 4, handler)
			require.ErrorIs(t, p.Renew(background), errBoom)
			advance(time.Hour)
			assert.Len(t, errs.all(), 1)
			assert.EqualValues(t, 6, f.attempts.Load(), "and nothing is retried")
			ids := idsOfWorkers(t, p)
			assert.Len(t, slices.Compact(ids), 4)
			assert.Equal(t, 5, ids[3])
			assert.Equal(t, 4, f.live())
		})
	}
}

func TestRenewReturnsAClassicConstructorsPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f classicFactory
		p := f.pool(t, 2, quiet())
		f.onBuild = func() { panic(errBoom) }
		require.ErrorIs(t, p.Renew(background), errBoom)
		assert.Equal(t, 1, p.Process(give(1)))
		assert.Zero(t, f.terminated.Load())
	})
}

func TestRenewStopsWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: slowHook(time.Minute)}
		p := f.pool(t, 4)
		require.Same(t, context.Canceled, p.Renew(cancelled()))
		assert.Equal(t, 90*time.Second, timeTaken(func() {
			assert.Equal(t, context.DeadlineExceeded, p.Renew(timeout(t, 90*time.Second)))
		}))
		advance(time.Hour)
		assert.EqualValues(t, 4+2, f.attempts.Load())
		assert.Equal(t, 4, f.live())
		assert.Len(t, slices.Compact(idsOfWorkers(t, p)), 4)
	})
}

func TestASuccessorOutlivesRenewsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		require.NoError(t, f.pool(t, 1).Renew(timeout(t, time.Second)))
		advance(time.Minute)
		assert.Error(t, lives.all()[0].Err())
		assert.NoError(t, lives.all()[1].Err())
	})
}

func TestRenewsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		var builds overlap
		p := f.pool(t, 4)
		f.onBuild = func(context.Context, int) error {
			builds.last(time.Second)
			return nil
		}
		first := startRenew(background, p)
		advance(1500 * time.Millisecond)
		assert.Equal(t, time.Millisecond, timeTaken(func() {
			assert.Equal(t, context.DeadlineExceeded, p.Renew(timeout(t, time.Millisecond)))
		}))
		begunBefore := int(f.attempts.Load())
		require.NoError(t, p.Renew(background))
		require.NoError(t, first.wait())
		assert.Greater(t, idsOfWorkers(t, p)[0], begunBefore)
		assert.Equal(t, 1, builds.most())
	})
}

func TestRenewDoesNothingToAPoolOfFunctions(t *testing.T) {
	routes{kinds: []poolKind{typedKinds[1], classicKinds[1]}, only: []string{"Submit"}}.each(t, func(t *testing.T, r *route) {
		require.NoError(t, r.run(background, give(1)))
		synctest.Wait()
		before := r.Stats()
		require.NoError(t, r.Renew(background))
		synctest.Wait()
		assert.Equal(t, before, r.Stats())
	})
}

func TestRenewBuildsNoWorkerThatThePoolDidNotHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for keep := range 3 {
			var f factory
			require.NoError(t, f.pool(t, 100, tunny.WithIdleTimeout(time.Hour, keep)).Renew(background))
			synctest.Wait()
			assert.EqualValues(t, 2*keep, f.built.Load())
			assert.Equal(t, keep, f.live())
		}
	})
}

func TestRenewIsRefusedByAClosedPool(t *testing.T) {
	routes{only: []string{"Submit"}}.each(t, func(t *testing.T, r *route) {
		r.Close()
		assert.Same(t, tunny.ErrPoolNotRunning, r.Renew(background))
	})
}

func TestCloseEndsARenewAndClosesTheSuccessorUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: slowHook(time.Second)}
		p := f.pool(t, 4)
		renewal := startRenew(background, p)
		assert.Equal(t, time.Second, timeTaken(p.Close))
		assert.Same(t, tunny.ErrPoolNotRunning, renewal.wait())
		assert.EqualValues(t, 5, f.closed.Load())
	})
}

func TestResizingDuringRenewLeavesOnlyNewWorkersAndTheRightNumber(t *testing.T) {
	for _, size := range []int{0, 1, 3, 8} {
		synctest.Test(t, func(t *testing.T) {
			f := factory{onBuild: slowHook(time.Second)}
			p := f.pool(t, 4)
			renewal := startRenew(timeout(t, time.Hour), p)
			advance(1500 * time.Millisecond)
			p.SetSize(size)
			require.NoError(t, renewal.wait())
			advance(time.Minute)
			assert.Equal(t, size, f.live())
			for _, id := range idsOfWorkers(t, p) {
				assert.Greater(t, id, 4)
			}
		})
	}
}

func TestRenewDuringAnOutageReturnsTheConstructorsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(3, math.MaxInt)}
		p := f.pool(t, 2, quiet())
		breakWorker(t, p)
		assert.ErrorIs(t, p.Renew(timeout(t, time.Minute)), errBoom)
	})
}
