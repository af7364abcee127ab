package tunny

import (
	"errors"
	"fmt"
	"log/slog"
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

// report gives err to the error handler and waits for it. The handler has a
// goroutine to itself, so that it cannot take down one that the pool needs.
func (c *config) report(err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		guard(func() error {
			c.errorHandler(err)
			return nil
		}, func(crash error) {
			logError(err)
			logError(fmt.Errorf("error handler: %w", crash))
		})
	}()
	<-done
}

// reportFrom reports an error from the named hook.
func (c *config) reportFrom(hook string, err error) {
	c.report(fmt.Errorf("%s: %w", hook, err))
}

func logError(err error) {
	attrs := []any{"error", err}
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		attrs = append(attrs, "stack", string(panicked.Stack))
	}
	slog.Error("tunny: failure in a worker pool", attrs...)
}
