package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// These tests spell out what every release sends and understands. To change one is
// to break a cluster that is halfway through an upgrade.

type wireError struct {
	code            codes.Code
	message, reason string
	metadata        map[string]string
}

func keys(names ...string) map[string]string {
	set := map[string]string{}
	for _, name := range names {
		set[name] = ""
	}
	return set
}

var wireErrors = map[error]wireError{
	tunny.ErrPoolNotRunning:  {codes.Unavailable, "the pool is not running", "POOL_NOT_RUNNING", keys("POOL_NOT_RUNNING")},
	tunny.ErrJobNotFunc:      {codes.InvalidArgument, "generic worker not given a func()", "JOB_NOT_FUNC", keys("JOB_NOT_FUNC")},
	tunny.ErrWorkerClosed:    {codes.Internal, "worker was closed", "WORKER_CLOSED", keys("WORKER_CLOSED")},
	tunny.ErrJobTimedOut:     {codes.DeadlineExceeded, "job request timed out", "JOB_TIMED_OUT", keys("JOB_TIMED_OUT")},
	tunny.ErrOverloaded:      {codes.ResourceExhausted, "the pool is overloaded", "OVERLOADED", keys("OVERLOADED")},
	tunny.ErrWorkerBroken:    {codes.Internal, "worker is broken", "WORKER_BROKEN", keys("WORKER_BROKEN")},
	tunny.ErrStalled:         {codes.Internal, "worker has stalled", "STALLED", keys("STALLED")},
	tunny.ErrTooLarge:        {codes.InvalidArgument, "the job is too large", "TOO_LARGE", keys("TOO_LARGE")},
	tunny.ErrDeadlock:        {codes.Internal, "every worker waits for work that needs a worker", "DEADLOCK", keys("DEADLOCK")},
	context.Canceled:         {codes.Canceled, "context canceled", "CANCELED", keys("CANCELED")},
	context.DeadlineExceeded: {codes.DeadlineExceeded, "context deadline exceeded", "DEADLINE_EXCEEDED", keys("DEADLINE_EXCEEDED")},

	errors.New("own"): {codes.Unknown, "own", "JOB_ERROR", nil},
	fmt.Errorf("inner: %w", tunny.ErrOverloaded): {codes.Unknown, "inner: the pool is overloaded", "JOB_ERROR", keys("OVERLOADED")},
	&tunny.PanicError{Value: "kaboom"}:           {codes.Internal, "panic: kaboom", "PANIC", map[string]string{"PANIC": "kaboom"}},
}

var wireRefusals = map[string]wireError{
	"full":   {codes.Aborted, "the pool is overloaded", "OVERLOADED", keys("OVERLOADED", "NOT_STARTED")},
	"closed": {codes.Aborted, "the pool is not running", "POOL_NOT_RUNNING", keys("POOL_NOT_RUNNING", "NOT_STARTED")},
}

// releasedConfig is the service config of the second release's manual. Its clients
// left retries to gRPC, under the same policy.
func releasedConfig(balancer string) grpc.DialOption {
	return grpc.WithDefaultServiceConfig(`{
		"loadBalancingConfig": [{"` + balancer + `": {"choiceCount": 10}}],
		"methodConfig": [{"name": [{}], "timeout": "30s", "retryPolicy": {
			"retryableStatusCodes": ["ABORTED"], "maxAttempts": 5,
			"initialBackoff": "0.001s", "backoffMultiplier": 2, "maxBackoff": "0.008s"}}],
		"retryThrottling": {"maxTokens": 200, "tokenRatio": 0.5}
	}`)
}

func (w wireError) status() error {
	st, _ := status.New(w.code, w.message).WithDetails(&errdetails.ErrorInfo{Domain: "tunny", Reason: w.reason, Metadata: w.metadata})
	return st.Err()
}

func invokeByHand(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) error {
	return conn.Invoke(ctx, "/tunny.remote.pool/Process", wrapperspb.Bytes([]byte(`""`)), new(wrapperspb.BytesValue), opts...)
}

// callByHand returns the error of a call that is made without a Client.
func callByHand(ctx context.Context, t *testing.T, n *network, opts ...grpc.CallOption) wireError {
	conn := n.dial(1, grpc.WithDefaultServiceConfig("{}"))
	st := status.Convert(invokeByHand(ctx, conn, opts...))
	require.Len(t, st.Details(), 1)
	info := st.Details()[0].(*errdetails.ErrorInfo)
	require.Equal(t, "tunny", info.GetDomain())
	return wireError{st.Code(), st.Message(), info.GetReason(), info.GetMetadata()}
}

// serveByHand is a node of the first release, which sends no header before an error.
func serveByHand(n *network, job func(ctx context.Context, input []byte) ([]byte, error)) {
	handle := func(ctx context.Context, request any) (any, error) {
		n.jobs.Add(1)
		result, err := job(ctx, request.(*wrapperspb.BytesValue).GetValue())
		return wrapperspb.Bytes(result), err
	}
	n.start(0, func(s *grpc.Server) {
		s.RegisterService(&grpc.ServiceDesc{ServiceName: "tunny.remote.pool", Methods: []grpc.MethodDesc{{
			MethodName: "Process",
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				request := new(wrapperspb.BytesValue)
				if err := decode(request); err != nil {
					return nil, err
				}
				return intercept(ctx, request, new(grpc.UnaryServerInfo), handle)
			},
		}}}, nil)
	})
}

func TestANodeTakesAndGivesJSONInABytesValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type message struct{ Text string }
		conn := connect(t, func(s *grpc.Server) { remote.Register(s, "a b", bare[message, message](echo[message])) }, nil)
		var reply wrapperspb.BytesValue
		require.NoError(t, conn.Invoke(t.Context(), "/tunny.remote.a%20b/Process", wrapperspb.Bytes([]byte(`{"Text":"\u003cb\u003e"}`)), &reply))
		assert.Equal(t, `{"Text":"<b>"}`, string(reply.GetValue())) //nolint:testifylint // the very bytes matter
	})
}

func TestAClientGivesAndTakesJSONInABytesValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		serveByHand(n, func(_ context.Context, input []byte) ([]byte, error) {
			assert.Equal(t, `"<b>"`, string(input))
			return []byte("7"), nil
		})
		out, err := n.client(1).Process(t.Context(), "<b>")
		require.NoError(t, err)
		assert.Equal(t, 7, out)
	})
}

func TestANodeSendsAJobsErrorAsEveryReleaseDoesAfterAHeader(t *testing.T) {
	for err, want := range wireErrors {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			n.serve(0, n.pool(1, func(context.Context) (int, error) { return 0, err }, tunny.WithErrorHandler(func(error) {})))
			var header metadata.MD
			assert.Equal(t, want, callByHand(t.Context(), t, n, grpc.Header(&header)))
			assert.Equal(t, []string{"may-have-run"}, header["tunny-job"])
		})
	}
}

func TestANodeSendsARefusalWithTheReasonThatEveryReleaseKnows(t *testing.T) {
	for how, want := range wireRefusals {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			n.serveRefusing(0, how)
			assert.Equal(t, want, callByHand(t.Context(), t, n))
		})
	}
}

func TestANodeSendsALongTextOnceAndItsStartAsTheMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, text := newNetwork(t), strings.Repeat("x", 3500)
		n.serve(0, n.pool(1, func(context.Context) (int, error) { return 0, errors.New(text) }))
		sent := callByHand(t.Context(), t, n)
		assert.Equal(t, map[string]string{"TEXT": text}, sent.metadata)
		assert.Regexp(t, `^x{100,}… \(\d+ more bytes\)$`, sent.message)
	})
}

func TestAClientUnderstandsTheFirstReleasesErrorsAndRetriesNone(t *testing.T) {
	for want, sent := range wireErrors {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			serveByHand(n, func(context.Context, []byte) ([]byte, error) { return nil, sent.status() })
			err := failsRunningOnce(t, n)
			if sent.reason == "JOB_ERROR" {
				assert.EqualError(t, err, want.Error())
				assert.Equal(t, errors.Is(want, tunny.ErrOverloaded), errors.Is(err, tunny.ErrOverloaded))
			} else {
				assert.Equal(t, want, err)
			}
		})
	}
}

func TestNoStatusFromANodeOfTheFirstReleaseRunsAJobTwice(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			serveByHand(n, func(context.Context, []byte) ([]byte, error) { return nil, status.Error(code, "an interceptor's") })
			err := failsRunningOnce(t, n)
			assert.Equal(t, code, status.Code(err))
			assert.ErrorContains(t, err, "an interceptor's")
		})
	}
}

func TestAFullNodeOfTheFirstReleaseGetsFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		serveByHand(n, func(context.Context, []byte) ([]byte, error) { return nil, wireErrors[tunny.ErrOverloaded].status() })
		n.serveHealthy(1, 10*time.Millisecond)
		assert.Less(t, len(startCallers(n.client(2), 4, 200).wait().errs), 40)
	})
}

func TestAClientMarksItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		serveByHand(n, func(ctx context.Context, _ []byte) ([]byte, error) {
			assert.Equal(t, []string{"client"}, metadata.ValueFromIncomingContext(ctx, "tunny-retries"))
			return []byte("7"), nil
		})
		assert.NoError(t, errOf(n.client(1).Process(t.Context(), "")))
	})
}

func TestANodeAnswersAMarkedCallWithANegativePushback(t *testing.T) {
	for how, want := range wireRefusals {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			n.serveRefusing(0, how)
			var trailer metadata.MD
			marked := metadata.AppendToOutgoingContext(t.Context(), "tunny-retries", "client")
			assert.Equal(t, want, callByHand(marked, t, n, grpc.Trailer(&trailer)))
			assert.Equal(t, []string{"-1"}, trailer["grpc-retry-pushback-ms"])
		})
	}
}

func TestTheRetryPolicyOfASecondReleaseClientStillRetriesARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool := n.serveRefusing(0, "full")
		time.AfterFunc(time.Microsecond, func() { pool.SetSize(1) })
		assert.NoError(t, invokeByHand(t.Context(), n.dial(1, releasedConfig("round_robin"))))
		assert.EqualValues(t, 2, n.attempts.Load())
	})
}

func TestWhatASecondReleaseNodeRefusesGoesToANewOne(t *testing.T) {
	for _, opts := range [][]grpc.DialOption{nil, {releasedConfig("tunny_least_request")}} {
		for _, refusal := range wireRefusals {
			synctest.Test(t, func(t *testing.T) {
				n := newNetwork(t)
				serveByHand(n, func(context.Context, []byte) ([]byte, error) { return nil, refusal.status() })
				n.serveHealthy(1, time.Second)
				assert.Equal(t, map[int]int{1: 80}, startCallers(n.client(2, opts...), 8, 10).wait().byNode)
				assert.Greater(t, n.attempts.Load(), int64(80))
			})
		}
	}
}

func TestARefusalOfASecondReleaseNodeIsNotRetriedByBothGRPCAndTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		serveByHand(n, func(context.Context, []byte) ([]byte, error) { return nil, wireRefusals["full"].status() })
		assert.Same(t, tunny.ErrOverloaded, errOf(n.client(1, releasedConfig("tunny_least_request")).Process(t.Context(), "")))
		assert.EqualValues(t, 5, n.attempts.Load())
	})
}
