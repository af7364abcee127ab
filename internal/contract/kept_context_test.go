package contract_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

type callerKey struct{}

func withCaller(ctx context.Context, value any) context.Context {
	return context.WithValue(ctx, callerKey{}, value)
}

// callsWithResults are the routes on which a job's context outlives the job.
var callsWithResults = routes{kinds: typedKinds, only: []string{"Process", "inline", "Submit", "TrySubmit"}}

// contextOfJob runs a job to its end, and returns the context that it used.
func contextOfJob(caller context.Context, t *testing.T, r *route) (kept context.Context) {
	t.Helper()
	require.NoError(t, r.run(caller, doing(func(ctx context.Context) {
		_ = ctx.Done() // which a pool may make only on demand
		kept = ctx
	})))
	synctest.Wait()
	return kept
}

func TestAnHTTPResponseMadeWithTheJobsContextCanBeReadAfterTheCall(t *testing.T) {
	sendBody := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-sendBody:
			_, _ = io.WriteString(w, "body")
		case <-r.Context().Done():
		}
	}))
	defer server.Close()
	p := tunny.NewFuncOf(1, func(ctx context.Context, url string) (*http.Response, error) { //nolint:bodyclose // the caller does
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		return server.Client().Do(request)
	})
	defer p.Close()

	for _, ctx := range []context.Context{background, withCaller(background, 1), timeout(t, time.Hour)} {
		response, err := p.Process(ctx, server.URL)
		require.NoError(t, err)
		require.NoError(t, response.Request.Context().Err())
		sendBody <- struct{}{}
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "body", string(body))
		require.NoError(t, response.Body.Close())
	}
}

func TestAJobsContextOutlivesTheJobAndItsWorker(t *testing.T) {
	callsWithResults.each(t, func(t *testing.T, r *route) {
		var kept []context.Context
		for _, caller := range []context.Context{background, withCaller(background, 1), timeout(t, time.Hour), t.Context()} {
			kept = append(kept, contextOfJob(caller, t, r))
		}
		require.Error(t, r.run(timeout(t, time.Second), obeyContext))
		require.Error(t, r.run(background, explode))
		for i, ctx := range kept {
			assert.NoError(t, ctx.Err(), "caller %d", i)
			assert.False(t, ready(ctx.Done()), "caller %d", i)
		}
	})
}

func TestAKeptContextOutlivesCloseOnlyIfItsCallersCannotEnd(t *testing.T) {
	callsWithResults.each(t, func(t *testing.T, r *route) {
		lasting := []context.Context{contextOfJob(background, t, r), contextOfJob(withCaller(background, 1), t, r)}
		ending := []context.Context{contextOfJob(timeout(t, time.Hour), t, r), contextOfJob(t.Context(), t, r)}
		require.NoError(t, r.run(t.Context(), doing(func(ctx context.Context) { ending = append(ending, ctx) }))) // which has not asked for Done
		r.start(timeout(t, time.Second), sleep(time.Minute))
		startFunc(r.Close)
		advance(time.Minute - 1)
		require.NoError(t, ending[0].Err(), "the last job, though abandoned, has not returned")
		advance(1)
		for _, ctx := range lasting {
			assert.NoError(t, ctx.Err())
			assert.False(t, ready(ctx.Done()))
		}
		for _, ctx := range ending {
			assert.Same(t, context.Canceled, ctx.Err())
			assert.Same(t, tunny.ErrPoolNotRunning, context.Cause(ctx))
			assert.True(t, ready(ctx.Done()))
		}
	})
}

func TestAKeptContextEndsWithItsCallers(t *testing.T) {
	callsWithResults.each(t, func(t *testing.T, r *route) {
		caller, cancel := context.WithCancelCause(background)
		kept, other := contextOfJob(caller, t, r), contextOfJob(timeout(t, time.Hour), t, r)
		cancel(errBoom)
		assert.True(t, ready(kept.Done()))
		assert.Same(t, errBoom, context.Cause(kept))
		require.NoError(t, other.Err())
		advance(time.Hour)
		assert.Equal(t, context.DeadlineExceeded, other.Err())
	})
}

func TestAKeptContextEndsWhenShutdownRunsOutOfTime(t *testing.T) {
	callsWithResults.each(t, func(t *testing.T, r *route) {
		var kept []context.Context
		for _, caller := range []context.Context{background, withCaller(background, 1), t.Context()} {
			kept = append(kept, contextOfJob(caller, t, r))
		}
		r.start(background, untilCancelled)
		require.Error(t, r.Shutdown(timeout(t, time.Second)))
		for i, ctx := range kept {
			assert.True(t, ready(ctx.Done()), "caller %d", i)
			assert.Error(t, ctx.Err(), "caller %d", i)
		}
	})
}

func TestAJobsContextEndsWithItsBatch(t *testing.T) {
	routes{kinds: typedKinds, only: []string{"Map", "Group", "Stream", "Stream2"}}.each(t, func(t *testing.T, r *route) {
		for _, caller := range []context.Context{background, t.Context()} {
			assert.True(t, ready(contextOfJob(caller, t, r).Done()))
		}
	})
}

func TestUnderAJobTimeoutAJobsContextEndsAtItsReturn(t *testing.T) {
	routes{kinds: typedKinds, opts: []tunny.Option{tunny.WithJobTimeout(time.Hour)}}.each(t, func(t *testing.T, r *route) {
		for _, caller := range []context.Context{background, t.Context()} {
			assert.True(t, ready(contextOfJob(caller, t, r).Done()))
		}
	})
}

func TestCallersThatShareAParentKeepTheirOwnValues(t *testing.T) {
	routes{kinds: typedKinds}.each(t, func(t *testing.T, r *route) {
		first := contextOfJob(withCaller(t.Context(), "first"), t, r)
		second := contextOfJob(withCaller(t.Context(), "second"), t, r)
		parent := contextOfJob(t.Context(), t, r)
		assert.Equal(t, "first", first.Value(callerKey{}))
		assert.Equal(t, "second", second.Value(callerKey{}))
		assert.Nil(t, parent.Value(callerKey{}))
	})
}

func TestAValueAddedToALongLivedContextIsNotKept(t *testing.T) {
	routes{kinds: typedKinds}.each(t, func(t *testing.T, r *route) {
		value := new(payload)
		pointer := weak.Make(value)
		contextOfJob(withCaller(t.Context(), value), t, r)
		requireCollected(t, pointer, "the caller's value")
	})
}

func TestMemoryStaysFlatWhileJobsUseTheirContexts(t *testing.T) {
	useContext := doing(func(ctx context.Context) { _ = ctx.Done() })
	routes{kinds: typedKinds[1:], only: []string{"Process", "Submit"}}.each(t, func(t *testing.T, r *route) {
		longLived := []context.Context{background, t.Context(), timeout(t, time.Hour)}
		run := func(jobs int) (goroutines int, heap uint64) {
			for i := range jobs {
				parent := withCaller(longLived[i%len(longLived)], i)
				shortLived, cancel := context.WithCancel(parent)
				require.NoError(t, r.run(parent, useContext))
				require.NoError(t, r.run(shortLived, useContext))
				cancel()
				synctest.Wait() // the runtime keeps the record of each goroutine in a burst
			}
			return footprint()
		}
		goroutines, heap := run(1000)
		goroutinesAfter, heapAfter := run(5000)
		assert.LessOrEqual(t, goroutinesAfter, goroutines)
		assert.Less(t, heapAfter, heap+128<<10)
	})
}

func TestANestedCallsContextOutlivesCloseIfNoCallerCanCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		var kept context.Context
		parent := func(ctx context.Context) (int, error) {
			return p.Process(ctx, doing(func(ctx context.Context) { kept = ctx }))
		}
		require.NoError(t, errOf(p.Process(background, parent)))
		p.Close()
		assert.NoError(t, kept.Err())
	})
}
