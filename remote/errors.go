package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
)

// Error is an error that a job returned on another machine, as opposed to a
// failure to reach it. errors.Is finds in it those of tunny's errors, and the
// context's, that the original wrapped; other types do not cross the wire.
type Error struct {
	// Message is the original's text. Past 4 KiB it is cut, and says so.
	Message string
	wrapped []error
}

// Error returns Message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the errors known to both sides that the original wrapped.
func (e *Error) Unwrap() []error { return e.wrapped }

// On the wire, a worker's error is a status with an ErrorInfo of this domain. Its
// metadata has a key for each known error that is wrapped, and its reason is that
// key if the error is nothing more. A client ignores the keys that it does not know.
const (
	domain       = "tunny"
	reasonJob    = "JOB_ERROR"
	keyPanic     = "PANIC"       // holds the value
	keyText      = "TEXT"        // holds the text, if the status's message has only its start
	keyUnstarted = "NOT_STARTED" // the pool refused the job
)

// known is the errors that keep their identity across the wire.
var known = []struct {
	key  string
	err  error
	code codes.Code // for interceptors and proxies
}{
	{"POOL_NOT_RUNNING", tunny.ErrPoolNotRunning, codes.Unavailable},
	{"JOB_NOT_FUNC", tunny.ErrJobNotFunc, codes.InvalidArgument},
	{"WORKER_CLOSED", tunny.ErrWorkerClosed, codes.Internal},
	{"JOB_TIMED_OUT", tunny.ErrJobTimedOut, codes.DeadlineExceeded},
	{"OVERLOADED", tunny.ErrOverloaded, codes.ResourceExhausted},
	{"WORKER_BROKEN", tunny.ErrWorkerBroken, codes.Internal},
	{"STALLED", tunny.ErrStalled, codes.Internal},
	{"TOO_LARGE", tunny.ErrTooLarge, codes.InvalidArgument},
	{"DEADLOCK", tunny.ErrDeadlock, codes.Internal},
	{"CANCELED", context.Canceled, codes.Canceled},
	{"DEADLINE_EXCEEDED", context.DeadlineExceeded, codes.DeadlineExceeded},
}

func toStatus(err error) error {
	code, info := describe(err)
	return newStatus(code, err.Error(), info)
}

func toUnstartedStatus(err error) error {
	_, info := describe(err)
	info.Metadata[keyUnstarted] = ""
	return newStatus(codes.Aborted, err.Error(), info) // the code that older clients retry
}

//nolint:errorlint // == tells a bare error from one that wraps it
func describe(err error) (codes.Code, *errdetails.ErrorInfo) {
	code, info := codes.Unknown, &errdetails.ErrorInfo{Domain: domain, Reason: reasonJob, Metadata: map[string]string{}}
	for _, k := range known {
		if errors.Is(err, k.err) {
			info.Metadata[k.key] = ""
		}
		if err == k.err {
			code, info.Reason = k.code, k.key
		}
	}
	if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
		limit := maxWrappedPanic
		if err == error(panicked) {
			code, info.Reason, limit = codes.Internal, keyPanic, maxText
		}
		info.Metadata[keyPanic] = clip(fmt.Sprint(panicked.Value), limit)
	}
	return code, info
}

// infoOf returns nil, whose getters work, unless err carries a worker's error.
func infoOf(err error) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == domain {
			return info
		}
	}
	return nil
}

func isUnstarted(err error) bool {
	_, ok := infoOf(err).GetMetadata()[keyUnstarted]
	return ok
}

// fromStatus returns the worker's error that err carries, or nil if it has none.
func fromStatus(err error) error {
	info := infoOf(err)
	if info == nil {
		return nil
	}
	return fromInfo(info, cmp.Or(info.GetMetadata()[keyText], status.Convert(err).Message()))
}

func fromInfo(info *errdetails.ErrorInfo, message string) error {
	e := &Error{Message: message}
	for _, k := range known {
		if info.GetReason() == k.key {
			return k.err
		}
		if _, ok := info.GetMetadata()[k.key]; ok {
			e.wrapped = append(e.wrapped, k.err)
		}
	}
	if value, ok := info.GetMetadata()[keyPanic]; ok {
		panicked := &tunny.PanicError{Value: value}
		if len(e.wrapped) > 0 {
			panicked.Value = &Error{value, e.wrapped}
		}
		if info.GetReason() == keyPanic {
			return panicked
		}
		e.wrapped = append(e.wrapped, panicked)
	}
	return e
}
