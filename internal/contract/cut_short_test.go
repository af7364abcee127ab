package contract_test

import (
	"context"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// connections gives each of a factory's first workers a line to a server that echoes.
type connections [4]chan int

func newConnections() (c connections) {
	for i := range c {
		c[i] = make(chan int, 2)
	}
	return c
}

// ask sends a question, and takes the next reply on its worker's line.
func (c connections) ask(question int, delay time.Duration) task {
	return func(ctx context.Context) (int, error) {
		id, _ := workerID(ctx)
		time.AfterFunc(delay, func() { c[id] <- question })
		select {
		case reply := <-c[id]:
			return reply, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestACallerNeverGetsTheReplyToAJobThatWasCutShort(t *testing.T) {
	const patience = 1500 * time.Millisecond
	askTwice := func(ctx context.Context, t *testing.T, tr *trial) {
		server := newConnections()
		require.Error(t, tr.run(ctx, server.ask(1, 2*time.Second)))
		reply, err := tr.pool.Process(background, server.ask(2, time.Second))
		require.NoError(t, err)
		assert.Equal(t, 2, reply)
	}
	t.Run("job timeout", func(t *testing.T) {
		onEveryEntryPoint(t, func(t *testing.T, tr *trial) { askTwice(background, t, tr) }, tunny.WithJobTimeout(patience))
	})
	t.Run("deadline", func(t *testing.T) {
		onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
			if tr.name != "Go" {
				askTwice(timeout(t, patience), t, tr)
			}
		})
	})
	t.Run("cancel", func(t *testing.T) {
		onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
			if tr.name != "Go" {
				ctx, cancel := context.WithCancel(background)
				time.AfterFunc(patience, cancel)
				askTwice(ctx, t, tr)
			}
		})
	})
}

func TestAJobCutShortByItsBatchCostsItsWorker(t *testing.T) {
	jobs := []task{after(time.Second, fail(errBoom)), obeyContext}
	for name, run := range map[string]func(*taskPool) error{
		"Map": func(p *taskPool) error { return errOf(p.Map(background, jobs)) },
		"Group": func(p *taskPool) error {
			g := p.Group(background)
			_, _ = g.Go(jobs[0]), g.Go(jobs[1])
			return g.Wait()
		},
		"Stream": func(p *taskPool) error { return breakAtFirst(p.Stream(background, slices.Values(jobs))) },
	} {
		inBubble(t, name, func(t *testing.T) {
			errs, handler := handled()
			p := new(factory).pool(t, 2, handler)
			require.ErrorIs(t, run(p), errBoom)
			synctest.Wait()
			assert.EqualValues(t, 1, p.Stats().Replaced)
			assert.Empty(t, errs.all())
		})
	}
}

// lateContext has a deadline that it has yet to notice.
type lateContext struct {
	context.Context
	deadline time.Time
}

func (c lateContext) Deadline() (time.Time, bool) { return c.deadline, true }

// failAtDeadline is a read on a connection that was given the context's deadline.
func failAtDeadline(ctx context.Context) (int, error) {
	deadline, _ := ctx.Deadline()
	time.Sleep(time.Until(deadline))
	return 0, os.ErrDeadlineExceeded
}

func TestAJobThatFailsAtItsDeadlineIsCutShortThoughItsContextHasNotNoticed(t *testing.T) {
	routes{kinds: typedKinds[:1], except: []string{"Go"}}.each(t, func(t *testing.T, r *route) {
		ctx := lateContext{timeout(t, time.Minute), time.Now().Add(time.Second)}
		require.Error(t, r.run(ctx, failAtDeadline))
		synctest.Wait()
		assert.EqualValues(t, 1, r.Stats().Replaced)
	})
}

func TestAJobThatFailsAtTheJobTimeoutIsAlwaysCutShort(t *testing.T) {
	routes{kinds: typedKinds[:1], opts: []tunny.Option{tunny.WithJobTimeout(time.Second)}}.each(t, func(t *testing.T, r *route) {
		for range 30 {
			require.Error(t, r.run(background, failAtDeadline))
			synctest.Wait()
		}
		assert.EqualValues(t, 30, r.Stats().Replaced)
	})
}

func TestAJobThatFailsInTimeOrSucceedsLateKeepsItsWorker(t *testing.T) {
	routes{kinds: typedKinds[:1]}.each(t, func(t *testing.T, r *route) {
		require.ErrorIs(t, r.run(timeout(t, time.Second), after(time.Second-1, fail(errBoom))), errBoom)
		_ = r.run(timeout(t, time.Second), sleep(2*time.Second))
		advance(time.Minute)
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestACallThatGivesUpWhileWaitingCostsNoWorker(t *testing.T) {
	routes{kinds: typedKinds[:1], except: []string{"Go"}}.each(t, func(t *testing.T, r *route) {
		first := r.start(background, after(time.Minute, fail(errBoom)))
		require.Equal(t, context.DeadlineExceeded, r.run(timeout(t, time.Second), obeyContext))
		require.ErrorIs(t, first.wait(), errBoom)
		synctest.Wait()
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestOnlyANewOfWorkerIsReplacedForAJobCutShort(t *testing.T) {
	routes{kinds: allKinds[1:]}.each(t, func(t *testing.T, r *route) {
		_ = r.run(timeout(t, time.Second), after(2*time.Second, fail(errBoom)))
		advance(time.Minute)
		assert.Zero(t, r.Stats().Replaced)
	})
}

func TestReuseAfterCancelKeepsAWorkerWhoseJobWasCutShort(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		assert.Same(t, tunny.ErrJobTimedOut, tr.run(background, obeyContext))
		tr.requireEnded(t, tunny.Cancelled, 0)
	}, tunny.WithJobTimeout(time.Second), tunny.WithReuseAfterCancel())
}

func TestReuseAfterCancelStillReplacesAWorkerThatSaysItIsBroken(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		assert.Same(t, tunny.ErrJobTimedOut, tr.run(background, after(2*time.Second, fail(tunny.ErrWorkerBroken))))
		advance(time.Second)
		tr.requireEnded(t, tunny.Cancelled, 1)
	}, tunny.WithJobTimeout(time.Second), tunny.WithReuseAfterCancel())
}
