package contract_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// notInline leaves out the one kind of job that the pool cannot tell from any other caller.
var notInline = []string{"inline"}

// walkTree visits a tree with ten children to a node, each through Group.Go from its parent's job.
func walkTree[In, Out any](t *testing.T, p *tunny.PoolOf[In, Out], depth int) (visited int64) {
	var visits atomic.Int64
	group := p.Group(background)
	var node func(depth int) In
	node = func(depth int) In {
		return any(doing(func(context.Context) {
			visits.Add(1)
			for i := 0; i < 10 && depth > 0; i++ {
				assert.NoError(t, group.Go(node(depth-1)))
			}
		})).(In)
	}
	require.NoError(t, group.Go(node(depth)))
	require.NoError(t, group.Wait())
	return visits.Load()
}

func TestATreeWalkThroughAGroupVisitsEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.EqualValues(t, 11_111, walkTree(t, newPool(t, 4), 4))
		assert.EqualValues(t, 11_111, walkTree(t, new(classicFactory).pool(t, 4).PoolOf, 4))
		assert.EqualValues(t, 1111, walkTree(t, new(factory).pool(t, 1, tunny.WithQueueSize(0)), 3))
	})
}

func TestFourJobsMayEachQueueThousandsMore(t *testing.T) {
	for _, way := range queueingWays {
		inBubble(t, way, func(t *testing.T) {
			p := runnerOf(newPool(t, 4))
			var runs atomic.Int64
			for range 4 {
				require.NoError(t, p.queue(background, "Go", after(time.Second, doing(func(ctx context.Context) {
					for range 2000 {
						assert.NoError(t, p.queue(ctx, way, count(&runs)))
					}
				}))))
			}
			advance(time.Second)
			assert.EqualValues(t, 8000, runs.Load())
		})
	}
}

func TestAJobsOwnJobsAreAcceptedPastTheBoundAndStartInOrder(t *testing.T) {
	for _, queueSize := range []int{0, 2} {
		routes{except: notInline, opts: []tunny.Option{tunny.WithQueueSize(queueSize)}}.each(t, func(t *testing.T, r *route) {
			var order log[int]
			require.NoError(t, r.run(background, doing(func(context.Context) {
				for i := range 9 {
					assert.NoError(t, r.queue(timeout(t, time.Hour), queueingWays[i%3], note(&order, i)))
				}
			})))
			synctest.Wait()
			assert.Equal(t, numbers(9), order.all())
		})
	}
}

func TestEveryoneButThePoolsOwnJobsStillMeetsBackPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, other := newPool(t, 1, tunny.WithQueueSize(1)), newPool(t, 1)
		g := newGate(t)
		var ofReturnedJob context.Context
		require.NoError(t, errOf(p.Process(background, doing(func(ctx context.Context) { ofReturnedJob = ctx }))))
		process(background, p, func(ctx context.Context) (int, error) {
			assert.NoError(t, p.Go(ctx, give(1)))
			assert.NoError(t, p.Go(ctx, give(1)))
			assert.Same(t, tunny.ErrOverloaded, errOf(p.TrySubmit(ctx, give(1))))
			return g.hold(ctx)
		})
		for _, way := range queueingWays {
			blocks := doing(func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				assert.Equal(t, context.DeadlineExceeded, runnerOf(p).queue(ctx, way, give(1)), way)
			})
			require.NoError(t, errOf(blocks(background)))
			require.NoError(t, errOf(blocks(ofReturnedJob)))
			require.NoError(t, errOf(other.Process(background, blocks)))
		}
		assert.Equal(t, 2, p.Stats().Queued)
	})
}

func TestJobsMayShrinkTheirOwnPool(t *testing.T) {
	routes{except: notInline, size: 4}.each(t, func(t *testing.T, r *route) {
		var calls []*pending[int]
		for range 4 {
			calls = append(calls, r.start(background, after(time.Second, doing(func(context.Context) {
				assert.Zero(t, timeTaken(func() { r.SetSize(2) }))
				assert.Equal(t, 2, r.GetSize())
				time.Sleep(time.Second)
			}))))
		}
		for _, call := range calls {
			require.NoError(t, call.wait())
		}
		synctest.Wait()
		assert.Equal(t, 2, r.Stats().Workers)
	})
}

func TestAJobMayGrowItsOwnPoolAndThenWaitForIt(t *testing.T) {
	routes{}.each(t, func(t *testing.T, r *route) {
		assert.NoError(t, r.run(background, doing(func(context.Context) {
			r.SetSize(2)
			assert.NoError(t, r.run(timeout(t, time.Second), give(1)))
		})))
	})
}

func TestAJobMayCloseItsPoolWhileMainDoes(t *testing.T) {
	routes{except: notInline}.each(t, func(t *testing.T, r *route) {
		call := r.start(background, after(time.Second, doing(func(context.Context) {
			assert.Zero(t, timeTaken(r.Close))
			time.Sleep(time.Second)
		})))
		assert.Equal(t, 2*time.Second, timeTaken(r.Close))
		assert.NoError(t, call.wait())
	})
}

func TestCloseFromAJobRefusesNewWorkAndFinishesTheRest(t *testing.T) {
	routes{except: notInline}.each(t, func(t *testing.T, r *route) {
		var runs atomic.Int64
		call := r.start(background, after(time.Second, doing(func(ctx context.Context) {
			r.Close()
			assert.Same(t, tunny.ErrPoolNotRunning, r.queue(ctx, "Go", count(&runs)))
		})))
		require.NoError(t, r.queue(background, "Go", count(&runs)))
		require.NoError(t, call.wait())
		synctest.Wait()
		assert.EqualValues(t, 1, runs.Load())
		assert.Zero(t, r.Stats().Workers)
	})
}

func TestAnotherPoolsJobWaitsForShrinkAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, stop := range []func(*taskPool){(*taskPool).Close, func(p *taskPool) { p.SetSize(0) }} {
			p := newPool(t, 1)
			process(background, p, sleep(time.Minute))
			require.NoError(t, errOf(newPool(t, 1).Process(background, doing(func(context.Context) {
				assert.Equal(t, time.Minute, timeTaken(func() { stop(p) }))
			}))))
		}
	})
}

func TestShutdownFromAJobReturnsAtOnceAndGivesUpTheWorkLater(t *testing.T) {
	for name, c := range map[string]struct {
		shutdown func(controls) error
		want     error
		givesUp  time.Duration
	}{
		"at its deadline, despite the deferred cancel": {func(p controls) error {
			ctx, cancel := context.WithTimeout(background, time.Minute)
			defer cancel()
			return p.Shutdown(ctx)
		}, nil, time.Minute},
		"when a context with no deadline ends": {func(p controls) error {
			ctx, cancel := context.WithCancel(background)
			time.AfterFunc(time.Minute, cancel)
			return p.Shutdown(ctx)
		}, nil, time.Minute},
		"now, if the context is done": {func(p controls) error { return p.Shutdown(cancelled()) }, context.Canceled, 0},
	} {
		t.Run(name, func(t *testing.T) {
			routes{only: []string{"Process", "ProcessCtx", "Submit"}, size: 2}.each(t, func(t *testing.T, r *route) {
				slow := r.start(background, sleep(time.Hour))
				begin := time.Now()
				r.start(background, doing(func(context.Context) {
					assert.Equal(t, c.want, c.shutdown(r))
					assert.Less(t, time.Since(begin), briefly)
				}))
				assert.Same(t, tunny.ErrPoolNotRunning, slow.wait())
				assert.InDelta(t, c.givesUp, time.Since(begin), float64(briefly))
			})
		})
	}
}

func TestRenewFromAJobWaitsForTheSuccessorsAndNotForItself(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		if tr.name == "inline" {
			return
		}
		tr.onBuild = slowHook(time.Second)
		require.NoError(t, tr.run(background, doing(func(ctx context.Context) {
			assert.Equal(t, time.Second, timeTaken(func() { assert.NoError(t, tr.pool.Renew(ctx)) }))
		})))
		assert.Equal(t, 2, idOfNextWorker(t, tr.pool))
	})
}

func TestRenewFromAJobReturnsTheSuccessorsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := factory{onBuild: failFrom(2, math.MaxInt)}
		p := f.pool(t, 1, quiet())
		assert.ErrorIs(t, errOf(p.Process(background, func(ctx context.Context) (int, error) { return 0, p.Renew(ctx) })), errBoom)
	})
}

func TestEveryJobOfAPoolMayRenewItAtOnce(t *testing.T) {
	routes{except: notInline, size: 4}.each(t, func(t *testing.T, r *route) {
		var calls []*pending[int]
		for range 4 {
			calls = append(calls, r.start(background, after(time.Second, doing(func(context.Context) {
				assert.NoError(t, r.Renew(timeout(t, time.Hour)))
			}))))
		}
		for _, call := range calls {
			require.NoError(t, call.wait())
		}
		synctest.Wait()
		assert.Equal(t, 4, r.Stats().Workers)
	})
}

// A hookSite makes a pool of one worker that calls hook from one place, and a function that brings that about.
type hookSite func(t *testing.T, hook func(), opts ...tunny.Option) (p taskRunner, provoke func())

func typedSite(install func(f *factory, hook func()) []tunny.Option, provoke func(*taskPool)) hookSite {
	return func(t *testing.T, hook func(), opts ...tunny.Option) (taskRunner, func()) {
		f := new(factory)
		p := f.pool(t, 1, append(opts, install(f, hook)...)...)
		return runnerOf(p), func() { provoke(p) }
	}
}

func classicSite(install func(f *classicFactory, hook func()), job task) hookSite {
	return func(t *testing.T, hook func(), opts ...tunny.Option) (taskRunner, func()) {
		f := new(classicFactory)
		install(f, hook)
		p := f.pool(t, 1, opts...)
		return classicRunner(p), func() { _, _ = p.ProcessTimed(job, time.Second) }
	}
}

func hookSites() map[string]hookSite {
	call := func(job task) func(*taskPool) {
		return func(p *taskPool) {
			ctx, cancel := context.WithTimeout(background, time.Second)
			defer cancel()
			_, _ = p.Process(ctx, job)
		}
	}
	option := func(with func(hook func()) tunny.Option) func(*factory, func()) []tunny.Option {
		return func(_ *factory, hook func()) []tunny.Option { return []tunny.Option{with(hook)} }
	}
	handler := option(func(hook func()) tunny.Option { return tunny.WithErrorHandler(func(error) { hook() }) })
	observer := option(func(hook func()) tunny.Option {
		return tunny.WithObserver(func(context.Context, tunny.JobInfo) { hook() })
	})
	discard := option(func(hook func()) tunny.Option { return tunny.WithDiscard(func(int) { hook() }) })
	onBuild := func(f *factory, hook func()) []tunny.Option {
		f.onBuild = func(context.Context, int) error { hook(); return nil }
		return nil
	}
	onReady := func(f *factory, hook func()) []tunny.Option {
		f.onReady = func(context.Context, int) error { hook(); return nil }
		return nil
	}
	onClose := func(f *factory, hook func()) []tunny.Option {
		f.onClose = func(int) error { hook(); return nil }
		return nil
	}
	return map[string]hookSite{
		"error handler":                typedSite(handler, call(explode)),
		"error handler of a Go job":    typedSite(handler, func(p *taskPool) { _ = p.Go(background, fail(errBoom)) }),
		"observer":                     typedSite(observer, call(give(1))),
		"observer of an abandoned job": typedSite(observer, call(sleep(2*time.Second))),
		"observer of a refused call":   typedSite(observer, func(p *taskPool) { _, _ = p.Process(cancelled(), give(1)) }),
		"discard":                      typedSite(discard, call(sleep(2*time.Second))),
		"constructor":                  typedSite(onBuild, call(explode)),
		"first Ready":                  typedSite(onReady, call(explode)),
		"Ready":                        typedSite(onReady, call(give(1))),
		"Close":                        typedSite(onClose, call(explode)),
		"classic constructor":          classicSite(func(f *classicFactory, hook func()) { f.onBuild = hook }, explode),
		"BlockUntilReady":              classicSite(func(f *classicFactory, hook func()) { f.onReady = hook }, give(1)),
		"Interrupt":                    classicSite(func(f *classicFactory, hook func()) { f.onInterrupt = hook }, sleep(2*time.Second)),
		"Terminate":                    classicSite(func(f *classicFactory, hook func()) { f.onTerminate = hook }, explode),
	}
}

// fromEveryHook calls use once from each kind of hook, checks that it returns at once, and then calls check.
func fromEveryHook(t *testing.T, use, check func(*testing.T, taskRunner)) {
	for name, site := range hookSites() {
		inBubble(t, name, func(t *testing.T) {
			var p taskRunner
			var armed, returned atomic.Bool
			p, provoke := site(t, func() {
				if armed.CompareAndSwap(true, false) {
					assert.Less(t, timeTaken(func() { use(t, p) }), briefly)
					returned.Store(true)
				}
			}, quiet(), tunny.WithQueueSize(0))
			armed.Store(true)
			go provoke()
			advance(time.Hour)
			require.True(t, returned.Load())
			check(t, p)
		})
	}
}

func TestAHookMayQueueJobsPastTheBound(t *testing.T) {
	var runs atomic.Int64
	fromEveryHook(t, func(t *testing.T, p taskRunner) {
		for _, way := range queueingWays {
			assert.NoError(t, p.queue(background, way, after(time.Second, count(&runs))), way)
		}
	}, func(t *testing.T, _ taskRunner) { assert.EqualValues(t, len(queueingWays), runs.Swap(0)) })
}

func TestAHookMayResizeItsPool(t *testing.T) {
	for _, size := range []int{0, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			fromEveryHook(t,
				func(_ *testing.T, p taskRunner) { p.SetSize(size) },
				func(t *testing.T, p taskRunner) { assert.Equal(t, size, p.Stats().Workers) })
		})
	}
}

func TestAHookMayCloseItsPool(t *testing.T) {
	closed := func(t *testing.T, p taskRunner) {
		assert.Same(t, tunny.ErrPoolNotRunning, p.queue(background, "Go", give(1)))
		assert.Zero(t, p.Stats().Workers)
	}
	fromEveryHook(t, func(_ *testing.T, p taskRunner) { p.Close() }, closed)
	fromEveryHook(t, func(t *testing.T, p taskRunner) { assert.NoError(t, p.Shutdown(background)) }, closed)
}

func TestAHookMayRenewItsPool(t *testing.T) {
	fromEveryHook(t, func(t *testing.T, p taskRunner) { assert.NoError(t, p.Renew(background)) }, func(t *testing.T, p taskRunner) {
		assert.NotZero(t, p.Stats().Replaced)
		assert.Equal(t, 1, p.Stats().Workers)
	})
}

func TestRenewFromAConstructorGoesOnInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 2)
		var once sync.Once
		f.onBuild = func(ctx context.Context, _ int) error {
			time.Sleep(time.Second)
			once.Do(func() { assert.Zero(t, timeTaken(func() { assert.NoError(t, p.Renew(ctx)) })) })
			return nil
		}
		breakWorker(t, p)
		advance(time.Minute)
		assert.ElementsMatch(t, []int{4, 5}, idsOfWorkers(t, p))
	})
}
