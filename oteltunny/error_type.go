package oteltunny

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/tunny/tunny"
)

// namedErrors are those whose Go type does not tell them apart.
var namedErrors = []struct {
	err  error
	name string
}{
	{tunny.ErrPoolNotRunning, "tunny.ErrPoolNotRunning"},
	{tunny.ErrJobNotFunc, "tunny.ErrJobNotFunc"},
	{tunny.ErrWorkerClosed, "tunny.ErrWorkerClosed"},
	{tunny.ErrJobTimedOut, "tunny.ErrJobTimedOut"},
	{tunny.ErrOverloaded, "tunny.ErrOverloaded"},
	{tunny.ErrWorkerBroken, "tunny.ErrWorkerBroken"},
	{tunny.ErrStalled, "tunny.ErrStalled"},
	{tunny.ErrTooLarge, "tunny.ErrTooLarge"},
	{tunny.ErrDeadlock, "tunny.ErrDeadlock"},
	{context.DeadlineExceeded, "context.DeadlineExceeded"},
	{context.Canceled, "context.Canceled"},
}

// isError is false for a job that its caller cancelled, which is no fault. A timeout is one.
func isError(job tunny.JobInfo) bool {
	withdrawn := job.Outcome == tunny.Cancelled && errors.Is(job.Err, context.Canceled)
	return job.Err != nil && !withdrawn
}

func errorType(job tunny.JobInfo) attribute.KeyValue {
	if job.Outcome == tunny.Panicked { // whatever its value wraps
		return semconv.ErrorTypeKey.String("*tunny.PanicError")
	}
	for _, named := range namedErrors {
		if errors.Is(job.Err, named.err) {
			return semconv.ErrorTypeKey.String(named.name)
		}
	}
	return semconv.ErrorType(job.Err)
}
