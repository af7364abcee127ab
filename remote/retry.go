package remote

import (
	"context"
	"math"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The pause before a retry doubles, so a call has five attempts.
const (
	firstPause = time.Millisecond
	lastPause  = 8 * time.Millisecond
)

// gRPC resends a call that no server saw, but only while its input fits this buffer.
var keepInput = grpc.MaxRetryRPCBufferSize(math.MaxInt)

// A call is what the balancer has learned from its attempts. The context holds it.
type call struct {
	refusedBy []*node
	refusal   *errdetails.ErrorInfo // until the Client has seen it
}

type callKey struct{}

// send repeats a call only while the nodes prove that its job never started.
func (c *Client[In, Out]) send(ctx context.Context, request, reply *wrapperspb.BytesValue) error {
	attempts := new(call)
	ctx = context.WithValue(mark(ctx), callKey{}, attempts)
	c.budget.add(earnedPerCall)
	err := c.conn.Invoke(ctx, c.method, request, reply, keepInput)
	for pause := firstPause; pause <= lastPause && isUnstarted(err); pause *= 2 {
		if !c.budget.take() {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		attempts.refusal = nil
		err = c.conn.Invoke(ctx, c.method, request, reply, keepInput)
		if isUnstarted(err) {
			c.budget.add(-refusedRetryCost)
		}
	}
	return err
}

// A retry takes one token. One that is refused too takes many more, so retries go on
// while some node has room, and all but stop when none has.
const (
	maxTokens        = 100
	earnedPerCall    = 0.5
	earnedPerSecond  = 10
	refusedRetryCost = 10
)

type retryBudget struct {
	mu       sync.Mutex
	spent    float64
	lastTake time.Time
}

func (b *retryBudget) add(tokens float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = min(max(b.spent-tokens, 0), maxTokens+refusedRetryCost) // a deeper debt would outlast the overload
}

func (b *retryBudget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.spent = max(b.spent-earnedPerSecond*now.Sub(b.lastTake).Seconds(), 0)
	b.lastTake = now
	if b.spent+1 > maxTokens {
		return false
	}
	b.spent++
	return true
}
