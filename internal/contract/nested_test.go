package contract_test

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny"
)

// lenders are the routes by which a job can wait for a child on a pool of functions.
func lenders(size int, opts ...tunny.Option) routes {
	return routes{kinds: typedKinds[1:], except: []string{"Go"}, size: size, opts: opts}
}

// awaiting is a job that offers child with its own context, and waits for it.
func (r *route) awaiting(child task) task {
	return func(ctx context.Context) (int, error) { return 1, r.run(ctx, child) }
}

// elsewhere runs job on another goroutine, and waits for it.
func elsewhere(job task) task {
	return func(ctx context.Context) (int, error) {
		var g errgroup.Group
		g.Go(func() error { return errOf(job(ctx)) })
		return 1, g.Wait()
	}
}

// A meter records the most that was in use at once.
type meter struct {
	mu        sync.Mutex
	now, most int64
}

func (m *meter) add(n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now += n
	m.most = max(m.most, m.now)
}

func (m *meter) peak() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.most
}

// around counts n as in use while job runs.
func (m *meter) around(n int64, job task) task {
	return func(ctx context.Context) (int, error) {
		m.add(n)
		defer m.add(-n)
		return job(ctx)
	}
}

var fanOutWays = []string{"Map", "Submit", "Group", "Stream"}

// fanOut runs all the jobs, and adds up their results.
func fanOut(ctx context.Context, p *taskPool, way string, jobs []task) (int, error) {
	var total atomic.Int64
	var adding []task
	for _, job := range jobs {
		adding = append(adding, func(ctx context.Context) (int, error) {
			n, err := job(ctx)
			total.Add(int64(n))
			return n, err
		})
	}
	err := runAll(ctx, p, way, adding)
	return int(total.Load()), err
}

func runAll[In any](ctx context.Context, p *tunny.PoolOf[In, int], way string, jobs []In) error {
	switch way {
	case "Process":
		for _, job := range jobs {
			if _, err := p.Process(ctx, job); err != nil {
				return err
			}
		}
		return nil
	case "Map":
		return errOf(p.Map(ctx, jobs))
	case "Group":
		g := p.Group(ctx)
		for _, job := range jobs {
			_ = g.Go(job)
		}
		return g.Wait()
	case "Stream":
		for _, err := range p.Stream(ctx, slices.Values(jobs)) {
			if err != nil {
				return err
			}
		}
		return nil
	}
	var futures []*tunny.Future[int]
	for _, job := range jobs {
		f, err := p.Submit(ctx, job)
		if err != nil {
			return err
		}
		futures = append(futures, f)
	}
	for _, f := range futures {
		if _, err := f.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

func TestRecursionFinishesAtOnceOnAPoolOfOne(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		var runs atomic.Int64
		job := count(&runs)
		for range 20 {
			job = r.awaiting(job)
		}
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
		r.Close()
		assert.EqualValues(t, 1, runs.Load())
		assert.Equal(t, tunny.Stats{Succeeded: 21}, r.Stats())
		assert.Empty(t, r.errs.all())
	})
}

func TestATreeOfJobsUsesEveryWorkerAndKeepsToTheSize(t *testing.T) {
	for _, size := range []int{1, 2, 8} {
		throughEach(t, fanOutWays, func(t *testing.T, way string) {
			p := newPool(t, size, tunny.WithQueueSize(2))
			var leaves meter
			var noneIdle atomic.Bool
			tree := leaves.around(1, after(time.Millisecond, doing(func(context.Context) {
				noneIdle.CompareAndSwap(false, p.Stats().Idle == 0)
			})))
			for range 4 {
				children := slices.Repeat([]task{tree}, 4)
				tree = func(ctx context.Context) (int, error) { return fanOut(ctx, p, way, children) }
			}
			total, err := p.Process(background, tree)
			require.NoError(t, err)
			assert.Equal(t, 256, total)
			assert.LessOrEqual(t, leaves.peak(), int64(size))
			assert.True(t, noneIdle.Load())
		})
	}
}

// A countingContext counts how often it is consulted.
type countingContext struct {
	context.Context
	calls *atomic.Int64
}

func (c countingContext) Value(key any) any {
	c.calls.Add(1)
	return c.Context.Value(key)
}

func (c countingContext) Err() error {
	c.calls.Add(1)
	return c.Context.Err()
}

func (c countingContext) Done() <-chan struct{} {
	c.calls.Add(1)
	return c.Context.Done()
}

func TestAChainTenThousandDeepFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		job := give(0)
		for range 10_000 {
			child := job
			job = func(ctx context.Context) (int, error) {
				depth, err := p.Process(ctx, child)
				return depth + 1, err
			}
		}
		depth, err := p.Process(t.Context(), job)
		require.NoError(t, err)
		assert.Equal(t, 10_000, depth)
	})
}

func TestAChainOfChildrenConsultsItsContextsALinearNumberOfTimes(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		callsAt := func(depth int) int64 {
			var calls atomic.Int64
			job := give(0)
			for range depth {
				child := job
				job = func(ctx context.Context) (int, error) { return 0, r.run(countingContext{ctx, &calls}, child) }
			}
			require.NoError(t, r.run(t.Context(), job))
			return calls.Load()
		}
		assert.Less(t, callsAt(400), 6*callsAt(100))
	})
}

func TestHandlersWhoseLibraryUsesTheSamePoolAreAllAnswered(t *testing.T) {
	lenders(4).each(t, func(t *testing.T, r *route) {
		var handlers meter
		handler := handlers.around(1, after(time.Millisecond, r.awaiting(sleep(time.Millisecond))))
		var clients errgroup.Group
		for range 16 {
			clients.Go(func() error { return r.run(background, handler) })
		}
		assert.Equal(t, 8*time.Millisecond, timeTaken(func() { require.NoError(t, clients.Wait()) }))
		assert.EqualValues(t, 4, handlers.peak())
	})
}

func TestAnIdleWorkerTakesTheChildrenThatTheLentPlaceCannot(t *testing.T) {
	throughEach(t, []string{"Map", "Group", "Stream"}, func(t *testing.T, way string) {
		p := newPool(t, 3)
		parent := func(ctx context.Context) (int, error) {
			return fanOut(ctx, p, way, slices.Repeat([]task{sleep(time.Millisecond)}, 6))
		}
		assert.Equal(t, 2*time.Millisecond, timeTaken(func() { require.NoError(t, errOf(p.Process(background, parent))) }))
	})
}

func TestALentPlaceGoesToTheChildAndNobodyElse(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		var order log[string]
		child := after(time.Second, note(&order, "child"))
		parent := r.start(background, after(time.Second, func(ctx context.Context) (int, error) {
			defer order.add("parent")
			return r.awaiting(child)(ctx)
		}))
		stranger := r.start(background, note(&order, "stranger"))
		require.NoError(t, parent.wait())
		require.NoError(t, stranger.wait())
		assert.Equal(t, []string{"child", "parent", "stranger"}, order.all())
	})
}

func TestAChildThatNobodyWaitsForDoesNotRunBesideItsParent(t *testing.T) {
	throughEach(t, queueingWays, func(t *testing.T, way string) {
		r := runnerOf(newPool(t, 1))
		var order log[string]
		require.NoError(t, r.enter(background, "Process", doing(func(ctx context.Context) {
			assert.NoError(t, r.queue(ctx, way, note(&order, "ignored")))
			assert.NoError(t, r.enter(ctx, "Process", note(&order, "awaited")))
			time.Sleep(10 * time.Second)
			order.add("parent")
		})))
		r.Close()
		assert.Equal(t, []string{"awaited", "parent", "ignored"}, order.all())
	})
}

func TestAWaitOnAnotherGoroutineLendsAfterASecondAndFromThenOnAtOnce(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		job := elsewhere(r.awaiting(give(1)))
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
	})
}

func TestAWaitOnAnotherGoroutineDoesNotLendWhileSomePlaceHasNoSuchWait(t *testing.T) {
	lenders(2).each(t, func(t *testing.T, r *route) {
		r.start(background, sleep(10*time.Second))
		job := elsewhere(r.awaiting(give(1)))
		assert.Equal(t, 10*time.Second, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
	})
}

// inLane puts every job in one lane.
func inLane(lane tunny.Lane) tunny.Option {
	return tunny.WithLanes(func(context.Context, task) tunny.Lane { return lane })
}

func TestAWaitOnAnotherGoroutineNeverLendsUnderALimit(t *testing.T) {
	lenders(1, inLane(tunny.Lane{Limit: 1})).each(t, func(t *testing.T, r *route) {
		var runs atomic.Int64
		err := r.run(timeout(t, 30*time.Second), elsewhere(r.awaiting(count(&runs))))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, runs.Load())
	})
}

func TestAChildIsKnownThroughAnotherPool(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1)
		job := func(ctx context.Context) (int, error) { return other.Process(ctx, r.awaiting(give(1))) }
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
	})
}

func TestAWaitInAnotherPoolsInlineJobLendsAtOnceOnlyOnTheParentsGoroutine(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		other := newPool(t, 1, tunny.WithInline())
		job := func(ctx context.Context) (int, error) { return other.Process(ctx, r.awaiting(give(1))) }
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, r.run(background, elsewhere(job))) }))
	})
}

func TestAQueuedJobOfAnInlinePoolLendsFromInsideAnotherPoolsInlineJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := newPool(t, 1, tunny.WithInline()), newPool(t, 1, tunny.WithInline())
		job := func(ctx context.Context) (int, error) {
			return other.Process(ctx, func(ctx context.Context) (int, error) { return p.Process(ctx, give(1)) })
		}
		assert.Zero(t, timeTaken(func() { require.NoError(t, errOf(p.Map(background, []task{job}))) }))
	})
}

func TestAChildIsKnownByAnyContextDerivedFromItsParents(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		job := func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(withCaller(context.WithoutCancel(ctx), 1), time.Hour)
			defer cancel()
			return 0, r.run(ctx, give(1))
		}
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(t.Context(), job)) }))
	})
}

func TestAContextKeptPastItsJobLendsNothing(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		kept := context.WithoutCancel(contextOfJob(background, t, r))
		r.start(background, sleep(10*time.Second))
		assert.Equal(t, 10*time.Second, timeTaken(func() { require.NoError(t, r.run(kept, give(1))) }))
	})
}

func TestAGrandchildWhoseParentHasReturnedIsTheChildOfTheNearestRunningJob(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		job := func(ctx context.Context) (int, error) {
			var kept context.Context
			assert.NoError(t, r.run(ctx, doing(func(ctx context.Context) { kept = context.WithoutCancel(ctx) })))
			return 0, r.run(kept, give(1))
		}
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, job)) }))
	})
}

func TestAPlaceIsFreeOnlyWhenParentAndChildHaveBothReturned(t *testing.T) {
	routes{kinds: typedKinds[1:], only: []string{"Process", "Submit"}}.each(t, func(t *testing.T, r *route) {
		parent := r.start(background, func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return 0, r.run(ctx, sleep(5*time.Second))
		})
		assert.Equal(t, time.Second, timeTaken(func() { require.ErrorIs(t, parent.wait(), context.DeadlineExceeded) }))
		assert.Equal(t, 4*time.Second, timeTaken(func() { require.NoError(t, r.run(background, give(1))) }))
	})
}

func TestAParentRunsBesideOneAbandonedChildAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var children meter
		require.NoError(t, errOf(p.Process(background, doing(func(ctx context.Context) {
			for range 10 {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				assert.ErrorIs(t, errOf(p.Process(ctx, children.around(1, sleep(3500*time.Millisecond)))), context.DeadlineExceeded)
				cancel()
			}
		}))))
		p.Close()
		assert.EqualValues(t, 1, children.peak())
	})
}

func TestAChildsPanicReachesItsParentAndThePlaceIsLentAgain(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		require.NoError(t, r.run(background, func(ctx context.Context) (int, error) {
			var panicked *tunny.PanicError
			assert.ErrorAs(t, r.run(ctx, explode), &panicked)
			return 0, r.run(ctx, give(1))
		}))
		r.Close()
		assert.Len(t, r.errs.all(), 1)
		assert.EqualValues(t, 1, r.Stats().Panicked)
		assert.EqualValues(t, 2, r.Stats().Succeeded)
	})
}

func TestAChildInALentPlaceHasItsOwnJobTimeout(t *testing.T) {
	lenders(1, tunny.WithJobTimeout(time.Second)).each(t, func(t *testing.T, r *route) {
		child := make(chan error, 1)
		r.start(background, after(time.Second/2, doing(func(ctx context.Context) {
			child <- r.run(context.WithoutCancel(ctx), obeyContext)
		})))
		assert.Equal(t, 3*time.Second/2, timeTaken(func() { assert.ErrorIs(t, <-child, tunny.ErrJobTimedOut) }))
	})
}

func TestAChildIsNeverRefusedForOverload(t *testing.T) {
	rs := lenders(1, tunny.WithMaxWaiting(0), tunny.WithQueueSize(0))
	rs.except = []string{"Go", "TrySubmit"}
	rs.each(t, func(t *testing.T, r *route) {
		assert.NoError(t, r.run(background, r.awaiting(r.awaiting(give(1)))))
	})
}

func TestCloseRefusesNewChildren(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		parent := r.start(background, after(time.Second, r.awaiting(give(1))))
		r.Close()
		assert.ErrorIs(t, parent.wait(), tunny.ErrPoolNotRunning)
	})
}

func TestCloseFinishesTheChildrenThatWereAccepted(t *testing.T) {
	throughEach(t, []string{"Map", "Submit", "Group"}, func(t *testing.T, way string) {
		p := newPool(t, 1)
		parent := process(background, p, func(ctx context.Context) (int, error) {
			return fanOut(ctx, p, way, slices.Repeat([]task{sleep(time.Second)}, 3))
		})
		assert.Equal(t, 3*time.Second, timeTaken(p.Close))
		require.NoError(t, parent.wait())
		assert.Equal(t, 3, parent.out)
	})
}

func TestShutdownCancelsAChildInALentPlace(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		parent := r.start(background, r.awaiting(r.awaiting(untilCancelled)))
		require.ErrorIs(t, r.Shutdown(timeout(t, time.Second)), context.DeadlineExceeded)
		assert.ErrorIs(t, parent.wait(), tunny.ErrPoolNotRunning)
		assert.Zero(t, timeTaken(r.Close))
	})
}

func TestAnAbandonedJobStillLends(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		child := make(chan error, 1)
		r.start(timeout(t, time.Second), after(2*time.Second, doing(func(ctx context.Context) {
			child <- r.run(context.WithoutCancel(ctx), give(1))
		})))
		assert.Equal(t, 2*time.Second, timeTaken(func() { assert.NoError(t, <-child) }))
	})
}

func TestAJobLendsThoughTheSizeHasBecomeZero(t *testing.T) {
	lenders(1).each(t, func(t *testing.T, r *route) {
		parent := r.start(background, after(time.Second, r.awaiting(r.awaiting(give(1)))))
		assert.Equal(t, time.Second, timeTaken(func() { r.SetSize(0) }))
		assert.NoError(t, parent.wait())
	})
}

func TestAChildStandsInForItsParentUnderTheirKeysLimit(t *testing.T) {
	for _, size := range []int{1, 4} {
		lenders(size, inLane(tunny.Lane{Key: "k", Limit: 1})).each(t, func(t *testing.T, r *route) {
			var order log[string]
			parent := r.start(background, after(time.Second, r.awaiting(r.awaiting(note(&order, "grandchild")))))
			next := r.start(background, note(&order, "next"))
			require.NoError(t, parent.wait())
			require.NoError(t, next.wait())
			assert.Equal(t, []string{"grandchild", "next"}, order.all())
		})
	}
}

// laneOfCaller takes a job's lane from withCaller.
func laneOfCaller() tunny.Option {
	return tunny.WithLanes(func(ctx context.Context, _ task) tunny.Lane {
		lane, _ := ctx.Value(callerKey{}).(tunny.Lane)
		return lane
	})
}

func TestAChildOfAnotherKeyMustFitUnderThatKeysLimit(t *testing.T) {
	lenders(2, laneOfCaller()).each(t, func(t *testing.T, r *route) {
		limited := tunny.Lane{Key: "limited", Limit: 1}
		r.start(withCaller(background, limited), sleep(10*time.Second))
		parent := func(ctx context.Context) (int, error) { return 0, r.run(withCaller(ctx, limited), give(1)) }
		assert.Equal(t, 10*time.Second, timeTaken(func() { require.NoError(t, r.run(background, parent)) }))
	})
}

func TestChildrenAreAcceptedPastTheQueuesBoundFromAnyGoroutine(t *testing.T) {
	for _, kind := range typedKinds {
		throughEach(t, queueingWays, func(t *testing.T, way string) {
			r := kind.make(t, 4, tunny.WithQueueSize(8))
			var runs atomic.Int64
			feeder := after(time.Second, elsewhere(doing(func(ctx context.Context) {
				for range 300 {
					assert.NoError(t, r.queue(ctx, way, count(&runs)))
				}
			})))
			for range 4 {
				require.NoError(t, r.queue(background, "Go", feeder))
			}
			advance(time.Second)
			assert.EqualValues(t, 1200, runs.Load())
		})
	}
}

func TestWorkFromAJobThatHasReturnedMeetsBackPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(0))
		var kept context.Context
		require.NoError(t, errOf(p.Process(background, doing(func(ctx context.Context) { kept = ctx }))))
		process(background, p, sleep(time.Second))
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, p.Go(kept, give(1))) }))
	})
}

func TestAMapsNextItemWaitsForTheChildThatTheLastLeftInItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var order log[string]
		require.NoError(t, errOf(p.Map(background, []task{leaving(p, after(time.Minute, note(&order, "child"))), note(&order, "next")})))
		p.Close()
		assert.Equal(t, []string{"child", "next"}, order.all())
	})
}

// leaving is a job that gives up on child after a second.
func leaving(p *taskPool, child task) task {
	return doing(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = p.Process(ctx, child)
		p.SetSize(p.GetSize()) // any change has the pool notice that the wait is over
	})
}

// The race detector is what fails this.
func TestAMapMayReturnBeforeTheChildInItsItemsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		assert.Equal(t, time.Second, timeTaken(func() { require.NoError(t, errOf(p.Map(background, []task{leaving(p, sleep(time.Minute))}))) }))
		time.Sleep(time.Hour)
	})
}

func TestAPlaceIsLentAgainOnceAnAbandonedChildHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, quiet())
		assert.NoError(t, errOf(p.Process(timeout(t, time.Hour), func(ctx context.Context) (int, error) {
			_, _ = leaving(p, after(time.Minute, explode))(ctx)
			return p.Process(ctx, give(1))
		})))
	})
}

func TestAChildThatCallsGoexitTakesNoSiblingWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		require.NoError(t, errOf(p.Process(timeout(t, time.Hour), doing(func(ctx context.Context) {
			exits := after(time.Second, doing(func(context.Context) { runtime.Goexit() }))
			outs, _ := collect(p.Stream(ctx, slices.Values([]task{exits, give(2)})))
			assert.Equal(t, []int{0, 2}, outs)
		}))))
	})
}

func TestAJobsStreamQueuesItsItemsPastTheQueuesBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithQueueSize(1))
		queued, err := p.Process(background, func(ctx context.Context) (int, error) {
			items := []task{give(1), give(2), give(3), give(4), give(5)}
			go func() { // so that the job lends nothing
				for _, err := range p.Stream(ctx, slices.Values(items)) {
					assert.NoError(t, err)
				}
			}()
			synctest.Wait()
			return p.Stats().Queued, nil
		})
		require.NoError(t, err)
		assert.Equal(t, 5, queued)
		synctest.Wait()
	})
}
