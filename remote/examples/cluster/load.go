package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/tunny/tunny/remote"
)

// underLoad makes calls from shortly before event until shortly after, and returns
// their number and the errors of those that failed.
func underLoad(client *remote.Client[request, answer], event func() error) (calls int, failures []error, err error) {
	var (
		callers sync.WaitGroup
		over    atomic.Bool
		mu      sync.Mutex
	)
	for range inFlight {
		callers.Go(func() {
			for n := 0; !over.Load(); n++ {
				a, err := client.Process(context.Background(), request{N: n})
				if err == nil && a.Square != n*n {
					err = fmt.Errorf("%d squared is not %d", n, a.Square)
				}
				mu.Lock()
				if calls++; err != nil {
					failures = append(failures, err)
				}
				mu.Unlock()
			}
		})
	}
	time.Sleep(200 * time.Millisecond)
	err = event()
	time.Sleep(200 * time.Millisecond)
	over.Store(true)
	callers.Wait()
	return calls, failures, err
}

// nodeError is an error with the address of the node that had the call.
type nodeError struct {
	error
	address string
}

func (e nodeError) Unwrap() error { return e.error }

// nameTheNode is an interceptor that makes each error a nodeError.
func nameTheNode(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	var node peer.Peer
	err := invoke(ctx, method, in, out, conn, append([]grpc.CallOption{grpc.Peer(&node)}, opts...)...)
	if err != nil && node.Addr != nil {
		return nodeError{err, node.Addr.String()}
	}
	return err
}
