package microbatch

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tunny/tunny"
)

// Errors is what a job returns, with its results, to fail items one by one. It
// has an entry for each item, which is nil if that item succeeded. Each caller
// gets its own entry, unchanged, with its own result.
//
// It may be wrapped, as by fmt.Errorf with one %w. Joined to another error it
// fails the whole batch, since that other error belongs to no one item.
type Errors []error

// Error counts the failures, and prints the first.
func (e Errors) Error() string {
	failures := e.Unwrap()
	if len(failures) == 0 {
		return fmt.Sprintf("none of %d items failed", len(e))
	}
	return fmt.Sprintf("%d of %d items failed, the first with: %v", len(failures), len(e), failures[0])
}

// Unwrap returns the entries that are not nil. So one that wraps
// [tunny.ErrWorkerBroken] has the worker replaced.
func (e Errors) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(e), func(err error) bool { return err == nil })
}

// itemErrors finds the Errors that err is or wraps. Unlike errors.As it stops at
// a join, or items would succeed beside a failed commit; and at an inner pool's
// panic, after which no result can be trusted.
func itemErrors(err error) (Errors, bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // this is the walk
		case Errors:
			return err, true
		case *tunny.PanicError:
			return nil, false
		}
	}
	return nil, false
}

// lengthError says that a job's answers cannot be matched to its items.
type lengthError struct {
	what       string
	got, items int
	cause      error // what the job returned; may be nil
}

func (e *lengthError) Error() string {
	text := fmt.Sprintf("microbatch: the job returned %d %s for %d items", e.got, e.what, e.items)
	if e.cause != nil {
		text += " (" + e.cause.Error() + ")"
	}
	return text
}

// Is shows the pool a broken worker. The rest of the cause stays hidden, or a
// caller would take another item's error for its own.
func (e *lengthError) Is(target error) bool {
	return target == tunny.ErrWorkerBroken && errors.Is(e.cause, target)
}
