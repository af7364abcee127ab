package jobctx_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/jobctx"
)

var errBoom = errors.New("boom")

type key struct{}

func with(ctx context.Context, value any) context.Context {
	return context.WithValue(ctx, key{}, value)
}

// foreign hides that a context is package context's own.
type foreign struct{ context.Context }

func (foreign) Value(any) any { return nil }

func TestALinkedContextAndItsChildrenEndAsItsCallersDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, cancel := context.WithTimeoutCause(t.Context(), time.Second, errBoom)
		defer cancel()
		child, cancelChild := context.WithCancel(with(jobctx.NewSet().Linked(caller), 1))
		defer cancelChild()
		<-child.Done()
		assert.Equal(t, context.DeadlineExceeded, child.Err())
		assert.Same(t, errBoom, context.Cause(child))
	})
}

func TestCancelEndsEveryContextWhetherAskedBeforeOrAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := jobctx.NewSet()
		made := func() []context.Context {
			return []context.Context{
				s.Root(), s.Detached(t.Context()), s.Linked(t.Context()), s.Linked(foreign{t.Context()}), s.Linked(with(context.Background(), 1)),
			}
		}
		asked := made()
		for _, ctx := range asked {
			require.NotNil(t, ctx.Done())
		}
		s.Cancel()
		for i, ctx := range append(asked, made()...) {
			<-ctx.Done()
			assert.Same(t, context.Canceled, ctx.Err(), i)
		}
	})
}

func TestCallersWithOneDoneChannelShareALinkThatKeepsNoneOfTheirValues(t *testing.T) {
	s, value := jobctx.NewSet(), new([64]byte)
	pointer := weak.Make(value)
	done := s.Linked(with(t.Context(), value)).Done()
	runtime.GC()
	assert.Nil(t, pointer.Value())
	assert.Equal(t, done, s.Linked(with(t.Context(), 2)).Done())
}

func TestTheLinkOfAReleasedSetServesTheNextAndStillEndsWithItsCaller(t *testing.T) {
	caller, cancel := context.WithCancel(t.Context())
	channels := map[<-chan struct{}]bool{}
	for range 100 {
		first, second := jobctx.NewSet(), jobctx.NewSet()
		channels[first.Linked(caller).Done()], channels[second.Linked(caller).Done()] = true, true
		first.Release()
		second.Release()
	}
	require.Len(t, channels, 2)
	runtime.GC()
	cancel()
	for done := range channels {
		<-done
	}
}

func TestASetKeepsNoContextThatHasEndedOrWasDropped(t *testing.T) {
	s := jobctx.NewSet()
	for _, ends := range []bool{true, false} { // by a cancel, or else never
		value := new([64]byte)
		pointer := weak.Make(value)
		caller, cancel := context.WithCancel(with(context.Background(), value))
		s.Linked(caller).Done()
		map[bool]func(){true: cancel, false: func() {}}[ends]()
		runtime.GC()
		assert.Nil(t, pointer.Value())
	}
	runtime.KeepAlive(s)
}

func TestABoundedContextEndsWithItsFirstCauseWhetherAskedBeforeOrAfter(t *testing.T) {
	for _, askFirst := range []bool{false, true} {
		b := jobctx.NewBounded(t.Context())
		if askFirst {
			b.Done()
		}
		require.NoError(t, b.Err())
		b.End(&errBoom)
		b.Finish()
		assert.Same(t, context.Canceled, b.Err())
		assert.Same(t, errBoom, context.Cause(b))
	}
}

func TestCallerSeesThroughEveryContextOfAJob(t *testing.T) {
	s, caller := jobctx.NewSet(), with(t.Context(), "caller")
	batch := jobctx.NewBounded(s.Linked(caller))
	timed := (&jobctx.Timeouts{Epoch: time.Now(), Cause: errBoom}).With(batch, time.Hour)
	batch.Finish()
	timed.Finish()
	for ctx, want := range map[context.Context]string{s.Linked(caller): "caller", batch: "caller", timed: "caller", with(timed, "job"): "job"} {
		got, ofJob := jobctx.Caller(ctx)
		assert.True(t, ofJob)
		assert.Equal(t, caller.Done(), got.Done())
		assert.Equal(t, want, got.Value(key{}))
	}
}

func TestASourceEndsWithItsContextAndLacksItsLaterValues(t *testing.T) {
	caller, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{with(caller, 1), with(foreign{caller}, 1)} {
		source := jobctx.Source(ctx, ctx.Done())
		assert.Same(t, context.Canceled, source.Err())
		assert.Nil(t, source.Value(key{}))
	}
}
