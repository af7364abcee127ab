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
	strictOrder  bool
	inline       bool
	jobTimeout   time.Duration
	idleTimeout  time.Duration
	keep         int
	maxJobs      int
	maxAge       time.Duration
	errorHandler func(error)
	observers    []func(context.Context, JobInfo)

	stallTimeout     time.Duration
	reuseAfterCancel bool
	readAhead        int
	budget           int64 // 0 without WithBudget

	laneOf, costOf, discardTo any // functions of the pool's own types; see typedOptions
}

func newConfig(opts []Option) *config {
	c := &config{queueSize: defaultQueueSize, maxWaiting: unlimited, errorHandler: logError}
	for _, opt := range opts {
		must(opt != nil, "opts holds a nil Option")
		opt(c)
	}
	must(!c.shedding || !c.strictOrder, "WithStrictOrder passes over no call, so WithShedding would have none to refuse")
	return c
}

// WithQueueSize lets n jobs from Submit, TrySubmit, Go, Group and Stream wait
// for a worker. With 0, a job is accepted only when a worker is free to take it.
// The default is 1024. Memory is spent only on jobs that do wait. The pool's own
// jobs and hooks, and work offered with a running job's context, never block on the
// queue, and so may take it past n.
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

// WithShedding refuses a blocking call with [ErrOverloaded] when an overloaded pool
// finds it too near its deadline, so that its caller can try elsewhere. By default
// such a call waits on, in case a worker comes free. Queued jobs and Maps are never
// shed. See [WithStrictOrder].
func WithShedding() Option {
	return func(c *config) { c.shedding = true }
}

// WithStrictOrder serves the calls of a lane in order of arrival, even under
// overload. By default, once jobs are seen to start so late that their callers
// leave mid-run, a call that has waited too long to finish is passed over for a
// later one. So is a Submit, and a Map, Group or Stream that has not begun. A pool
// given both this and [WithShedding] panics.
func WithStrictOrder() Option {
	return func(c *config) { c.strictOrder = true }
}

// WithJobTimeout fails any job that has run for d with [ErrJobTimedOut], and
// ends its context or interrupts it. Time spent waiting does not count. The job
// keeps its worker until it returns. [Pool.Process] is exempt.
//
// The job's context ends with context.DeadlineExceeded, and the cause
// ErrJobTimedOut. Its caller gets only the second. The context also ends when
// the job returns.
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

// WithMaxJobs replaces a worker once it has run n jobs, or up to a quarter fewer,
// at random, so that workers do not all go at once.
func WithMaxJobs(n int) Option {
	must(n > 0, "WithMaxJobs: n is not positive")
	return func(c *config) { c.maxJobs = n }
}

// WithMaxAge replaces a worker d after it was built, or when the job it is then
// running ends. It is shortened at random, as [WithMaxJobs] is.
func WithMaxAge(d time.Duration) Option {
	must(d > 0, "WithMaxAge: d is not positive")
	return func(c *config) { c.maxAge = d }
}

// WithStallTimeout writes off a worker that has stalled for d: in a job that was
// abandoned, in its constructor, in Ready or in its Close. Its context ends, a fresh
// worker takes its place, and [PoolOf.Close] does not wait for it. It is closed if it
// ever returns. At most size workers are written off at a time.
//
// The stall is reported as [ErrStalled]; that of a first constructor fails [NewOf]. By
// default a stall is reported after a minute, and the worker keeps its place.
func WithStallTimeout(d time.Duration) Option {
	must(d > 0, "WithStallTimeout: d is not positive")
	return func(c *config) { c.stallTimeout = d }
}

// WithReuseAfterCancel keeps a worker of [NewOf] whose job was cut short: it
// returned an error after its context had ended. By default that worker is
// replaced, since a reply may still be on its way to it, for the next job to read.
func WithReuseAfterCancel() Option {
	return func(c *config) { c.reuseAfterCancel = true }
}

// WithReadAhead lets a Stream hold at most n inputs and results at once, the one
// that its consumer has included. See [PoolOf.Stream] for the default.
func WithReadAhead(n int) Option {
	must(n > 0, "WithReadAhead: n is not positive")
	return func(c *config) { c.readAhead = n }
}

// WithErrorHandler sends handler every panic, and each failure that no caller
// will see: an error from a hook or a later constructor, a stall, and a failed or
// dropped Go job. The default logs them with slog.Error, a panic with its stack.
//
// Calls may overlap, and Close waits for them. No caller or worker waits more than 3 ms
// for one, so handler may use the pool. While 1,024 are under way, [PoolOf.Go] from outside
// the pool blocks, the failures of Go jobs wait their turn, and others go to slog.Error.
func WithErrorHandler(handler func(error)) Option {
	must(handler != nil, "WithErrorHandler: handler is a nil function")
	return func(c *config) { c.errorHandler = handler }
}

// WithObserver calls observer once for each call or job, refused ones included,
// before its result is delivered. The context has the caller's values. The
// option may be given more than once, and the observers run in that order.
//
// Calls may overlap, and most hold a worker, so observer should be quick and
// must not wait for the pool's results.
func WithObserver(observer func(context.Context, JobInfo)) Option {
	must(observer != nil, "WithObserver: observer is a nil function")
	return func(c *config) { c.observers = append(c.observers, observer) }
}
