package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	jeffail "github.com/Jeffail/tunny"
	"github.com/alitto/pond/v2"
	ivpusic "github.com/ivpusic/grpool"
	"github.com/panjf2000/ants/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/grpool"
)

// The recipes of docs/migrating.md.

func runUntilOneFails(ctx context.Context, limit int, tasks []func(context.Context) error) error {
	pool := tunny.NewTasks(limit, tunny.WithQueueSize(0))
	defer pool.Close()
	group := pool.Group(ctx)
	for _, task := range tasks {
		if group.Go(task) != nil {
			break // Wait gives the reason
		}
	}
	return group.Wait()
}

type subpoolKey struct{}

func newPoolWithSubpools(size int) *tunny.PoolOf[func(context.Context) error, struct{}] {
	return tunny.NewTasks(size, tunny.WithLanes(func(ctx context.Context, _ func(context.Context) error) tunny.Lane {
		lane, _ := ctx.Value(subpoolKey{}).(tunny.Lane)
		return lane
	}))
}

// inSubpool returns a context whose jobs hold at most limit of the pool's workers.
func inSubpool(ctx context.Context, name string, limit int) context.Context {
	return context.WithValue(ctx, subpoolKey{}, tunny.Lane{Key: name, Limit: limit})
}

func runEvery[In, Out any](ctx context.Context, pool *tunny.PoolOf[In, Out], tasks []In) error {
	ctx = context.WithoutCancel(ctx)
	futures, errs := make([]*tunny.Future[Out], len(tasks)), make([]error, len(tasks))
	for i, task := range tasks {
		futures[i], errs[i] = pool.Submit(ctx, task)
	}
	for i, future := range futures {
		if errs[i] == nil {
			_, errs[i] = future.Wait(ctx)
		}
	}
	return errors.Join(errs...)
}

func TestTheRecipesTestedHereAreThoseOnThePage(t *testing.T) {
	page, source := must(os.ReadFile("../docs/migrating.md")), must(os.ReadFile("migrating_test.go"))
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(page, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.Contains(t, string(source), string(block[1]))
	}
}

type closure = func(context.Context) error

var errStep = errors.New("a step failed")

// step returns a task that takes some minutes, unless its context ends, and then returns err.
func (tr *transcript) step(name any, minutes int, err error) closure {
	return func(ctx context.Context) error {
		tr.say("start", name)
		select {
		case <-time.After(time.Duration(minutes) * time.Minute):
			tr.say("end", name)
			return err
		case <-ctx.Done():
			tr.say("cancelled", name)
			return ctx.Err()
		}
	}
}

// steps returns n tasks, no two of which end together if they start together.
func (tr *transcript) steps(n int) []closure {
	tasks := make([]closure, n)
	for i := range tasks {
		tasks[i] = tr.step(i, 10+i, nil)
	}
	return tasks
}

// plainFunc gives a task to a peer that has no contexts or errors.
func plainFunc(task closure) func() { return func() { _ = task(background) } }

// A translation is one scenario, written for a peer and as the page says to write it here.
type translation struct{ peer, ours func(*transcript) }

func assertTranslated(t *testing.T, translations map[string]translation) {
	for name, both := range translations {
		assertSame(t, both.peer, both.ours, map[string]func(func(*transcript), *transcript){
			name: func(scenario func(*transcript), tr *transcript) { scenario(tr) },
		})
	}
}

type taskRunner func(ctx context.Context, limit int, tasks []closure) error

func runInErrgroup(ctx context.Context, limit int, tasks []closure) error {
	group, ctx := errgroup.WithContext(ctx)
	if limit < math.MaxInt {
		group.SetLimit(limit)
	}
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	return group.Wait()
}

func runInPondGroup(ctx context.Context, limit int, tasks []closure) error {
	group := pond.NewPool(limit).NewGroupContext(ctx)
	for _, task := range tasks {
		group.SubmitErr(func() error { return task(group.Context()) })
	}
	return group.Wait()
}

var groupScenarios = map[string]func(taskRunner, *transcript){
	"the limit holds": func(run taskRunner, tr *transcript) { tr.say(run(background, 3, tr.steps(8))) },
	"no limit":        func(run taskRunner, tr *transcript) { tr.say(run(background, math.MaxInt, tr.steps(50))) },
	"a failure cancels its siblings": func(run taskRunner, tr *transcript) {
		tr.say(errors.Is(run(background, 3, append(tr.steps(2), tr.step("bad", 1, errStep))), errStep))
	},
	"the caller gives up": func(run taskRunner, tr *transcript) {
		ctx, cancel := context.WithTimeout(background, time.Minute)
		defer cancel()
		tr.say(run(ctx, 3, tr.steps(3)))
	},
}

func TestAGroupBehavesAsAnErrgroupDoes(t *testing.T) {
	assertSame[taskRunner](t, runInErrgroup, runUntilOneFails, groupScenarios)
}

func TestAGroupBehavesAsAPondGroupDoes(t *testing.T) {
	assertSame[taskRunner](t, runInPondGroup, runUntilOneFails, groupScenarios)
}

func TestUnlikeAnErrgroupAGroupStartsNothingAfterAFailure(t *testing.T) {
	startsAfterFailure := func(run taskRunner) (started bool) {
		err := run(background, 1, []closure{
			func(context.Context) error { return errStep },
			func(context.Context) error {
				started = true
				return nil
			},
		})
		assert.ErrorIs(t, err, errStep)
		return started
	}
	assert.True(t, startsAfterFailure(runInErrgroup))
	assert.False(t, startsAfterFailure(runUntilOneFails))
}

// withAnts runs a scenario on an ants pool, and waits for its goroutines.
func withAnts(size int, scenario func(*ants.Pool, *transcript), opts ...ants.Option) func(*transcript) {
	return func(tr *transcript) {
		pool := must(ants.NewPool(size, opts...))
		scenario(pool, tr)
		check(pool.ReleaseTimeout(24 * time.Hour))
	}
}

type closurePool = tunny.PoolOf[closure, struct{}]

// withTasks runs a scenario on a pool with no queue, unless opts give it one, and closes it.
func withTasks(size int, scenario func(*closurePool, *transcript), opts ...tunny.Option) func(*transcript) {
	return func(tr *transcript) {
		pool := tunny.NewTasks(size, append([]tunny.Option{tunny.WithQueueSize(0)}, opts...)...)
		scenario(pool, tr)
		pool.Close()
	}
}

// offerSteps has seven callers come a second apart, and says who was refused with overloaded.
func (tr *transcript) offerSteps(overloaded error, offer func(closure) error) {
	var callers sync.WaitGroup
	for i, task := range tr.steps(7) {
		callers.Go(func() {
			if err := offer(task); err != nil {
				tr.say("refused", i, errors.Is(err, overloaded))
			}
		})
		time.Sleep(time.Second)
	}
	callers.Wait()
}

func offerToAnts(pool *ants.Pool, tr *transcript) {
	tr.offerSteps(ants.ErrPoolOverload, func(task closure) error { return pool.Submit(plainFunc(task)) })
}

func offerByTrySubmit(pool *closurePool, tr *transcript) {
	tr.offerSteps(tunny.ErrOverloaded, func(task closure) error {
		_, err := pool.TrySubmit(background, task)
		return err
	})
}

func askAntsForReplies(pool *ants.Pool, tr *transcript) {
	tr.offerSteps(ants.ErrPoolOverload, func(task closure) error {
		defer tr.say("returned")
		reply := make(chan error)
		if err := pool.Submit(func() { reply <- task(background) }); err != nil {
			return err
		}
		return <-reply
	})
}

func askByProcess(pool *closurePool, tr *transcript) {
	tr.offerSteps(tunny.ErrOverloaded, func(task closure) error {
		defer tr.say("returned")
		_, err := pool.Process(background, task)
		return err
	})
}

// sendSteps gives a pool n tasks, and says when it took each.
func (tr *transcript) sendSteps(n int, send func(closure) error) {
	for i, task := range tr.steps(n) {
		tr.say("sent", i, send(task))
	}
}

func sendByGo(pool *closurePool) func(closure) error {
	return func(task closure) error { return pool.Go(background, task) }
}

func sendToAnts(pool *ants.Pool) func(closure) error {
	return func(task closure) error { return pool.Submit(plainFunc(task)) }
}

// resizeUnderLoad has a pool of 2 go through sizes, while one producer keeps it full.
func (tr *transcript) resizeUnderLoad(send func(closure) error, resize func(int), sizes ...int) {
	var producer sync.WaitGroup
	producer.Go(func() { tr.sendSteps(30, send) })
	for i, size := range sizes {
		// The odd seconds keep a resize from falling at the instant that a job ends.
		time.Sleep(time.Until(tr.begin.Add(time.Duration(i)*(time.Hour/2+time.Second) + time.Second)))
		resize(size)
	}
	producer.Wait()
}

func (tr *transcript) stepsWithAFailure() []closure {
	return append([]closure{tr.step("bad", 1, errStep)}, tr.steps(5)...)
}

func runEveryStep(pool *closurePool, tr *transcript) {
	ctx, cancel := context.WithTimeout(background, 2*time.Minute)
	defer cancel()
	tr.say("waited", errors.Is(runEvery(ctx, pool, tr.stepsWithAFailure()), errStep))
}

func TestTheAdviceForAntsMeansTheSame(t *testing.T) {
	assertTranslated(t, map[string]translation{
		"Submit": {
			withAnts(2, func(pool *ants.Pool, tr *transcript) { tr.sendSteps(6, sendToAnts(pool)) }),
			withTasks(2, func(pool *closurePool, tr *transcript) { tr.sendSteps(6, sendByGo(pool)) }),
		},
		"Invoke": {func(tr *transcript) {
			pool := must(ants.NewPoolWithFuncGeneric(2, func(task closure) { check(task(background)) }))
			tr.sendSteps(6, pool.Invoke)
			check(pool.ReleaseTimeout(time.Hour))
			tr.say("released")
		}, func(tr *transcript) {
			pool := tunny.NewFuncOf(2, func(ctx context.Context, task closure) (struct{}, error) { return struct{}{}, task(ctx) }, tunny.WithQueueSize(0))
			tr.sendSteps(6, sendByGo(pool))
			ctx, cancel := context.WithTimeout(background, time.Hour)
			defer cancel()
			check(pool.Shutdown(ctx))
			tr.say("released")
		}},
		"no limit": {
			withAnts(0, func(pool *ants.Pool, tr *transcript) { tr.sendSteps(50, sendToAnts(pool)) }),
			withTasks(math.MaxInt, func(pool *closurePool, tr *transcript) { tr.sendSteps(50, sendByGo(pool)) }),
		},
		"WithNonblocking":                   {withAnts(2, offerToAnts, ants.WithNonblocking(true)), withTasks(2, offerByTrySubmit)},
		"WithMaxBlockingTasks(0)":           {withAnts(2, askAntsForReplies, ants.WithMaxBlockingTasks(0)), withTasks(2, askByProcess)},
		"WithMaxBlockingTasks with replies": {withAnts(2, askAntsForReplies, ants.WithMaxBlockingTasks(3)), withTasks(2, askByProcess, tunny.WithMaxWaiting(3))},
		"WithMaxBlockingTasks":              {withAnts(2, offerToAnts, ants.WithMaxBlockingTasks(3)), withTasks(2, offerByTrySubmit, tunny.WithQueueSize(3))},
		"Tune": {
			withAnts(2, func(pool *ants.Pool, tr *transcript) { tr.resizeUnderLoad(sendToAnts(pool), pool.Tune, 4, 0, 1, -1, 3) }),
			withTasks(2, func(pool *closurePool, tr *transcript) {
				tr.resizeUnderLoad(sendByGo(pool), func(n int) {
					if n > 0 {
						pool.SetSize(n)
					}
				}, 4, 0, 1, -1, 3)
			}),
		},
		"a WaitGroup": {withAnts(2, func(pool *ants.Pool, tr *transcript) {
			var tasks sync.WaitGroup
			var failed atomic.Bool
			for _, task := range tr.stepsWithAFailure() {
				tasks.Add(1)
				check(pool.Submit(func() {
					defer tasks.Done()
					if task(background) != nil {
						failed.Store(true)
					}
				}))
			}
			tasks.Wait()
			tr.say("waited", failed.Load())
		}), withTasks(2, runEveryStep)},
		"WithExpiryDuration and Running": {
			withAnts(5, func(pool *ants.Pool, tr *transcript) { tr.watchWorkersExpire(sendToAnts(pool), pool.Running) }, ants.WithExpiryDuration(time.Hour)),
			withTasks(5, func(pool *closurePool, tr *transcript) {
				tr.watchWorkersExpire(sendByGo(pool), func() int { return pool.Stats().Workers })
			}, tunny.WithIdleTimeout(time.Hour, 0)),
		},
		"WithPanicHandler": {func(tr *transcript) {
			withAnts(1, func(pool *ants.Pool, _ *transcript) { check(sendToAnts(pool)(panicInStep)) },
				ants.WithPanicHandler(func(value any) { tr.say(value) }))(tr)
		}, func(tr *transcript) {
			withTasks(1, func(pool *closurePool, _ *transcript) { check(sendByGo(pool)(panicInStep)) }, tunny.WithErrorHandler(func(err error) {
				if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
					tr.say(panicked.Value)
				}
			}))(tr)
		}},
	})
}

func panicInStep(context.Context) error { panic("kaboom") }

// watchWorkersExpire counts the workers of a pool whose idle ones last an hour or two.
func (tr *transcript) watchWorkersExpire(send func(closure) error, workers func() int) {
	tr.say(workers())
	tr.sendSteps(3, send)
	for _, wait := range []time.Duration{time.Minute, time.Hour / 2, 3 * time.Hour} {
		time.Sleep(wait)
		tr.say(workers())
	}
}

func TestTheAdviceForAZeroErrgroupMeansTheSame(t *testing.T) {
	withLimit := func(scenario func(*errgroup.Group, *transcript)) func(*transcript) {
		return func(tr *transcript) {
			var group errgroup.Group
			group.SetLimit(2)
			scenario(&group, tr)
		}
	}
	assertTranslated(t, map[string]translation{
		"Go": {withLimit(func(group *errgroup.Group, tr *transcript) {
			for _, task := range tr.stepsWithAFailure() {
				group.Go(func() error { return task(background) })
			}
			tr.say("waited", errors.Is(group.Wait(), errStep))
		}), withTasks(2, runEveryStep)},
		"TryGo": {withLimit(func(group *errgroup.Group, tr *transcript) {
			tr.offerSteps(errStep, func(task closure) error {
				if !group.TryGo(func() error { return task(background) }) {
					return errStep
				}
				return nil
			})
			check(group.Wait())
		}), withTasks(2, offerByTrySubmit)},
	})
}

// withPond runs a scenario on a pond pool, and outwaits its tasks. StopAndWait uses a
// global pool, which synctest does not allow.
func withPond(size int, scenario func(pond.Pool, *transcript), opts ...pond.Option) func(*transcript) {
	return func(tr *transcript) {
		scenario(pond.NewPool(size, opts...), tr)
		time.Sleep(24 * time.Hour)
	}
}

func sendToPond(pool pond.Pool) func(closure) error {
	return func(task closure) error { return pool.Go(plainFunc(task)) }
}

// sendThousands gives a pool more instant tasks than our default queue holds, behind a slow one.
func (tr *transcript) sendThousands(send func(closure) error, counts func() (running, waiting int)) {
	tr.sendSteps(1, send)
	for range 3000 {
		check(send(func(context.Context) error { return nil }))
	}
	synctest.Wait()
	tr.say(counts())
}

// timeOutInASubpool has callers give up on jobs that run on, and then gives the pool one more.
func (tr *transcript) timeOutInASubpool(callSubpool func(context.Context, closure) error, callPool func(closure) error) {
	for i, task := range tr.steps(10) {
		ctx, cancel := context.WithTimeout(background, time.Second)
		tr.say("call", i, callSubpool(ctx, func(context.Context) error { return task(background) }))
		cancel()
	}
	tr.say(callPool(tr.step("outside", 1, nil)))
}

func laterIsQuicker(_ context.Context, i int) (string, error) {
	time.Sleep(time.Duration(9-4*i) * time.Minute)
	return fmt.Sprint("got ", i), nil
}

func discardLogs(t *testing.T) {
	previous := slog.Default()
	t.Cleanup(func() { slog.SetDefault(previous) })
	slog.SetDefault(slog.New(slog.DiscardHandler))
}

func TestTheAdviceForPondMeansTheSame(t *testing.T) {
	discardLogs(t) // of jobs that run on after their callers time out
	unbounded := tunny.WithQueueSize(math.MaxInt)
	assertTranslated(t, map[string]translation{
		"Go and the counts": {withPond(1, func(pool pond.Pool, tr *transcript) {
			tr.sendThousands(sendToPond(pool), func() (int, int) { return int(pool.RunningWorkers()), int(pool.WaitingTasks()) })
		}), withTasks(1, func(pool *closurePool, tr *transcript) {
			tr.sendThousands(sendByGo(pool), func() (int, int) { return pool.Stats().Busy, pool.Stats().Queued })
		}, unbounded)},
		"WithQueueSize": {
			withPond(2, func(pool pond.Pool, tr *transcript) { tr.sendSteps(9, sendToPond(pool)) }, pond.WithQueueSize(3)),
			withTasks(2, func(pool *closurePool, tr *transcript) { tr.sendSteps(9, sendByGo(pool)) }, tunny.WithQueueSize(3)),
		},
		"Submit": {withPond(1, func(pool pond.Pool, tr *transcript) {
			tr.say(pool.SubmitErr(func() error { return tr.step("bad", 1, errStep)(background) }).Wait())
		}), withTasks(1, func(pool *closurePool, tr *transcript) {
			_, err := must(pool.Submit(background, tr.step("bad", 1, errStep))).Wait(background)
			tr.say(err)
		})},
		"TrySubmit": {withPond(2, func(pool pond.Pool, tr *transcript) {
			tr.offerSteps(pond.ErrQueueFull, func(task closure) error {
				if refusal, accepted := pool.TrySubmit(plainFunc(task)); !accepted {
					return refusal.Wait()
				}
				return nil
			})
		}, pond.WithQueueSize(3)), withTasks(2, offerByTrySubmit, tunny.WithQueueSize(3))},
		"a group's results": {func(tr *transcript) {
			group := pond.NewResultPool[string](3).NewGroup()
			for i := range 3 {
				group.SubmitErr(func() (string, error) { return laterIsQuicker(background, i) })
			}
			tr.say(group.Wait())
		}, func(tr *transcript) {
			pool := tunny.NewFuncOf(3, laterIsQuicker)
			defer pool.Close()
			tr.say(pool.Map(background, []int{0, 1, 2}))
		}},
		"Resize": {
			withPond(2, func(pool pond.Pool, tr *transcript) { tr.resizeUnderLoad(sendToPond(pool), pool.Resize, 4, 1, 0) }),
			withTasks(2, func(pool *closurePool, tr *transcript) {
				tr.resizeUnderLoad(sendByGo(pool), pool.SetSize, 4, 1, math.MaxInt)
			}, unbounded),
		},
		"NewSubpool": {
			withPond(10, func(pool pond.Pool, tr *transcript) { tr.sendSteps(7, sendToPond(pool.NewSubpool(2))) }),
			func(tr *transcript) {
				pool := newPoolWithSubpools(10)
				defer pool.Close()
				tr.sendSteps(7, func(task closure) error { return pool.Go(inSubpool(background, "sub", 2), task) })
			},
		},
		"NewSubpool, with callers that time out": {withPond(10, func(pool pond.Pool, tr *transcript) {
			subpool := pool.NewSubpool(2)
			tr.timeOutInASubpool(func(ctx context.Context, task closure) error {
				select {
				case <-subpool.SubmitErr(func() error {
					if ctx.Err() != nil {
						return ctx.Err()
					}
					return task(ctx)
				}).Done():
				case <-ctx.Done():
				}
				return ctx.Err()
			}, func(task closure) error { return pool.Submit(plainFunc(task)).Wait() })
		}), func(tr *transcript) {
			pool := newPoolWithSubpools(10)
			defer pool.Close()
			process := func(ctx context.Context, task closure) error {
				_, err := pool.Process(ctx, task)
				return err
			}
			tr.timeOutInASubpool(func(ctx context.Context, task closure) error { return process(inSubpool(ctx, "sub", 2), task) },
				func(task closure) error { return process(background, task) })
		}},
	})
}

func TestCloseRunsWhatIsQueuedAndRefusesMoreAsStopAndWaitDoes(t *testing.T) {
	peer, ours := pond.NewPool(2), tunny.NewTasks(2)
	for _, pool := range []struct {
		send func(closure) error
		stop func()
	}{{sendToPond(peer), peer.StopAndWait}, {sendByGo(ours), ours.Close}} {
		var runs atomic.Int64
		count := func(context.Context) error {
			runs.Add(1)
			return nil
		}
		for range 1000 {
			require.NoError(t, pool.send(count))
		}
		pool.stop()
		assert.Error(t, pool.send(count))
		assert.EqualValues(t, 1000, runs.Load())
	}
}

func TestTheAdviceOnJobDoneKeepsWaitAllWorking(t *testing.T) {
	discardLogs(t)
	assertTranslated(t, map[string]translation{"a counted job, and one that is not": {func(tr *transcript) {
		pool := ivpusic.NewPool(2, 2)
		pool.WaitCount(1)
		pool.JobQueue <- plainFunc(tr.step("not counted", 1, nil))
		pool.JobQueue <- func() {
			check(tr.step("counted", 2, nil)(background))
			pool.JobDone()
		}
		pool.WaitAll()
		tr.say("waited")
		pool.Release()
	}, func(tr *transcript) {
		pool := grpool.NewPool(2, 2)
		pool.WaitCount(1)
		pool.JobQueue <- plainFunc(tr.step("not counted", 1, nil))
		pool.JobQueue <- func() {
			defer pool.JobDone()
			check(tr.step("counted", 2, nil)(background))
			panic("which the peer would not survive")
		}
		pool.WaitAll()
		tr.say("waited")
		pool.Release()
	}}})
}

// answersUnderOverload offers one worker twice the calls that it can answer, and counts the answers.
func answersUnderOverload(t *testing.T, newFunc func(func(any) any) classicPool) int64 {
	var answers atomic.Int64
	synctest.Test(t, func(*testing.T) {
		pool := newFunc(func(any) any {
			time.Sleep(10 * time.Millisecond)
			return nil
		})
		var callers sync.WaitGroup
		for range 2000 {
			callers.Go(func() {
				if _, err := pool.ProcessTimed(nil, 102*time.Millisecond); err == nil {
					answers.Add(1)
				}
			})
			time.Sleep(5*time.Millisecond + time.Microsecond)
		}
		callers.Wait()
		pool.Close()
	})
	return answers.Load()
}

func TestWithStrictOrderAnOverloadedPoolAnswersAsJeffailTunnyDoes(t *testing.T) {
	original := answersUnderOverload(t, func(f func(any) any) classicPool { return jeffail.NewFunc(1, f) })
	assert.Less(t, original, int64(50))
	assert.Equal(t, original, answersUnderOverload(t, func(f func(any) any) classicPool { return tunny.NewFunc(1, f, tunny.WithStrictOrder()) }))
	assert.Greater(t, answersUnderOverload(t, func(f func(any) any) classicPool { return tunny.NewFunc(1, f) }), int64(800))
}
