package remote_test

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

func Example() {
	// On each node:
	pool := tunny.NewFuncOf(4, func(_ context.Context, n int) (int, error) { return n * n, nil })
	defer pool.Close()
	server := grpc.NewServer(remote.ServerOptions()...)
	remote.Register(server, "squares", pool)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.GracefulStop()

	// On the client. Off loopback, use TLS credentials.
	conn, err := grpc.NewClient(listener.Addr().String(),
		append(remote.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	client := remote.NewClient[int, int](conn, "squares")
	fmt.Println(client.Process(context.Background(), 7))
	// Output: 49 <nil>
}
