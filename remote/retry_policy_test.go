package remote_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func retrying(code string) grpc.DialOption {
	return grpc.WithDefaultServiceConfig(fmt.Sprintf(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3,
"initialBackoff": "1s", "maxBackoff": "1s", "backoffMultiplier": 1, "retryableStatusCodes": [%q]}}]}`, code))
}

// abortAfterwards is an interceptor whose transaction fails once the handler has run.
var abortAfterwards = grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	_, _ = next(ctx, request)
	return nil, status.Error(codes.Aborted, "conflict")
})

func TestAJobRunsOnceThoughAnInterceptorAbortsIt(t *testing.T) {
	for _, opts := range [][]grpc.DialOption{nil, {retrying("ABORTED")}, {releasedConfig("tunny_least_request")}, {releasedConfig("round_robin")}} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t, abortAfterwards)
			n.serveHealthy(0, 0)
			assert.ErrorContains(t, failsRunningOnce(t, n, opts...), "code = Aborted desc = conflict")
		})
	}
}

func TestAJobOnAKilledNodeRunsOnceWhateverTheRetryPolicy(t *testing.T) {
	clientReplaces := grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return next(metadata.NewOutgoingContext(ctx, metadata.Pairs("tenant", "acme")), method, request, reply, conn, opts...)
	})
	nodeReplaces := grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return next(metadata.NewIncomingContext(ctx, metadata.Pairs("tenant", "acme")), request)
	})
	policy := retrying("UNAVAILABLE")
	for name, opts := range map[string]struct {
		client []grpc.DialOption
		node   []grpc.ServerOption
	}{
		"no policy": {},
		"a policy":  {client: []grpc.DialOption{policy}},
		"the client's interceptor replaces the metadata": {client: []grpc.DialOption{policy, clientReplaces}},
		"the node's interceptor replaces the metadata":   {client: []grpc.DialOption{policy}, node: []grpc.ServerOption{nodeReplaces}},
	} {
		inBubble(t, name, func(t *testing.T) {
			n := newNetwork(t, opts.node...)
			client := n.client(1, opts.client...)
			server := n.serveHealthy(0, time.Hour)
			for kills := range 2 {
				y := startCallers(client, 1, 1)
				time.Sleep(time.Minute)
				server.Stop()
				server = n.serveHealthy(0, time.Hour)
				require.Len(t, y.wait().errs, 1)
				assert.Equal(t, codes.Unavailable, status.Code(y.errs[0]))
				assert.EqualValues(t, kills+1, n.jobs.Load())
				time.Sleep(time.Minute)
			}
		})
	}
}

func TestARetryPolicyAddsNoAttemptsToARefusedCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveRefusing(0, "full")
		require.Error(t, errOf(n.client(1, releasedConfig("round_robin")).Process(t.Context(), "")))
		assert.EqualValues(t, 5, n.attempts.Load())
	})
}

func TestAGatewayMayForwardTheMetadataOfACallThatWasRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serve(0, n.pool(1, func(ctx context.Context) (int, error) {
			assert.Equal(t, []string{"acme"}, metadata.ValueFromIncomingContext(ctx, "tenant"))
			return 0, nil
		}))
		forwarded := metadata.NewOutgoingContext(t.Context(), metadata.Pairs("tenant", "acme", "grpc-previous-rpc-attempts", "1"))
		assert.NoError(t, errOf(n.client(1).Process(forwarded, "")))
	})
}
