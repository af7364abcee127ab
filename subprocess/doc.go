// Package subprocess runs each worker of a pool in a child process, so that a job
// can be killed at its deadline, crash or run out of memory alone.
//
// Declare a [Program] with [Func] or [Worker], call [Main] first in main, and then
// [Program.NewPool]. The child is the same binary with the same arguments and
// environment, and runs up to Main. The parent is the process that has the pool.
//
// # Stopping a job
//
// A job's context in the child has the deadline of the one in the parent, and
// ends with it, but has none of its values. A child that has not answered 100 ms
// later is killed with its process group, as it is when the parent dies.
//
// # Values
//
// Inputs and results are copied, and arrive equal or are refused. Func and Worker
// panic on a type with a channel, a function or an unexported field. A job fails
// if its value contains itself, is nested over 10,000 deep, takes over 1 GiB
// ([tunny.ErrTooLarge]), or has in an interface a type that needs [encoding/gob.Register].
// Types that marshal themselves are trusted, and shared pointers arrive as copies.
//
// # Errors
//
// An error keeps its text but not its type. [errors.Is] finds in it tunny's errors,
// the context's and those of [WithErrors]. A panic is returned as a
// [*tunny.PanicError] with the child's stack, and a death as a [*CrashError]. A
// [microbatch.Errors] keeps its entries.
//
// The package works on Unix. It is no sandbox: a child has all its parent's rights.
package subprocess
