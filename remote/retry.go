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
	method    string
	refusedBy []*node
	refusal   *errdetails.ErrorInfo // until the Client has seen it
}

type callKey struct{}

// send repeats a call only while the nodes prove that its job never started.
func (c *Client[In, Out]) send(ctx context.Context, request, reply *wrapperspb.BytesValue) error {
	attempts := &call{method: c.method}
	ctx = context.WithValue(mark(ctx), callKey{}, attempts)
	c.budget.earn()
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
		c.budget.retried(isUnstarted(err))
	}
	return err
}

const (
	maxTokens       = 100
	tokensPerCall   = 0.5
	tokensPerSecond = 10
	futileCost      = 10
)

// A retry costs one token, and up to futileCost more while retries are being refused
// too. So they go on while some node has room, and all but stop when none has.
type retryBudget struct {
	mu        sync.Mutex
	spent     float64
	surcharge float64
	lastTake  time.Time
}

func (b *retryBudget) earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-tokensPerCall, 0)
}

func (b *retryBudget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-tokensPerSecond*time.Since(b.lastTake).Seconds(), 0)
	b.lastTake = time.Now()
	if b.spent == 0 { // any overload is over
		b.surcharge = 0
	}
	if b.spent+1+b.surcharge > maxTokens {
		return false
	}
	b.spent += 1 + b.surcharge
	return true
}

func (b *retryBudget) retried(refused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.surcharge *= 0.75 // a moving average
	if refused {
		b.surcharge += 0.25 * futileCost
	}
}
