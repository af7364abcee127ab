package contract_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestAJobGivenToAGroupAfterWaitFailsTheNextWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var runs atomic.Int64
		g := p.Group(background)
		require.NoError(t, g.Go(give(1)))
		require.NoError(t, g.Wait())
		require.NoError(t, g.Wait(), "waiting twice is no fault")
		refusal := g.Go(count(&runs))
		require.ErrorContains(t, refusal, "after Wait")
		assert.ErrorIs(t, g.Wait(), refusal)
		p.Close()
		assert.Zero(t, runs.Load())
	})
}

func TestAPayloadThatIsNoFuncIsAnErrorOutsideTheClassicCalls(t *testing.T) {
	for _, way := range commonWays {
		inBubble(t, way, func(t *testing.T) {
			reports := make(chan error, 1)
			p := tunny.NewCallback(1, tunny.WithErrorHandler(func(err error) { reports <- err }))
			enter := entryPoints[any, any](func() error { return bare(<-reports) })[way]
			assert.Same(t, tunny.ErrJobNotFunc, enter(background, p.PoolOf, func() error { return nil }))
			p.Close()
			assert.Equal(t, tunny.Stats{Failed: 1}, p.Stats())
		})
	}
}

func TestAPayloadThatIsNoFuncIsTheResultOfEachClassicCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewCallback(1)
		defer p.Close()
		wrong := func() error { return nil }
		timed, timedErr := p.ProcessTimed(wrong, time.Second)
		withContext, contextErr := p.ProcessCtx(t.Context(), wrong)
		assert.Equal(t, []error{nil, nil}, []error{timedErr, contextErr})
		for _, result := range []any{p.Process(wrong), timed, withContext} {
			assert.Same(t, tunny.ErrJobNotFunc, result)
		}
	})
}

type idleWorker struct{ _ int }

func (idleWorker) Process(context.Context, int) (int, error) { return 0, nil }

type closesByPointer struct{ idleWorker }

func (*closesByPointer) Close() error { return nil }

type readyByPointer struct{ idleWorker }

func (*readyByPointer) Ready(context.Context) error { return nil }

type contextCloser interface {
	tunny.WorkerOf[int, int]
	Close(context.Context) error
}

// errOfNewOf gives NewOf a constructor that returns w as a W.
func errOfNewOf[W tunny.WorkerOf[int, int]](w W) error {
	p, err := tunny.NewOf(2, func(context.Context) (W, error) { return w, nil })
	if err == nil {
		p.Close()
	}
	return err
}

func TestNewOfJudgesHooksByTheValueThatWasBuilt(t *testing.T) {
	type anyWorker = tunny.WorkerOf[int, int]
	synctest.Test(t, func(t *testing.T) {
		assert.ErrorContains(t, errOfNewOf[contextCloser](closesWithContext{}), "Close")
		assert.ErrorContains(t, errOfNewOf[anyWorker](closesWithContext{}), "Close")
		assert.ErrorContains(t, errOfNewOf[anyWorker](readyWithoutContext{}), "Ready")
		assert.ErrorContains(t, errOfNewOf(closesByPointer{}), "Close")
		assert.ErrorContains(t, errOfNewOf[anyWorker](closesByPointer{}), "Close")
		assert.ErrorContains(t, errOfNewOf(readyByPointer{}), "Ready")

		assert.NoError(t, errOfNewOf(idleWorker{}))
		assert.NoError(t, errOfNewOf(&closesByPointer{}))
		assert.NoError(t, errOfNewOf[anyWorker](&readyByPointer{}))
	})
}

func TestNewOfRefusesANilPointer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var none *closesByPointer
		assert.ErrorContains(t, errOfNewOf(none), "nil")
		assert.ErrorContains(t, errOfNewOf[tunny.WorkerOf[int, int]](none), "nil")
	})
}

func TestANilPointerFromALaterConstructorFailsTheCallWithoutAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := tunny.NewOf(1, zero[*closesByPointer], tunny.WithIdleTimeout(time.Hour, 0), quiet())
		require.NoError(t, err)
		defer p.Close()
		_, err = p.Process(background, 1)
		assert.ErrorContains(t, err, "nil")
		assert.NotErrorAs(t, err, new(*tunny.PanicError))
	})
}

func TestAPanicWithAPanicErrorPassesItOn(t *testing.T) {
	first := &tunny.PanicError{Value: "elsewhere", Stack: []byte("its stack")}
	p := tunny.NewFuncOf(1, func(context.Context, int) (int, error) { panic(first) }, quiet())
	defer p.Close()
	_, err := p.Process(background, 0)
	assert.Same(t, first, err)
}

func TestAPanicWithAWrappedPanicErrorKeepsBoth(t *testing.T) {
	first := &tunny.PanicError{Value: "elsewhere"}
	p := tunny.NewFuncOf(1, func(context.Context, int) (int, error) { panic(fmt.Errorf("%w", first)) }, quiet())
	defer p.Close()
	_, err := p.Process(background, 0)
	assert.NotSame(t, first, err)
	assert.ErrorIs(t, err, first)
}
