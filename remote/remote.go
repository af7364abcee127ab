// Package remote reaches tunny pools on other machines, over gRPC.
//
// [Register] serves a pool under a name, and a [Client] calls it as it would a
// local one. gRPC supplies discovery, balancing, deadlines, cancellation, TLS and
// failure detection. The server, the connection and the credentials are yours:
// nothing here listens, dials or turns TLS off, and your interceptors run.
//
// A job runs at most once. When a node fails, its calls fail, and whether to send
// one again is the caller's decision.
package remote

import (
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/keepalive"
)

const (
	pingEvery   = 10 * time.Second // as often as a gRPC client will
	pingTimeout = 5 * time.Second

	// The balancer samples nodes with replacement, so with its default of 2 a slow
	// node is often the only one it sees. 10 is the most it allows.
	serviceConfig = `{"loadBalancingConfig": [{"` + leastrequest.Name + `": {"choiceCount": 10}}]}`

	methodName = "Process"
)

// DialOptions sends each call to the node that has the fewest in flight, and
// fails the calls on a node that has been silent for 15 seconds. It also turns
// off retry policies, which could run a job twice; gRPC still resends a call
// that no server has seen. Add your credentials, and use [ServerOptions] on the
// nodes.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithDisableRetry(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingTimeout, PermitWithoutStream: true}),
	}
}

// ServerOptions allows the pings that [DialOptions] sends, for which a server
// would otherwise drop the connection. It also pings back, so that the jobs of a
// client that has been silent for 15 seconds are cancelled.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery, Timeout: pingTimeout}),
	}
}

// serviceName escapes the name, so that any text can be one.
func serviceName(name string) string { return "tunny.remote." + url.PathEscape(name) }

func fullMethod(name string) string { return "/" + serviceName(name) + "/" + methodName }

func must(ok bool, complaint string) {
	if !ok {
		panic("remote: " + complaint)
	}
}
