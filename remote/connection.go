package remote

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

const (
	pingEvery   = 10 * time.Second // as often as a gRPC client will
	pingTimeout = 5 * time.Second
)

// The balancer samples nodes with replacement, so with its default of 2 a slow
// node is often the only one it sees. 10 is the most it allows.
//
// The throttle allows a burst of 100 retries, and then one for every two calls
// that succeed. At twice the cluster's capacity that soon means none.
const serviceConfig = `{
	"loadBalancingConfig": [{"` + balancerName + `": {"choiceCount": 10}}],
	"methodConfig": [{"name": [{}], "retryPolicy": {
		"retryableStatusCodes": ["ABORTED"], "maxAttempts": 5,
		"initialBackoff": "0.001s", "backoffMultiplier": 2, "maxBackoff": "0.008s"}}],
	"retryThrottling": {"maxTokens": 200, "tokenRatio": 0.5}
}`

// gRPC's own first wait is a second, in which a rolling restart can take down
// every other node.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 20 * time.Second, // gRPC's default, which zero would replace
}

// DialOptions sets a connection up for a cluster:
//   - each call goes to the node with the fewest in flight, of a sample of ten;
//   - a call that a pool refused without starting it goes to another node;
//   - a node that restarts is soon used again;
//   - the calls on a node that has been silent for 15 seconds fail.
//
// No other call that may have reached a server is sent again, whatever the service
// config says. Add your credentials, and use [ServerOptions] on the nodes. Another
// service config, yours or the resolver's, replaces the first two points.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDefaultCallOptions(sendOnce), // a retry policy covers the connection's other services too
		grpc.WithChainUnaryInterceptor(retryUnstarted),
		grpc.WithConnectParams(reconnect),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingTimeout, PermitWithoutStream: true}),
	}
}

// ServerOptions allows the pings that [DialOptions] sends, for which a server
// would otherwise drop the connection. It also pings back, so that the jobs of a
// client that has been silent for 15 seconds are cancelled. A later
// grpc.KeepaliveParams replaces those pings, unless it sets Time and Timeout too.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingTimeout}),
	}
}
