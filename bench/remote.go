package main

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/oteltunny"
	"github.com/tunny/tunny/remote"
)

// startCluster starts servers on loopback, in this process, and connects to all.
func startCluster(nodes int, register func(*grpc.Server), dialOpts []grpc.DialOption, opts ...grpc.ServerOption) (*grpc.ClientConn, func()) {
	var state resolver.State
	var servers []*grpc.Server
	for range nodes {
		listener, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(append(remote.ServerOptions(), opts...)...)
		register(server)
		go func() { _ = server.Serve(listener) }()
		state.Addresses, servers = append(state.Addresses, resolver.Address{Addr: listener.Addr().String()}), append(servers, server)
	}
	list := manual.NewBuilderWithScheme("bench")
	list.InitialState(state)
	conn := must(grpc.NewClient("bench:///", append(dialOpts,
		grpc.WithResolvers(list), grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	return conn, func() {
		check(conn.Close())
		for _, server := range servers {
			server.Stop()
		}
	}
}

type message struct {
	ID   int
	Text string
}

func (s shape) text() string {
	if s.note == largeMessages {
		return strings.Repeat("x", 64<<10)
	}
	return "x"
}

// ourCluster serves a pool of s.workers on each node, whose jobs sleep for nap.
func ourCluster(name string, nodes int, nap time.Duration, opts ...tunny.Option) contender {
	return contender{name, func(s shape) (func(int), func()) {
		var pools []*tunny.PoolOf[message, message]
		conn, stop := startCluster(nodes, func(server *grpc.Server) {
			pool := tunny.NewFuncOf(s.workers, func(_ context.Context, in message) (message, error) {
				time.Sleep(nap)
				return in, nil
			}, opts...)
			remote.Register(server, "echo", pool)
			pools = append(pools, pool)
		}, remote.DialOptions())
		client, text := remote.NewClient[message, message](conn, "echo"), s.text()
		return s.each(func(i int) { must(client.Process(background, message{i, text})) }), func() {
			stop()
			for _, pool := range pools {
				pool.Close()
			}
		}
	}}
}

type jsonCodec struct{}

func (jsonCodec) Name() string                          { return "json" }
func (jsonCodec) Marshal(value any) ([]byte, error)     { return json.Marshal(value) }
func (jsonCodec) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

// plainDialOptions balance and ping with gRPC's parts alone.
func plainDialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"` + leastrequest.Name + `": {"choiceCount": 10}}]}`),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}),
	}
}

// plainGRPC is a unary method with no pool behind it.
var plainGRPC = contender{"gRPC with JSON", func(s shape) (func(int), func()) {
	conn, stop := startCluster(1, func(server *grpc.Server) {
		server.RegisterService(&grpc.ServiceDesc{ServiceName: "plain", Methods: []grpc.MethodDesc{{
			MethodName: "Echo",
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				var in message
				return &in, decode(&in)
			},
		}}}, nil)
	}, plainDialOptions(), grpc.ForceServerCodec(jsonCodec{}))
	text, codec := s.text(), grpc.ForceCodec(jsonCodec{})
	return s.each(func(i int) { check(conn.Invoke(background, "/plain/Echo", &message{i, text}, new(message), codec)) }), stop
}}

var ourProcessWithMetrics = contender{ourName, func(s shape) (func(int), func()) {
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	return ourProcess(must(oteltunny.New("bench", oteltunny.WithMeterProvider(provider))).Observer()).open(s)
}}
