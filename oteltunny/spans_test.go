package oteltunny_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
)

var errBad = errors.New("bad input")

// A traced is a pool whose spans are recorded.
type traced struct {
	*taskPool
	provider *sdktrace.TracerProvider
	recorder *tracetest.SpanRecorder
}

func newTraced(t *testing.T, size int, opts ...tunny.Option) traced {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	_, meters := newProvider()
	pool := newPool(t, newMetrics(t, "p", meters, oteltunny.WithTracerProvider(provider)), size, opts...)
	t.Cleanup(pool.Close)
	return traced{pool, provider, recorder}
}

func startRequest(provider trace.TracerProvider) (context.Context, sdktrace.ReadWriteSpan) {
	ctx, span := provider.Tracer("test").Start(context.Background(), "request")
	return ctx, span.(sdktrace.ReadWriteSpan)
}

func (tr traced) children(parent trace.Span) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(tr.recorder.Ended(), func(s sdktrace.ReadOnlySpan) bool { return !s.Parent().Equal(parent.SpanContext()) })
}

// describe gives each child's name, times from its parent's start, attributes and status.
func (tr traced) describe(parent sdktrace.ReadWriteSpan) (lines []string) {
	for _, s := range tr.children(parent) {
		attributes := attribute.NewSet(s.Attributes()...)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %v-%v %s %v %s", s.Name(), s.StartTime().Sub(parent.StartTime()), s.EndTime().Sub(parent.StartTime()),
			strings.ReplaceAll(attributes.Encoded(attribute.DefaultEncoder()), "tunny.", ""), s.Status().Code, s.Status().Description)))
	}
	return lines
}

// streamFailures streams the tasks, and counts the errors.
func streamFailures(ctx context.Context, pool *taskPool, tasks []task) (failures int) {
	for _, err := range pool.Stream(ctx, slices.Values(tasks)) {
		if err != nil {
			failures++
		}
	}
	return failures
}

func TestSpansShowAJobsWaitRunAndOutcome(t *testing.T) {
	for name, c := range map[string]struct {
		task    task
		timeout time.Duration
		want    []string
	}{
		"succeeded": {task{nap: 2 * time.Second}, time.Hour, []string{
			"tunny.wait 0s-3s job.outcome=succeeded,pool.name=p Unset",
			"tunny.run 3s-5s job.outcome=succeeded,pool.name=p Unset",
		}},
		"failed": {task{nap: time.Second, err: errBad}, time.Hour, []string{
			"tunny.wait 0s-3s job.outcome=failed,pool.name=p Unset",
			"tunny.run 3s-4s error.type=*errors.errorString,job.outcome=failed,pool.name=p Error bad input",
		}},
		"cancelled while waiting": {task{}, time.Second, []string{
			"tunny.wait 0s-1s error.type=context.DeadlineExceeded,job.outcome=cancelled,pool.name=p Error context deadline exceeded",
		}},
		"abandoned": {task{nap: 9 * time.Second}, 4 * time.Second, []string{
			"tunny.wait 0s-3s job.outcome=cancelled,pool.name=p Unset",
			"tunny.run 3s-4s error.type=context.DeadlineExceeded,job.outcome=cancelled,pool.name=p Error context deadline exceeded",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := newTraced(t, 1)
				require.NoError(t, pool.Go(t.Context(), task{nap: 3 * time.Second}))
				synctest.Wait()
				ctx, request := startRequest(pool.provider)
				ctx, cancel := context.WithTimeout(ctx, c.timeout)
				defer cancel()
				_, _ = pool.Process(ctx, c.task)
				request.End()
				pool.Close()
				assert.Equal(t, c.want, pool.describe(request))
			})
		})
	}
}

func TestARefusedCallHasOnlyAWaitSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTraced(t, 1)
		pool.Close()
		ctx, request := startRequest(pool.provider)
		_, _ = pool.Process(ctx, task{})
		assert.Equal(t, []string{"tunny.wait 0s-0s error.type=ErrPoolNotRunning,job.outcome=rejected,pool.name=p Error the pool is not running"}, pool.describe(request))
	})
}

func TestSpansNameTheLaneAndHoldOnlyValidText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTraced(t, 1, withTaskLanes)
		ctx, request := startRequest(pool.provider)
		_, _ = pool.Process(ctx, task{nap: time.Second, err: errors.New("bad \xff"), lane: tunny.Lane{Key: "acme\xff", Priority: 2}})
		assert.Equal(t, []string{
			"tunny.wait 0s-0s job.outcome=failed,lane.key=acme\uFFFD,lane.priority=2,pool.name=p Unset",
			"tunny.run 0s-1s error.type=*errors.errorString,job.outcome=failed,lane.key=acme\uFFFD,lane.priority=2,pool.name=p Error bad \uFFFD",
		}, pool.describe(request))
	})
}

func TestEveryEntryPointAddsSpansUnderItsCaller(t *testing.T) {
	job := task{nap: time.Second}
	for name, call := range map[string]func(context.Context, *taskPool){
		"Process":   func(ctx context.Context, p *taskPool) { _, _ = p.Process(ctx, job) },
		"Submit":    func(ctx context.Context, p *taskPool) { _, _ = p.Submit(ctx, job) },
		"TrySubmit": func(ctx context.Context, p *taskPool) { _, _ = p.TrySubmit(ctx, job) },
		"Go":        func(ctx context.Context, p *taskPool) { _ = p.Go(ctx, job) },
		"Map":       func(ctx context.Context, p *taskPool) { _, _ = p.Map(ctx, []task{job}) },
		"Group": func(ctx context.Context, p *taskPool) {
			group := p.Group(ctx)
			_ = errors.Join(group.Go(job), group.Wait())
		},
		"Stream": func(ctx context.Context, p *taskPool) { streamFailures(ctx, p, []task{job}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := newTraced(t, 1)
				ctx, request := startRequest(pool.provider)
				call(ctx, pool.taskPool)
				request.End() // before a queued job has ended
				pool.Close()
				assert.Equal(t, []string{
					"tunny.wait 0s-0s job.outcome=succeeded,pool.name=p Unset",
					"tunny.run 0s-1s job.outcome=succeeded,pool.name=p Unset",
				}, pool.describe(request))
			})
		})
	}
}

func contextsWithNoRecordingSpan(provider trace.TracerProvider) map[string]context.Context {
	ended, span := startRequest(provider)
	span.End(trace.WithTimestamp(time.Now().Add(-time.Second)))
	unsampled, _ := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample())).Tracer("test").Start(context.Background(), "request")
	return map[string]context.Context{
		"no span": context.Background(), "ended": ended, "not sampled": unsampled,
		"remote": trace.ContextWithRemoteSpanContext(context.Background(), span.SpanContext()),
	}
}

func TestWithNoRecordingSpanAJobGetsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTraced(t, 1)
		for name, ctx := range contextsWithNoRecordingSpan(pool.provider) {
			pool.recorder.Reset()
			_, err := pool.Process(ctx, task{nap: 5 * time.Second})
			require.NoError(t, err)
			assert.Empty(t, pool.recorder.Started(), name)
		}
	})
}

func TestSpansGoToTheGlobalProviderByDefault(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	otel.SetTracerProvider(provider)
	_, meters := newProvider()
	pool := newPool(t, newMetrics(t, "p", meters), 1)
	ctx, request := startRequest(provider)
	_, err := pool.Process(ctx, task{})
	require.NoError(t, err)
	pool.Close()
	assert.Len(t, traced{recorder: recorder}.children(request), 2)
}

// sdklessProvider makes no spans and is not the noop type, like a global one that was never set.
type sdklessProvider struct{ noop.TracerProvider }

func (sdklessProvider) Tracer(string, ...trace.TracerOption) trace.Tracer {
	return struct{ noop.Tracer }{}
}

func TestAProviderThatMakesNoSpansLeavesTheParentAlone(t *testing.T) {
	for _, provider := range []trace.TracerProvider{noop.NewTracerProvider(), sdklessProvider{}} {
		_, meters := newProvider()
		pool := newPool(t, newMetrics(t, "p", meters, oteltunny.WithTracerProvider(provider)), 2)
		ctx, request := startRequest(sdktrace.NewTracerProvider())
		_, err := pool.Map(ctx, make([]task, 200))
		pool.Close()
		require.NoError(t, err)
		assert.Empty(t, request.Events())
	}
}

func TestEachOfSeveralLongBatchesMakesFewSpansAndSaysSo(t *testing.T) {
	pool := newTraced(t, 4)
	tasks := make([]task, 20_000)
	var batches sync.WaitGroup
	for _, batch := range []func(context.Context){
		func(ctx context.Context) { _, _ = pool.Map(ctx, tasks) },
		func(ctx context.Context) { streamFailures(ctx, pool.taskPool, tasks) },
	} {
		batches.Go(func() {
			ctx, request := startRequest(pool.provider)
			batch(ctx)
			assert.Len(t, pool.children(request), 2*64)
			if events := request.Events(); assert.Len(t, events, 1) {
				assert.Equal(t, "tunny.spans_omitted", events[0].Name)
			}
		})
	}
	batches.Wait()
}

func TestTheFirstFailuresLateInABatchStillGetSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTraced(t, 1)
		ctx, request := startRequest(pool.provider)
		tasks := append(make([]task, 500), slices.Repeat([]task{{nap: time.Second, err: errBad}}, 500)...)
		assert.Equal(t, 500, streamFailures(ctx, pool.taskPool, tasks))
		spans := strings.Join(pool.describe(request), "\n")
		assert.Equal(t, 64+16, strings.Count(spans, "tunny.run"))
		assert.Equal(t, 16, strings.Count(spans, "Error bad input"))
	})
}

// A childlessSampler records requests, and only counts the spans asked for under one of them.
type childlessSampler struct {
	sdktrace.Sampler
	watched  trace.SpanContext
	children int
}

func (s *childlessSampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	parent := trace.SpanContextFromContext(p.ParentContext)
	if !parent.IsValid() {
		return sdktrace.SamplingResult{Decision: sdktrace.RecordAndSample}
	}
	if parent.Equal(s.watched) {
		s.children++
	}
	return sdktrace.SamplingResult{Decision: sdktrace.Drop}
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAFloodOfParentsThatNeverEndTakesBoundedMemoryAndResetsNoBusyParent(t *testing.T) {
	sampler := &childlessSampler{Sampler: sdktrace.AlwaysSample()}
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler))
	_, meters := newProvider()
	pool := newPool(t, newMetrics(t, "p", meters, oteltunny.WithTracerProvider(provider)), 1, tunny.WithInline())
	defer pool.Close()
	busy, request := startRequest(provider)
	sampler.watched = request.SpanContext()

	before := liveHeap()
	for i := range 100_000 {
		ctx := busy
		if i%500 != 0 {
			ctx, _ = startRequest(provider)
		}
		_, _ = pool.Process(ctx, task{})
	}
	assert.Less(t, liveHeap()-before, int64(1500<<10))
	assert.Equal(t, 2*64, sampler.children)
}
