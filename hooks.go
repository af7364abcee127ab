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

	// maxReports is how many calls of a slow error handler may be under way at once.
	maxReports = 1024
)

// hooks runs user code around jobs, and keeps track of the goroutines that do.
// Its lock comes after the engine's.
type hooks struct {
	handler        func(error)
	poolGoroutines goroutine.Set // those that the pool may be waiting for
	builders       goroutine.Set // those in a constructor or a first Ready

	// full is nil unless maxReports are under way, and is closed when there are fewer.
	full atomic.Pointer[chan struct{}]

	mu         sync.Mutex
	background int     // goroutines that Close waits for, besides the workers
	reports    int     // of those, the error handler's
	lostJobs   []error // reports that wait for one of those to end
	whenIdle   []chan struct{}
}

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
	if h.beginReport(nil) {
		startAndWaitUpTo(hookGrace, func() { h.handle(err) })
	} else {
		logError(err)
	}
}

// reportLostJob is report for the failure of a Go job, which the handler may want to retry.
// It waits its turn if need be. Go keeps such reports from piling up.
func (h *hooks) reportLostJob(err error) {
	if h.beginReport(err) {
		startAndWaitUpTo(hookGrace, func() { h.handle(err) })
	}
}

// reportLater is report for a caller that holds the engine's lock.
func (h *hooks) reportLater(err error) { h.spawn(func() { h.report(err) }) }

// beginReport reports whether another may start. If not, it keeps lostJob, unless that is nil.
func (h *hooks) beginReport(lostJob error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.reports == maxReports {
		if lostJob != nil {
			h.lostJobs = append(h.lostJobs, lostJob)
		}
		return false
	}
	h.background++
	h.reports++
	if h.reports == maxReports {
		h.full.Store(new(make(chan struct{})))
	}
	return true
}

func (h *hooks) handle(err error) {
	defer h.endReport()
	h.poolGoroutines.Run(func() {
		guard(func() error {
			h.handler(err)
			return nil
		}, func(crash error) { logError(fmt.Errorf("error handler, given %w: %w", err, crash)) })
	})
}

func (h *hooks) endReport() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.lostJobs) > 0 {
		go h.handle(h.lostJobs[0])
		h.lostJobs[0], h.lostJobs = nil, h.lostJobs[1:]
		return
	}
	if h.reports == maxReports {
		close(*h.full.Swap(nil))
		h.lostJobs = nil
	}
	h.reports--
	h.endBackgroundLocked()
}

// spawn runs f on a goroutine that Close waits for.
func (h *hooks) spawn(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.background++
	go func() {
		defer h.endBackground()
		f()
	}()
}

func (h *hooks) endBackground() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.endBackgroundLocked()
}

func (h *hooks) endBackgroundLocked() {
	h.background--
	if h.background > 0 {
		return
	}
	for _, c := range h.whenIdle {
		close(c)
	}
	h.whenIdle = nil
}

// closeWhenIdle closes c as soon as nothing is under way in the background.
func (h *hooks) closeWhenIdle(c chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.background == 0 {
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
