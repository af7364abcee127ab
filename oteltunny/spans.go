package oteltunny

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/tunny/tunny"
)

// observerDelay allows for the time from a job's end to its observer's call, by which
// the times that we work out are late.
const observerDelay = 100 * time.Millisecond

// jobSpans makes a job's spans once it has ended, dating them back by its times.
type jobSpans struct {
	tracer trace.Tracer
	pool   attribute.KeyValue
	budget spanBudget
}

func (s *jobSpans) record(ctx context.Context, job tunny.JobInfo) {
	_, off := s.tracer.(noop.Tracer)
	parent := trace.SpanFromContext(ctx)
	if off || !wasRecordingAtArrival(parent, job) {
		return
	}
	granted, firstRefusal := s.budget.take(parent.SpanContext(), job.Outcome == tunny.Failed || job.Outcome == tunny.Panicked)
	if firstRefusal {
		parent.AddEvent("tunny.spans_omitted", trace.WithAttributes(s.pool))
	}
	if !granted {
		return
	}

	ended := time.Now()
	began := ended.Add(-job.Run)
	arrived := began.Add(-job.Wait)
	attributes := trace.WithAttributes(s.attributesOf(job)...)
	name, from := "tunny.wait", arrived
	if started(job) {
		_, wait := s.tracer.Start(ctx, name, trace.WithTimestamp(arrived), attributes)
		wait.End(trace.WithTimestamp(began))
		name, from = "tunny.run", began
	}
	_, last := s.tracer.Start(ctx, name, trace.WithTimestamp(from), attributes)
	if isError(job) {
		last.SetStatus(codes.Error, exportable(job.Err.Error()))
		last.SetAttributes(errorType(job))
	}
	last.End(trace.WithTimestamp(ended))
	// With no SDK behind it, as the global one may be, a tracer hands back the parent's IDs.
	if last.SpanContext().Equal(parent.SpanContext()) {
		s.budget.exhaust(parent.SpanContext())
	}
}

// wasRecordingAtArrival looks back, because a queued job often outlives the request
// that queued it. The SDK's spans tell when they ended.
func wasRecordingAtArrival(parent trace.Span, job tunny.JobInfo) bool {
	if parent.IsRecording() {
		return true
	}
	recorded, ok := parent.(interface{ EndTime() time.Time })
	return ok && time.Since(recorded.EndTime()) <= job.Wait+job.Run+observerDelay
}

func (s *jobSpans) attributesOf(job tunny.JobInfo) []attribute.KeyValue {
	attributes := []attribute.KeyValue{s.pool, outcomeKey.String(job.Outcome.String())}
	if job.Lane != (tunny.Lane{}) {
		attributes = append(attributes, laneKey.String(exportable(job.Lane.Key)), priorityKey.Int(job.Lane.Priority))
	}
	return attributes
}

// exportable mends bad UTF-8, which protobuf refuses along with the span's whole batch.
func exportable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
