// Package tunny is a worker pool. Many goroutines hand it jobs, a limited number
// of workers run them, and each caller gets its own result.
//
// [NewFuncOf] makes a pool from a function, and [NewOf] from workers with state
// that is costly to build. [NewTasks] makes one whose jobs are functions. [New],
// [NewFunc] and [NewCallback] make the classic, untyped [Pool], which has the API
// of github.com/Jeffail/tunny.
//
// # Terms
//
// A job is one input, to be run by one worker. The size is the limit on workers,
// and so on jobs running at once, of all kinds together.
//
// A blocking call, such as [PoolOf.Process], waits in line for a worker and then
// for the result. A queued job, from [PoolOf.Submit], [PoolOf.Go], a [Group] or
// [PoolOf.Stream], waits in a bounded queue while its caller goes on.
// [PoolOf.Map] runs a whole slice. The three share the workers by time. A batch is
// the jobs of one Group, Map or Stream.
//
// A lane is the jobs of one key at one priority; see [WithLanes]. By default there
// is one. Under overload, a call that has waited too long to finish is passed over
// for a later one in its lane; see [WithStrictOrder]. [WithBudget] limits the total
// cost of the running jobs.
//
// A job is accepted or refused in one step. An accepted job runs at most once,
// and is settled exactly once: its result or its error is delivered, and counted
// in [Stats]. [PoolOf.Close] finishes every accepted job.
//
// A job is abandoned when it is settled while still running, because its context
// ended or it timed out. Go cannot stop a goroutine, so the job keeps its worker
// until it returns; it is told through its context, or by [Worker.Interrupt].
// It is cut short if it then returns an error, and has stalled if it runs on for
// a minute; see [WithStallTimeout].
//
// A hook is your code that the pool calls around jobs: a worker's constructor and
// other methods, an observer, the error handler or the function of [WithDiscard].
//
// A worker is replaced when its job panics, wraps [ErrWorkerBroken] or is cut
// short, when its Ready fails, and by [Retire] and [PoolOf.Renew]. Failures that no
// caller will see go to the error handler, which logs them unless
// [WithErrorHandler] says otherwise.
//
// # Nested calls
//
// Work that is offered with a running job's context is that job's child. On a pool
// of functions, a job lends its place to the children that it waits for, so
// recursion finishes at any size. A worker of [NewOf] cannot be lent, and the wait
// that would deadlock such a pool fails with [ErrDeadlock]. A job that calls its
// pool with some other context can still hang it.
//
// A job or hook may also queue jobs on its own pool, resize it, renew it and close
// it; none of those waits for the job. But one that runs under [WithInline] can wait
// for itself in a shrink, Renew or Close.
//
// A pool that is used in a testing/synctest bubble must be made in it, and so must
// the contexts that it is given.
package tunny
