package remote

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Client calls the pools registered under one name, on whichever nodes its
// connection reaches. It may be used from many goroutines.
//
// It is a [tunny.WorkerOf], so tunny.NewFuncOf(n, client.Process) gives Map,
// Stream and the queue across the cluster, with n calls in flight.
type Client[In, Out any] struct {
	conn         grpc.ClientConnInterface
	name, method string
	budget       retryBudget
	config
}

// NewClient returns a client for the pools registered as name. It does no I/O:
// a name that no node has gives an error from Process. It panics if conn is nil.
func NewClient[In, Out any](conn grpc.ClientConnInterface, name string, opts ...Option) *Client[In, Out] {
	must(conn != nil, "conn is nil")
	return &Client[In, Out]{conn: conn, name: name, method: fullMethod(name), config: newConfig[In](opts)}
}

// Process runs a job on one node and returns its result. The deadline and the
// cancellation of ctx reach the job; its values do not, gRPC metadata aside.
// A call that a pool refuses is sent again, within the Client's budget of retries.
//
// The error is one of these:
//   - ctx.Err(), or one of tunny's errors, bare, as from a local pool;
//   - a [*tunny.PanicError], with the value as text and no stack;
//   - an [*Error], for any other error that the job returned;
//   - anything else is a failure to carry the job or its result. Unless the
//     client's own codec failed, status.Code tells which. After codes.Unavailable,
//     the job may or may not have run.
func (c *Client[In, Out]) Process(ctx context.Context, in In) (Out, error) {
	must(ctx != nil, "ctx is a nil context")
	var out, none Out
	data, err := c.codec.Marshal(in)
	if err != nil {
		return none, fmt.Errorf("remote pool %q: encoding the input: %w", c.name, err)
	}
	var reply wrapperspb.BytesValue
	if err := c.send(ctx, wrapperspb.Bytes(data), &reply); err != nil {
		if ctx.Err() != nil {
			return none, ctx.Err()
		}
		if answer := fromStatus(err); answer != nil {
			return none, answer
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 { // gRPC saw it pass before ctx did
			return none, context.DeadlineExceeded
		}
		return none, fmt.Errorf("remote pool %q: %w", c.name, err)
	}
	if err := c.codec.Unmarshal(reply.GetValue(), &out); err != nil {
		return none, fmt.Errorf("remote pool %q: decoding the result: %w", c.name, err)
	}
	return out, nil
}
