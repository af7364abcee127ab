package oteltunny

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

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
	parent := trace.SpanFromContext(ctx)
	if !wasRecordingAtArrival(parent, job) {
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
	add := func(name string, from, to time.Time, err error) {
		_, span := s.tracer.Start(ctx, name, trace.WithTimestamp(from), attributes)
		defer span.End(trace.WithTimestamp(to))
		if err != nil {
			span.SetStatus(codes.Error, exportable(err.Error()))
		}
	}
	if started(job) {
		add("tunny.wait", arrived, began, nil)
		add("tunny.run", began, ended, job.Err)
	} else {
		add("tunny.wait", arrived, ended, job.Err)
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
