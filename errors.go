package tunny

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
)

// The pool returns these errors unwrapped, except inside a [JobError].
var (
	// ErrPoolNotRunning means that the pool was closed before it accepted the
	// job, or gave the job up: Shutdown ran out of time, or Close found size 0.
	ErrPoolNotRunning = errors.New("the pool is not running")

	// ErrJobNotFunc means that a [NewCallback] pool was given a payload that is
	// not a func().
	ErrJobNotFunc = errors.New("generic worker not given a func()")

	// ErrWorkerClosed means that the job ended with no result, by runtime.Goexit.
	ErrWorkerClosed = errors.New("worker was closed")

	// ErrJobTimedOut means that the timeout of [Pool.ProcessTimed] or of
	// [WithJobTimeout] passed.
	ErrJobTimedOut = errors.New("job request timed out")

	// ErrOverloaded means that the pool refused the job, which never started.
	ErrOverloaded = errors.New("the pool is overloaded")

	// ErrWorkerBroken is for a job to wrap in its error, to have its worker
	// closed and replaced.
	ErrWorkerBroken = errors.New("worker is broken")

	// ErrStalled is reported when a job runs on long after it was abandoned, or a
	// constructor or a worker's Ready or Close does not return. See [WithStallTimeout].
	ErrStalled = errors.New("worker has stalled")

	// ErrTooLarge means that the pool refused a job which alone costs more than
	// the total of [WithBudget].
	ErrTooLarge = errors.New("the job is too large")

	// ErrDeadlock fails a job's wait for its own pool when every worker of [NewOf] is in
	// such a wait. On any pool it is reported when such work has hung for a minute.
	ErrDeadlock = errors.New("every worker waits for work that needs a worker")
)

// PanicError is a panic recovered from a job, a constructor or a hook. A panic
// with a *PanicError passes that on, with its first stack.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack of the goroutine that panicked
}

// Error prints the value without the stack, so it is fit to show to a client.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

func newPanicError(value any) *PanicError {
	if inner, ok := value.(raisedPanic); ok { // keep that stack out of Value, which is printed
		return &PanicError{Value: inner.cause.Value, Stack: slices.Concat(inner.cause.Stack, []byte("\n"), debug.Stack())}
	}
	if passedOn, ok := value.(*PanicError); ok && passedOn != nil {
		return passedOn
	}
	return &PanicError{Value: value, Stack: debug.Stack()}
}

// isPanic reports whether guard made err from a panic.
func isPanic(err error) bool {
	_, ok := err.(*PanicError) //nolint:errorlint // one that is wrapped was only returned
	return ok
}

// JobError is the failure of one job among many, with the input that failed.
type JobError struct {
	Input any
	Err   error
}

// Error prints Err and never Input, which may be large or secret.
func (e *JobError) Error() string { return fmt.Sprintf("job failed: %v", e.Err) }

// Unwrap returns Err.
func (e *JobError) Unwrap() error { return e.Err }

// raisedPanic is a recovered panic raised again. It prints the first stack,
// since the runtime prints only the second.
type raisedPanic struct{ cause *PanicError }

func (r raisedPanic) Error() string { return fmt.Sprintf("%v\n\n%s", r.cause, r.cause.Stack) }

func (r raisedPanic) Unwrap() error { return r.cause }

// raise is for the classic calls that have no error to return.
func raise(err error) {
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		panic(raisedPanic{panicked})
	}
	panic(err)
}

// must panics, naming the argument, when a caller breaks a precondition.
func must(ok bool, complaint string) {
	if !ok {
		panic(errors.New("tunny: " + complaint))
	}
}

func mustHaveContext(ctx context.Context) { must(ctx != nil, "ctx is a nil context") }

// maxBuilt is far more workers than any real pool has, and few enough to fit in memory.
const maxBuilt = 1 << 20

// mustBeSize checks a size n, at which so many workers would be built at once.
func mustBeSize(n, built int) {
	must(n >= 0, "size n is negative")
	must(built <= maxBuilt, "size n would build more than 1048576 workers at once")
}
