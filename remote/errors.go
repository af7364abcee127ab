package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
)

// Error is an error that a job returned on another machine, as opposed to a
// failure to reach it. errors.Is finds in it those of tunny's errors, and the
// context's, that the original wrapped; other types do not cross the wire.
type Error struct {
	// Message is the original's text. Past 64 KiB it is cut, and says so.
	Message string
	wrapped []error
}

// Error returns Message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the errors known to both sides that the original wrapped.
func (e *Error) Unwrap() []error { return e.wrapped }

// On the wire, a worker's error is a status with an ErrorInfo of this domain. Its
// metadata has a key for each known error that is wrapped, and its reason is that
// key if the error is nothing more.
const (
	domain     = "tunny"
	reasonJob  = "JOB_ERROR"
	keyPanic   = "PANIC"
	maxMessage = 64 << 10 // a status travels in a header, and too large a one ends the connection
)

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
	{"CANCELED", context.Canceled, codes.Canceled},
	{"DEADLINE_EXCEEDED", context.DeadlineExceeded, codes.DeadlineExceeded},
}

// clip makes text fit for a status, which must be UTF-8 and not too long.
func clip(text string) string {
	if len(text) > maxMessage {
		text = fmt.Sprintf("%s… (%d more bytes)", text[:maxMessage], len(text)-maxMessage)
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

//nolint:errorlint // == tells a bare error from one that wraps it
func toStatus(err error) error {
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
		info.Metadata[keyPanic] = clip(fmt.Sprint(panicked.Value))
		if err == error(panicked) {
			code, info.Reason = codes.Internal, keyPanic
		}
	}
	st, err := status.New(code, clip(err.Error())).WithDetails(info)
	if err != nil {
		return err
	}
	return st.Err()
}

// fromStatus returns the worker's error that err carries, or nil if it has none.
func fromStatus(err error) error {
	st := status.Convert(err)
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == domain {
			return fromInfo(info, st.Message())
		}
	}
	if st.Code() == codes.DeadlineExceeded { // gRPC saw the deadline pass before ctx did
		return context.DeadlineExceeded
	}
	return nil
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
