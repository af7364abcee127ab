package contract_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestStatsTellBusyFromIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 10)
		occupy(t, p, 2)
		assert.Equal(t, tunny.Stats{Size: 10, Workers: 10, Busy: 2, Idle: 8}, p.Stats())
	})
}

func TestEachCallIsInExactlyOneCounterByTheTimeItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outcomes log[string]
		p := newPool(t, 1, quiet(), tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) {
			outcomes.add(info.Outcome.String())
		}))
		for _, job := range []task{give(1), fail(errBoom), explode, untilCancelled} {
			_, _ = p.Process(timeout(t, time.Second), job)
		}
		p.Close()
		_, _ = p.Process(background, give(1))
		assert.Equal(t, tunny.Stats{Succeeded: 1, Failed: 1, Panicked: 1, Cancelled: 1, Rejected: 1, Replaced: p.Stats().Replaced}, p.Stats())
		assert.Equal(t, []string{"succeeded", "failed", "panicked", "cancelled", "rejected"}, outcomes.all())
	})
}

func TestObserversRunInOrderWithTheCallersValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		var seen log[string]
		observer := func(name string) tunny.Option {
			return tunny.WithObserver(func(ctx context.Context, _ tunny.JobInfo) { seen.add(fmt.Sprint(name, ctx.Value(key{}))) })
		}
		p := newPool(t, 1, observer("a"), observer("b"))
		require.NoError(t, errOf(p.Process(context.WithValue(background, key{}, 1), give(1))))
		assert.Equal(t, []string{"a1", "b1"}, seen.all())
	})
}

func TestACallThatNeverStartedIsObservedAsAllWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var infos log[tunny.JobInfo]
		p := newPool(t, 0, tunny.WithObserver(func(_ context.Context, info tunny.JobInfo) { infos.add(info) }))
		require.Error(t, errOf(p.Process(timeout(t, time.Second), give(1))))
		assert.Equal(t, []tunny.JobInfo{{Outcome: tunny.Cancelled, Wait: time.Second, Err: context.DeadlineExceeded}}, infos.all())
	})
}

func TestAnObserverThatCrashesIsReportedAndCostsNoResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, crash := range []task{explode, goexit} {
			errs, handler := handled()
			p := newPool(t, 1, handler, tunny.WithObserver(func(ctx context.Context, _ tunny.JobInfo) { _, _ = crash(ctx) }))
			outs, err := p.Map(background, []task{give(1), give(2)})
			require.NoError(t, err)
			assert.Equal(t, []int{1, 2}, outs)
			assert.Len(t, errs.all(), 2)
		}
	})
}

func captureLog(t *testing.T) *bytes.Buffer {
	var logged bytes.Buffer
	previous := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	t.Cleanup(func() { slog.SetDefault(previous) })
	return &logged
}

func TestByDefaultAPanicIsLoggedWithItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := captureLog(t)
		require.Error(t, errOf(newPool(t, 1).Process(background, explode)))
		assert.Regexp(t, `level=ERROR.*kaboom.*contract_test\.explode`, logged.String())
	})
}

func TestAnErrorHandlerThatPanicsLosesNeitherFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := captureLog(t)
		p := newPool(t, 1, tunny.WithErrorHandler(func(error) { panic("handler") }))
		require.NoError(t, p.Go(background, fail(errBoom)))
		require.NoError(t, errOf(submit(background, t, p, give(1)).Wait(background)))
		assert.Contains(t, logged.String(), "boom")
		assert.Contains(t, logged.String(), "panic: handler")
	})
}

func TestAReplacementIsCountedByTheTimeTheCallReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(factory).pool(t, 1)
		for want := range uint64(500) {
			require.Equal(t, want, p.Stats().Replaced)
			require.Error(t, errOf(p.Process(background, fail(tunny.ErrWorkerBroken))))
		}
	})
}
