package tunny

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/goroutine"
)

const (
	// hookGrace is how long a caller is kept waiting for an Interrupt or an error
	// handler: long enough that a quick one is done when the call returns.
	hookGrace = 3 * time.Millisecond

	// maxReports is how many calls of a slow error handler may pile up before
	// whatever is failing has to wait for it.
	maxReports = 1024
)

// hooks runs user code around jobs, and keeps track of the goroutines that do.
// Its lock comes after the pool's.
type hooks struct {
	handler  func(error)
	insiders goroutine.Set // those that the pool may be waiting for
	builders goroutine.Set // those in a constructor or a first Ready

	insiderBlocked atomic.Bool // the last producer to be looked at was one

	mu       sync.Mutex
	chores   int // goroutines that Close waits for, besides the workers
	reports  int // of those, the error handler's
	room     sync.Cond
	whenIdle []chan struct{}
}

func (h *hooks) init(handler func(error)) { h.handler, h.room.L = handler, &h.mu }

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

// run calls the named hook, and reports it if it crashes.
func (h *hooks) run(name string, hook func()) {
	guard(func() error {
		hook()
		return nil
	}, func(err error) { h.reportFrom(name, err) })
}

func (h *hooks) reportFrom(hook string, err error) { h.report(fmt.Errorf("%s: %w", hook, err)) }

// report gives err to the error handler, and waits for that only briefly. It has
// a goroutine to itself, so it cannot hold up or take down one that the pool needs.
func (h *hooks) report(err error) {
	h.count(1, 1)
	startAndWaitUpTo(hookGrace, func() {
		defer h.count(-1, -1)
		h.insiders.Run(func() {
			guard(func() error {
				h.handler(err)
				return nil
			}, func(crash error) { logError(fmt.Errorf("error handler, given %w: %w", err, crash)) })
		})
	})
}

// awaitRoom keeps reports from piling up without end.
func (h *hooks) awaitRoom() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.reports > maxReports {
		h.room.Wait()
	}
}

// spawn runs a chore on a goroutine that Close waits for.
func (h *hooks) spawn(chore func()) {
	h.count(1, 0)
	go func() {
		defer h.count(-1, 0)
		h.insiders.Run(chore)
	}()
}

func (h *hooks) count(chores, reports int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.chores, h.reports = h.chores+chores, h.reports+reports
	if reports < 0 && h.reports == maxReports {
		h.room.Broadcast()
	}
	if h.chores == 0 {
		for _, c := range h.whenIdle {
			close(c)
		}
		h.whenIdle = nil
	}
}

// closeWhenIdle closes c as soon as no chore or report is under way.
func (h *hooks) closeWhenIdle(c chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.chores == 0 {
		close(c)
	} else {
		h.whenIdle = append(h.whenIdle, c)
	}
}

// startAndWaitUpTo runs f on a new goroutine, and waits for it unless it takes
// longer than grace.
func startAndWaitUpTo(grace time.Duration, f func()) {
	started, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		close(started)
		f()
	}()
	<-started // time spent waiting for a CPU is not f's
	closedWithin(done, grace)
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

func logError(err error) {
	attrs := []any{"error", err}
	if panicked, ok := errors.AsType[*PanicError](err); ok {
		attrs = append(attrs, "stack", string(panicked.Stack))
	}
	slog.Error("tunny: failure in a worker pool", attrs...)
}
