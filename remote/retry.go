package remote

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// gRPC does the retrying, and goes by the status code alone. This file keeps it
// to the calls whose job never started.

// codeUnstarted is the one code that is retried. Unavailable is also what a dead
// node gives, and ResourceExhausted what a job's own ErrOverloaded does.
const codeUnstarted = codes.Aborted

// gRPC can send an input again only while it fits in the retry buffer.
var (
	sendOnce  = grpc.MaxRetryRPCBufferSize(0)
	keepInput = grpc.MaxRetryRPCBufferSize(math.MaxInt)
)

func retryUnstarted(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if !strings.HasPrefix(method, "/"+servicePrefix) {
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	opts = slices.Clip(opts) // they may be the connection's own
	if !hasSafePolicy(conn, method) {
		// A new connection has no policy until its first call has resolved the name.
		err := invoke(ctx, method, request, reply, conn, append(opts, sendOnce)...)
		if !isUnstarted(err) || !hasSafePolicy(conn, method) {
			return err
		}
	}
	call := &retryGuard{Context: ctx}
	err := invoke(call, method, request, reply, conn, append(opts, keepInput)...)
	if final := call.final.Load(); err != nil && final != nil {
		return final.Err()
	}
	return err
}

// hasSafePolicy is false for a service config that retries any other code.
func hasSafePolicy(conn *grpc.ClientConn, method string) bool {
	policy := conn.GetMethodConfig(method).RetryPolicy
	return policy != nil && len(policy.RetryableStatusCodes) == 1 && policy.RetryableStatusCodes[codeUnstarted]
}

// A retryGuard is the context of a call that gRPC may retry. An interceptor or a
// proxy can answer codeUnstarted too, even after the job. The picker sees each
// attempt end, and asks the guard before it allows the next.
type retryGuard struct {
	context.Context
	final atomic.Pointer[status.Status]
}

type retryGuardKey struct{}

func (g *retryGuard) Value(key any) any {
	if key == (retryGuardKey{}) {
		return g
	}
	return g.Context.Value(key)
}

// retryGuardOf returns nil, on which the methods below work, for any other call.
func retryGuardOf(ctx context.Context) *retryGuard {
	guard, _ := ctx.Value(retryGuardKey{}).(*retryGuard)
	return guard
}

func (g *retryGuard) attemptEnded(err error) {
	if g != nil && status.Code(err) == codeUnstarted && !isUnstarted(err) {
		g.final.Store(status.Convert(err))
	}
}

func (g *retryGuard) forbidsAttempt() bool { return g != nil && g.final.Load() != nil }
