package subprocess

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

// sentinels are the errors that both processes know, and so can send by index.
type sentinels []error

var builtinSentinels = sentinels{
	context.Canceled, context.DeadlineExceeded,
	tunny.ErrDeadlock, tunny.ErrJobNotFunc, tunny.ErrJobTimedOut, tunny.ErrOverloaded, tunny.ErrPoolNotRunning,
	tunny.ErrStalled, tunny.ErrTooLarge, tunny.ErrWorkerBroken, tunny.ErrWorkerClosed,
}

// A failure is an error on its way from the child.
type failure struct {
	Text  string
	Wraps []int // indexes of sentinels
	Panic *panicked
	Items []*failure // nil unless the error is or wraps a microbatch.Errors

	Bare bool // the error is its Panic, or else Wraps[0], and nothing more
}

type panicked struct {
	Value string
	Stack []byte
}

var failureCodec = mustCross[*failure]("failure")

//nolint:errorlint // == tells a bare error from one that wraps it
func (s sentinels) describe(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	for i, sentinel := range s {
		if reflect.ValueOf(sentinel).Comparable() && err == sentinel {
			return &failure{Wraps: []int{i}, Bare: true}
		}
		if errors.Is(err, sentinel) {
			f.Wraps = append(f.Wraps, i)
		}
	}
	p, ok := errors.AsType[*tunny.PanicError](err)
	if ok {
		f.Panic = &panicked{fmt.Sprint(p.Value), p.Stack}
		f.Bare = err == error(p)
	}
	f.Items = s.describeItems(err)
	return f
}

// describeItems looks where a Batcher does: not inside a join, or a panic.
func (s sentinels) describeItems(err error) []*failure {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // this is the walk
		case microbatch.Errors:
			items := make([]*failure, len(err))
			for i, item := range err {
				items[i] = s.describe(item)
			}
			return items
		case *tunny.PanicError:
			return nil
		}
	}
	return nil
}

func (s sentinels) rebuild(f *failure) error {
	if f == nil {
		return nil
	}
	whole := s.rebuildWhole(f)
	if f.Items == nil {
		return whole
	}
	items := make(microbatch.Errors, len(f.Items))
	for i, item := range f.Items {
		items[i] = s.rebuild(item)
	}
	return &batchError{whole, items}
}

func (s sentinels) rebuildWhole(f *failure) error {
	var wraps []error
	for _, i := range f.Wraps {
		if i < 0 || i >= len(s) {
			return fmt.Errorf("subprocess: WithErrors differs between parent and child, whose error was: %s", f.Text)
		}
		wraps = append(wraps, s[i])
	}
	if f.Panic != nil {
		wraps = []error{f.Panic.rebuild(wraps)}
	}
	if f.Bare && len(wraps) == 1 {
		return wraps[0]
	}
	return &childError{f.Text, wraps}
}

func (p *panicked) rebuild(wraps []error) *tunny.PanicError {
	if len(wraps) == 0 {
		return &tunny.PanicError{Value: p.Value, Stack: p.Stack}
	}
	return &tunny.PanicError{Value: &childError{p.Value, wraps}, Stack: p.Stack}
}

// A childError stands for an error whose type stayed in the child.
type childError struct {
	text  string
	wraps []error
}

func (e *childError) Error() string { return e.text }

func (e *childError) Unwrap() []error { return e.wraps }

// A batchError wraps its items alone, since a Batcher takes a join for a failure of them all.
type batchError struct {
	whole error
	items microbatch.Errors
}

func (e *batchError) Error() string { return e.whole.Error() }

func (e *batchError) Is(target error) bool { return errors.Is(e.whole, target) }

func (e *batchError) Unwrap() error { return e.items }
