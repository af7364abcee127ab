package tunny

import (
	"context"
	"time"
)

const (
	defaultQueueSize = 1024
	unlimited        = -1
)

// Option configures a pool, classic or typed. An option given a senseless value
// panics. One that is not given costs nothing.
type Option func(*config)

type config struct {
	queueSize    int
	maxWaiting   int
	shedding     bool
	inline       bool
	jobTimeout   time.Duration
	idleTimeout  time.Duration
	keep         int
	maxJobs      int
	maxAge       time.Duration
	errorHandler func(error)
	observers    []func(context.Context, JobInfo)
}

func (c *config) apply(opts []Option) {
	*c = config{queueSize: defaultQueueSize, maxWaiting: unlimited, errorHandler: logError}
	for _, opt := range opts {
		must(opt != nil, "opts holds a nil Option")
		opt(c)
	}
}

func (c *config) observed() bool { return len(c.observers) > 0 }

// WithQueueSize lets n jobs from Submit, TrySubmit, Go, Group and Stream wait
// for a worker. With 0, a job is accepted only when a worker is free to take it.
// The default is 1024. Memory is spent only on jobs that do wait.
func WithQueueSize(n int) Option {
	must(n >= 0, "WithQueueSize: n is negative")
	return func(c *config) { c.queueSize = n }
}

// WithMaxWaiting refuses a blocking call with [ErrOverloaded] when no worker is
// idle and size + n blocking calls are already running or waiting. By default
// any number may wait. [Pool.Process] is never refused.
func WithMaxWaiting(n int) Option {
	must(n >= 0, "WithMaxWaiting: n is negative")
	return func(c *config) { c.maxWaiting = n }
}

// WithShedding keeps an overloaded pool answering in time. The pool learns how
// long jobs take, and when a waiting call's turn comes too close to its
// deadline, refuses it with [ErrOverloaded] in favour of a call with more time.
// Calls without a deadline, and queued jobs, are never shed.
func WithShedding() Option {
	return func(c *config) { c.shedding = true }
}

// WithJobTimeout fails any job that has run for d with [ErrJobTimedOut], and
// ends its context or interrupts it. Time spent waiting does not count. The job
// keeps its worker until it returns. [Pool.Process] is exempt.
//
// The job's context ends with context.DeadlineExceeded, and the cause
// ErrJobTimedOut. Its caller gets only the second.
func WithJobTimeout(d time.Duration) Option {
	must(d > 0, "WithJobTimeout: d is not positive")
	return func(c *config) { c.jobTimeout = d }
}

// WithInline runs the job of a blocking call on the caller's goroutine, which
// saves two goroutine switches. In return, the call cannot end before its job
// does, the job does not run on a thread that the constructor locked, and
// runtime.Goexit in the job ends the caller. Of the constructors, only [New]
// panics on this option.
func WithInline() Option {
	return func(c *config) { c.inline = true }
}

// WithIdleTimeout starts only keep workers, and builds the others when there is
// work for them. Every d, it retires as many as went unneeded throughout that
// time, down to keep. The pool's size stays the limit, also on keep.
func WithIdleTimeout(d time.Duration, keep int) Option {
	must(d > 0, "WithIdleTimeout: d is not positive")
	must(keep >= 0, "WithIdleTimeout: keep is negative")
	return func(c *config) { c.idleTimeout, c.keep = d, keep }
}

// WithMaxJobs replaces a worker once it has run n jobs. Workers that start
// together go up to half that early the first time, so as not to go together.
func WithMaxJobs(n int) Option {
	must(n > 0, "WithMaxJobs: n is not positive")
	return func(c *config) { c.maxJobs = n }
}

// WithMaxAge replaces a worker d after it was built, or when the job it is then
// running ends. It is staggered as [WithMaxJobs] is.
func WithMaxAge(d time.Duration) Option {
	must(d > 0, "WithMaxAge: d is not positive")
	return func(c *config) { c.maxAge = d }
}

// WithErrorHandler sends handler every panic, and each failure that no caller
// will see: an error from a hook or a later constructor, and a failed or dropped
// Go job. The default logs them with slog.Error, a panic with its stack.
//
// Calls may overlap. Each holds up the worker concerned, and Close, so handler
// must not wait for the pool.
func WithErrorHandler(handler func(error)) Option {
	must(handler != nil, "WithErrorHandler: handler is a nil function")
	return func(c *config) { c.errorHandler = handler }
}

// WithObserver calls observer once for each call or job, refused ones included,
// before its result is delivered. The context has the caller's values. The
// option may be given more than once, and the observers run in that order.
//
// Calls may overlap, and most hold a worker, so observer should be quick and
// must not wait for the pool.
func WithObserver(observer func(context.Context, JobInfo)) Option {
	must(observer != nil, "WithObserver: observer is a nil function")
	return func(c *config) { c.observers = append(c.observers, observer) }
}
