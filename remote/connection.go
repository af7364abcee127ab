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

// gRPC's own first wait is a second, in which a rolling restart can take down
// every other node.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.3, Jitter: 0.2, MaxDelay: time.Second},
	MinConnectTimeout: 20 * time.Second, // gRPC's default, which zero would replace
}

// DialOptions sets a connection up for a cluster:
//   - a [Client]'s call goes to the node that is likely to answer soonest;
//   - a node that restarts is soon used again;
//   - the calls on a node that has been silent for 15 seconds fail.
//
// Add your credentials, and use [ServerOptions] on the nodes. Another service
// config, yours or the resolver's, replaces the first point.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"` + balancerName + `": {}}]}`),
		grpc.WithPerRPCCredentials(markKeeper{}), // gRPC adds these to the user's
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
