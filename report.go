package tunny

import (
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// guard runs user code, and calls failed if it returns an error, panics or
// calls runtime.Goexit. After a Goexit only deferred calls run, so whatever
// must follow guard is deferred.
func guard(run func() error, failed func(error)) {
	err := ErrWorkerClosed
	defer func() {
		if value := recover(); value != nil {
			err = newPanicError(value)
		}
		if err != nil {
			failed(err)
		}
	}()
	err = run()
}

// hookGrace is how long a caller is kept waiting for an Interrupt or an error
// handler: long enough that a quick one is done when the call returns.
const hookGrace = 3 * time.Millisecond

// startAndWaitUpTo runs f on a new goroutine, and waits for it unless it takes
// longer than grace. The channel is closed when f ends.
func startAndWaitUpTo(grace time.Duration, f func()) <-chan struct{} {
	started, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		close(started)
		f()
	}()
	<-started // time spent waiting for a CPU is not f's
	closedWithin(done, grace)
	return done
}

func closedWithin(c <-chan struct{}, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-c:
		return true
	case <-timer.C:
		return false
	}
}

// report is a call of the error handler, or nil.
type report <-chan struct{}

func (r report) wait() {
	if r != nil {
		<-r
	}
}

// startReport gives err to the error handler. That has a goroutine to itself, so
// a result need not wait for it, and it cannot take down one that the pool needs.
func (c *config) startReport(err error) report {
	return startAndWaitUpTo(hookGrace, func() {
		guard(func() error {
			c.errorHandler(err)
			return nil
		}, func(crash error) { logError(fmt.Errorf("error handler, given %w: %w", err, crash)) })
	})
}

// reportFrom reports an error from the named hook, and waits for the handler.
func (c *config) reportFrom(hook string, err error) {
	c.startReport(fmt.Errorf("%s: %w", hook, err)).wait()
}

func logError(err error) {
	attrs := []any{"error", err}
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		attrs = append(attrs, "stack", string(panicked.Stack))
	}
	slog.Error("tunny: failure in a worker pool", attrs...)
}
