package contract_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// factoryWithLives also returns the context that each constructor gets.
func factoryWithLives() (*factory, *log[context.Context]) {
	lives := new(log[context.Context])
	return &factory{onBuild: func(ctx context.Context, _ int) error {
		lives.add(ctx)
		return nil
	}}, lives
}

func TestAWorkerThatRetiresWhenItsChildDiesFailsNoCall(t *testing.T) {
	onEveryEntryPoint(t, func(t *testing.T, tr *trial) {
		var lastDead atomic.Int64
		tr.onBuild = func(ctx context.Context, id int) error {
			time.AfterFunc(time.Second, func() {
				lastDead.Store(int64(id))
				tunny.Retire(ctx)
			})
			return nil
		}
		tr.pool.SetSize(0)
		lastDead.Store(1)
		tr.pool.SetSize(1)
		for range 5 {
			advance(time.Second)
			require.NoError(t, tr.run(background, doing(func(ctx context.Context) {
				assert.EqualValues(t, lastDead.Load()+1, ctx.Value(workerKey{}))
			})))
		}
		assert.Empty(t, tr.errs.all())
	})
}

func TestRetireReplacesOnlyItsOwnIdleWorkerAndAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		p := f.pool(t, 3)
		descendant, cancel := context.WithCancel(withCaller(lives.all()[1], 1))
		cancel()
		tunny.Retire(descendant)
		synctest.Wait()
		for i, life := range lives.all() {
			assert.Equal(t, i == 1, life.Err() != nil, "worker %d", i)
		}
		assert.Equal(t, tunny.Stats{Size: 3, Workers: 3, Idle: 3, Replaced: 1}, p.Stats())
	})
}

func TestNoJobReachesAWorkerOnceRetireHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		p := f.pool(t, 1)
		for id := 1; id <= 200; id++ {
			require.Equal(t, id, idOfNextWorker(t, p))
			tunny.Retire(lives.all()[id-1])
		}
	})
}

func TestRetireLetsARunningJobEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		p := f.pool(t, 1)
		retiring := func(ctx context.Context) (int, error) {
			life := lives.all()[0]
			tunny.Retire(life)
			time.Sleep(time.Second)
			assert.NoError(t, life.Err())
			assert.NoError(t, ctx.Err())
			return workerID(ctx)
		}
		ids, err := p.Map(background, []task{workerID, retiring, workerID})
		require.NoError(t, err)
		assert.Equal(t, []int{1, 1, 2}, ids)
	})
}

func TestRetireTakesTheContextOfReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f factory
		p := f.pool(t, 1)
		f.onReady = func(ctx context.Context, id int) error {
			if id == 1 {
				tunny.Retire(ctx)
			}
			return nil
		}
		assert.Equal(t, 1, idOfNextWorker(t, p))
		assert.Equal(t, 2, idOfNextWorker(t, p))
	})
}

func TestRetiringAWorkerThatHasGoneDoesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, lives := factoryWithLives()
		p := f.pool(t, 1)
		for range 3 {
			tunny.Retire(lives.all()[0])
			tunny.Retire(lives.all()[0])
			synctest.Wait()
		}
		p.Close()
		tunny.Retire(lives.all()[1])
		synctest.Wait()
		assert.EqualValues(t, 2, f.attempts.Load())
	})
}

func TestAWorkerThatRetiresBeforeItIsReadyIsRebuiltWithBackoff(t *testing.T) {
	retire := func(ctx context.Context, id int) error {
		if id <= 1000 {
			tunny.Retire(ctx)
		}
		return nil
	}
	for name, f := range map[string]*factory{"constructor": {onBuild: retire}, "first Ready": {onReady: retire}} {
		inBubble(t, name, func(t *testing.T) {
			errs, handler := handled()
			f.pool(t, 1, handler)
			advance(time.Minute)
			assert.InDelta(t, attemptsInAMinute, f.attempts.Load(), 10)
			assert.Empty(t, errs.all())
		})
	}
}

func TestRetirePanicsOnAnyOtherContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.ErrorContains(t, panicOf(t, func() { tunny.Retire(background) }), "Retire")
		_, err := new(factory).pool(t, 1, quiet()).Process(background, doing(tunny.Retire))
		assert.ErrorAs(t, err, new(*tunny.PanicError), "a job's context is its caller's")
	})
}
