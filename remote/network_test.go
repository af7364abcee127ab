package remote_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// A network is a cluster in memory, so that it runs on virtual time. Its nodes are
// numbered from 0, and a job's result is the number of the node that ran it.
type network struct {
	t          *testing.T
	dialTime   func(node int) time.Duration
	attempts   atomic.Int64 // calls that reached a node
	jobs       atomic.Int64
	mu         sync.Mutex
	listeners  map[int]*bufconn.Listener
	serverOpts []grpc.ServerOption
}

func newNetwork(t *testing.T, serverOpts ...grpc.ServerOption) *network {
	n := &network{t: t, listeners: map[int]*bufconn.Listener{}, dialTime: func(int) time.Duration { return 0 }}
	n.serverOpts = slices.Concat(remote.ServerOptions(), serverOpts, []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			n.attempts.Add(1)
			return next(ctx, request)
		}),
	})
	return n
}

func (n *network) listen(node int) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[node] = bufconn.Listen(64 << 10)
	return n.listeners[node]
}

func (n *network) start(node int, register func(*grpc.Server)) *grpc.Server {
	server, listener := grpc.NewServer(n.serverOpts...), n.listen(node)
	register(server)
	go func() { _ = server.Serve(listener) }()
	n.t.Cleanup(server.Stop)
	return server
}

func (n *network) serve(node int, w tunny.WorkerOf[string, int]) *grpc.Server {
	return n.start(node, func(s *grpc.Server) { remote.Register(s, "pool", w) })
}

func (n *network) pool(size int, job func(context.Context) (int, error), opts ...tunny.Option) *tunny.PoolOf[string, int] {
	pool := tunny.NewFuncOf(size, func(ctx context.Context, _ string) (int, error) {
		n.jobs.Add(1)
		return job(ctx)
	}, opts...)
	n.t.Cleanup(pool.Close)
	return pool
}

func sleep(node int, jobTime time.Duration) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(jobTime):
			return node, nil
		case <-ctx.Done():
			return node, ctx.Err()
		}
	}
}

func (n *network) serveHealthy(node int, jobTime time.Duration) *grpc.Server {
	return n.serve(node, n.pool(64, sleep(node, jobTime)))
}

// serveRefusing serves a pool that is "full" or "closed".
func (n *network) serveRefusing(node int, how string) *tunny.PoolOf[string, int] {
	pool := n.pool(64, sleep(node, time.Millisecond), refusalOptions(how)...)
	makeRefuse(pool, how)
	n.serve(node, pool)
	return pool
}

func refusalOptions(how string) []tunny.Option {
	if how == "full" {
		return []tunny.Option{tunny.WithMaxWaiting(0)}
	}
	return nil
}

func makeRefuse[In, Out any](pool *tunny.PoolOf[In, Out], how string) {
	switch how {
	case "full":
		pool.SetSize(0)
	case "closed":
		pool.Close()
	}
}

// dialOptions reach the nodes below count, for the target "test:///".
func (n *network) dialOptions(count int) []grpc.DialOption {
	var state resolver.State
	for node := range count {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: strconv.Itoa(node)})
	}
	list := manual.NewBuilderWithScheme("test")
	list.InitialState(state)
	return []grpc.DialOption{plaintext, grpc.WithResolvers(list), grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		node, _ := strconv.Atoi(address)
		if _, err := sleep(node, n.dialTime(node))(ctx); err != nil {
			return nil, err
		}
		n.mu.Lock()
		listener := n.listeners[node]
		n.mu.Unlock()
		if listener == nil {
			return nil, errors.New("connection refused")
		}
		return listener.DialContext(ctx)
	})}
}

func (n *network) dial(count int, opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("test:///", slices.Concat(remote.DialOptions(), n.dialOptions(count), opts)...)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { conn.Close() })
	return conn
}

func (n *network) client(count int, opts ...grpc.DialOption) *remote.Client[string, int] {
	return remote.NewClient[string, int](n.dial(count, opts...), "pool")
}

// A tally is what became of some calls.
type tally struct {
	callers sync.WaitGroup
	mu      sync.Mutex
	byNode  map[int]int
	served  int
	errs    []error
}

// call starts a caller that makes that many calls in turn.
func (y *tally) call(client *remote.Client[string, int], calls int) {
	y.callers.Go(func() {
		for range calls {
			node, err := client.Process(context.Background(), "")
			y.mu.Lock()
			if err != nil {
				y.errs = append(y.errs, err)
			} else {
				y.served++
				y.byNode[node]++
			}
			y.mu.Unlock()
		}
	})
}

func startCallers(client *remote.Client[string, int], callers, calls int) *tally {
	y := &tally{byNode: map[int]int{}}
	for range callers {
		y.call(client, calls)
	}
	return y
}

func (y *tally) wait() *tally {
	y.callers.Wait()
	return y
}
