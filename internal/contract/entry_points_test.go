package contract_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// An entryPoint runs one job to its end, and returns its error without any
// JobError around it.
type entryPoint[In, Out any] func(context.Context, *tunny.PoolOf[In, Out], In) error

func bare(err error) error {
	if failed, ok := err.(*tunny.JobError); ok { //nolint:errorlint // only the outermost
		return failed.Err
	}
	return err
}

// entryPoints lists the ways in. Go has no result, so its error is taken from goErrs.
func entryPoints[In, Out any](goErrs func() error) map[string]entryPoint[In, Out] {
	type pool = tunny.PoolOf[In, Out]
	await := func(f *tunny.Future[Out], err error) error {
		if err != nil {
			return err
		}
		return errOf(f.Wait(background))
	}
	return map[string]entryPoint[In, Out]{
		"Process":   func(ctx context.Context, p *pool, in In) error { return errOf(p.Process(ctx, in)) },
		"Submit":    func(ctx context.Context, p *pool, in In) error { return await(p.Submit(ctx, in)) },
		"TrySubmit": func(ctx context.Context, p *pool, in In) error { return await(p.TrySubmit(ctx, in)) },
		"Map":       func(ctx context.Context, p *pool, in In) error { return bare(errOf(p.Map(ctx, []In{in}))) },
		"Group": func(ctx context.Context, p *pool, in In) error {
			g := p.Group(ctx)
			_ = g.Go(in)
			return bare(g.Wait())
		},
		"Stream": func(ctx context.Context, p *pool, in In) error {
			return bare(breakAtFirst(p.Stream(ctx, slices.Values([]In{in}))))
		},
		"Stream2": func(ctx context.Context, p *pool, in In) error {
			return bare(breakAtFirst(p.Stream2(ctx, func(yield func(In, error) bool) { yield(in, nil) })))
		},
		"Go": func(ctx context.Context, p *pool, in In) error {
			if err := p.Go(ctx, in); err != nil {
				return err
			}
			return goErrs()
		},
	}
}

// A trial is one entry point on a pool of one worker.
type trial struct {
	factory
	name  string
	pool  *taskPool
	errs  *log[error]
	infos log[tunny.JobInfo]
	run   func(context.Context, task) error
}

// onEveryEntryPoint runs test through each way in, inline calls included.
func onEveryEntryPoint(t *testing.T, test func(*testing.T, *trial), opts ...tunny.Option) {
	for _, name := range []string{"Process", "inline", "Submit", "TrySubmit", "Go", "Group", "Map", "Stream", "Stream2"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				errs, handler := handled()
				tr := &trial{name: name, errs: errs}
				settled := make(chan error, 100)
				opts := append(slices.Clone(opts), handler, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) {
					tr.infos.add(info)
					settled <- info.Err
				}))
				way := name
				if name == "inline" {
					way, opts = "Process", append(opts, tunny.WithInline())
				}
				tr.pool = tr.factory.pool(t, 1, opts...)
				enter := entryPoints[task, int](func() error { return <-settled })[way]
				tr.run = func(ctx context.Context, job task) error { return enter(ctx, tr.pool, job) }
				test(t, tr)
			})
		})
	}
}

func (tr *trial) start(ctx context.Context, job task) *pending[int] {
	return start(func() (int, error) { return 0, tr.run(ctx, job) })
}

// requireEnded checks the accounts of a trial that has run one job.
func (tr *trial) requireEnded(t *testing.T, outcome tunny.Outcome, replaced uint64) {
	t.Helper()
	synctest.Wait()
	stats := tr.pool.Stats()
	var want [5]uint64
	want[outcome] = 1
	require.Equal(t, want, [5]uint64{stats.Succeeded, stats.Failed, stats.Panicked, stats.Cancelled, stats.Rejected})
	require.Equal(t, replaced, stats.Replaced)
	require.EqualValues(t, 1+replaced, tr.built.Load())
	require.Len(t, tr.infos.all(), 1)
	require.Equal(t, outcome, tr.infos.all()[0].Outcome)
	require.Zero(t, tr.pool.QueueLength())
}

func TestEveryEntryPointRunsReadyAfterTheJobAndTimesIt(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		tr.pool.SetSize(0)
		call := tr.start(background, sleep(3*time.Second))
		time.Sleep(2 * time.Second)
		tr.pool.SetSize(1)
		require.NoError(t, call.wait())
		synctest.Wait()
		assert.Equal(t, []tunny.JobInfo{{Wait: 2 * time.Second, Run: 3 * time.Second}}, tr.infos.all())
		assert.EqualValues(t, 1+2, tr.readied.Load())
	})
}

func TestEveryEntryPointGivesTheJobItsCallersValues(t *testing.T) {
	type key struct{}
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		require.NoError(t, tr.run(context.WithValue(background, key{}, "mine"), func(ctx context.Context) (int, error) {
			assert.Equal(t, "mine", ctx.Value(key{}))
			return 0, nil
		}))
		tr.requireEnded(t, tunny.Succeeded, 0)
	})
}

func TestEveryEntryPointPassesOnAnErrorAndKeepsTheWorker(t *testing.T) {
	for _, err := range []error{errBoom, tunny.ErrOverloaded, tunny.ErrPoolNotRunning, context.Canceled, &tunny.PanicError{Value: "inner"}} {
		onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
			assert.Same(t, err, tr.run(background, fail(err)))
			tr.requireEnded(t, tunny.Failed, 0)
			assert.Equal(t, tr.name == "Go", len(tr.errs.all()) == 1, "only a failure that no caller sees is reported")
		})
	}
}

func TestEveryEntryPointReplacesABrokenWorker(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		broken := fmt.Errorf("pipe: %w", tunny.ErrWorkerBroken)
		assert.Same(t, broken, tr.run(background, fail(broken)))
		tr.requireEnded(t, tunny.Failed, 1)
	})
}

func TestEveryEntryPointReturnsAPanicAndReportsItOnce(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		var panicked *tunny.PanicError
		require.ErrorAs(t, tr.run(background, explode), &panicked)
		assert.Equal(t, "kaboom", panicked.Value)
		assert.Contains(t, string(panicked.Stack), "contract_test.explode")
		tr.requireEnded(t, tunny.Panicked, 1)
		require.Len(t, tr.errs.all(), 1)
		assert.ErrorIs(t, tr.errs.all()[0], panicked)
	})
}

func TestEveryEntryPointSurvivesGoexit(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		if err := tr.start(background, goexit).wait(); tr.name != "inline" {
			assert.Same(t, tunny.ErrWorkerClosed, err)
		}
		tr.requireEnded(t, tunny.Failed, 1)
	})
}

func TestEveryEntryPointWearsAWorkerOut(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		require.NoError(t, tr.run(background, give(1)))
		tr.requireEnded(t, tunny.Succeeded, 1)
	}, tunny.WithMaxJobs(1))
}

func TestEveryEntryPointBuildsAWorkerOnDemand(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		require.Zero(t, tr.built.Load())
		require.NoError(t, tr.run(background, give(1)))
		tr.requireEnded(t, tunny.Succeeded, 0)
	}, tunny.WithIdleTimeout(time.Minute, 0), tunny.WithQueueSize(0))
}

func TestEveryEntryPointObeysTheJobTimeout(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		begin := time.Now()
		assert.Same(t, tunny.ErrJobTimedOut, tr.run(background, untilCancelled))
		assert.Equal(t, time.Second, time.Since(begin))
		tr.requireEnded(t, tunny.Cancelled, 0)
	}, tunny.WithJobTimeout(time.Second))
}

func TestEveryEntryPointReportsAPanicAfterTheTimeout(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		assert.Same(t, tunny.ErrJobTimedOut, tr.run(background, func(context.Context) (int, error) {
			time.Sleep(time.Minute)
			panic(errBoom)
		}))
		time.Sleep(time.Hour)
		tr.requireEnded(t, tunny.Cancelled, 1)
		errs := tr.errs.all()
		require.NotEmpty(t, errs)
		assert.ErrorIs(t, errs[len(errs)-1], errBoom)
	}, tunny.WithJobTimeout(time.Second))
}

func TestEveryEntryPointButGoEndsWithItsContext(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		if tr.name == "Go" {
			assert.NoError(t, tr.run(timeout(t, time.Second), sleep(time.Minute)))
			return
		}
		assert.Equal(t, context.DeadlineExceeded, tr.run(timeout(t, time.Second), untilCancelled))
		tr.requireEnded(t, tunny.Cancelled, 0)
	})
}

func TestNoEntryPointStartsAJobWhoseContextIsDone(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		var runs atomic.Int64
		assert.Same(t, context.Canceled, tr.run(cancelled(), count(&runs)))
		tr.pool.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestEveryEntryPointIsRefusedByAClosedPool(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		tr.pool.Close()
		assert.Same(t, tunny.ErrPoolNotRunning, tr.run(background, give(1)))
		if tr.name != "Stream" && tr.name != "Stream2" { // which does not read its source, and so has no job to count
			tr.requireEnded(t, tunny.Rejected, 0)
		}
	})
}

func TestEveryEntryPointHoldsUpAShrinkAndAClose(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		begin := time.Now()
		first := tr.start(background, sleep(time.Second))
		tr.pool.SetSize(0)
		assert.Equal(t, time.Second, time.Since(begin))
		require.NoError(t, first.wait())

		tr.pool.SetSize(1)
		second := tr.start(background, sleep(time.Second))
		tr.pool.Close()
		assert.Equal(t, 2*time.Second, time.Since(begin))
		assert.NoError(t, second.wait())
	})
}

func TestEveryEntryPointFailsWhenAPoolOfSizeZeroCloses(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		tr.pool.SetSize(0)
		call := tr.start(background, give(1))
		tr.pool.Close()
		assert.Same(t, tunny.ErrPoolNotRunning, call.wait())
		tr.requireEnded(t, tunny.Cancelled, 0)
	})
}

func TestNoEntryPointPassesOffAJobCutShortByShutdown(t *testing.T) {
	type key struct{}
	for _, ctx := range []context.Context{background, context.WithValue(background, key{}, 1)} {
		onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
			call := tr.start(ctx, untilCancelled)
			require.ErrorIs(t, tr.pool.Shutdown(timeout(t, time.Second)), context.DeadlineExceeded)
			assert.Same(t, tunny.ErrPoolNotRunning, call.wait())
			tr.requireEnded(t, tunny.Cancelled, 0)
		})
	}
}

func TestEveryEntryPointButGoInterruptsAClassicWorker(t *testing.T) {
	for name, enter := range entryPoints[any, any](nil) {
		if name == "Go" {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			var f classicFactory
			p := f.pool(t, 1)
			assert.Equal(t, context.DeadlineExceeded, enter(timeout(t, time.Second), p.PoolOf, task(untilCancelled)), name)
			p.Close()
			assert.EqualValues(t, 1, f.interrupted.Load(), name)
		})
	}
}

func TestNoEntryPointWaitsForASlowErrorHandler(t *testing.T) {
	for name, enter := range entryPoints[task, int](func() error { return errBoom }) {
		synctest.Test(t, func(t *testing.T) {
			reports := make(chan error)
			p := newPool(t, 1, tunny.WithInline(), tunny.WithErrorHandler(func(err error) { reports <- err }))
			assert.Less(t, timeTaken(func() { assert.Error(t, enter(background, p, explode), name) }), briefly, name)
			closing := startFunc(p.Close)
			time.Sleep(time.Minute)
			assert.False(t, closing.returned(), "but Close does")
			assert.ErrorAs(t, <-reports, new(*tunny.PanicError))
		})
	}
}
