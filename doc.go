// Package tunny is a worker pool. Many goroutines hand it jobs, a limited number
// of workers run them, and each caller gets its own result.
//
// [NewFuncOf] makes a pool from a function, and [NewOf] from workers with state
// that is costly to build. [New], [NewFunc] and [NewCallback] make the classic,
// untyped [Pool], which has the API of github.com/Jeffail/tunny.
//
// # Terms
//
// A job is one input, to be run by one worker. The size is the limit on workers,
// and so on jobs running at once, of all kinds together.
//
// A blocking call, such as [PoolOf.Process], waits in line for a worker and then
// for the result. A queued job, from [PoolOf.Submit], [PoolOf.Go], a [Group] or
// [PoolOf.Stream], waits in a bounded queue while its caller goes on.
// [PoolOf.Map] runs a whole slice. The line, the queue and Map take turns.
//
// A job is accepted or refused in one step. An accepted job runs at most once,
// and is settled exactly once: its result or its error is delivered, and counted
// in [Stats]. [PoolOf.Close] finishes every accepted job.
//
// A job is abandoned when it is settled while still running, because its context
// ended or it timed out. Go cannot stop a goroutine, so the job keeps its worker
// until it returns; it is told through its context, or by [Worker.Interrupt].
//
// A hook is your code that the pool calls around jobs: a worker's other methods,
// an observer or the error handler.
//
// A worker is replaced when its job panics or wraps [ErrWorkerBroken], or its
// Ready fails. Failures that no caller will see go to the error handler, which
// logs them unless [WithErrorHandler] says otherwise.
//
// # Jobs that use their own pool
//
// A job that waits for its own pool holds one worker while it waits for another,
// and if every worker does so, none is left. From inside a job, use
// [PoolOf.TrySubmit], a context with a deadline, or a second pool.
package tunny
