package remote_test

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// On each node.
func serveCounter(listener net.Listener, creds credentials.TransportCredentials, pool *tunny.PoolOf[string, int]) error {
	server := grpc.NewServer(append(remote.ServerOptions(), grpc.Creds(creds))...)
	remote.Register(server, "word-count", pool)
	return server.Serve(listener)
}

// On the client. A target such as "dns:///counters.internal:7000" has a record for each node.
func countWords(ctx context.Context, target string, creds credentials.TransportCredentials, texts []string) ([]int, error) {
	conn, err := grpc.NewClient(target, append(remote.DialOptions(), grpc.WithTransportCredentials(creds))...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()

	client := remote.NewClient[string, int](conn, "word-count")
	cluster := tunny.NewFuncOf(64, client.Process) // 64 calls in flight
	defer cluster.Close()
	return cluster.Map(ctx, texts)
}

func dialWithTimeout() []grpc.DialOption {
	return append(remote.DialOptions(), grpc.WithDefaultServiceConfig(`{
		"loadBalancingConfig": [{"tunny_least_request": {}}],
		"methodConfig": [{"name": [{}], "timeout": "30s"}]
	}`))
}

func serveWithMaxAge() []grpc.ServerOption {
	return append(remote.ServerOptions(), grpc.KeepaliveParams(keepalive.ServerParameters{
		MaxConnectionAge: 5 * time.Minute,
		Time:             10 * time.Second,
		Timeout:          5 * time.Second,
	}))
}

func TestTheManualsSnippetsAreTheOnesTestedHere(t *testing.T) {
	manual, err := os.ReadFile("../docs/remote.md")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the manual is not part of this module")
	}
	require.NoError(t, err)
	here, err := os.ReadFile("docs_test.go")
	require.NoError(t, err)
	snippets := regexp.MustCompile("(?s)```go(.*?)```").FindAllSubmatch(manual, -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		assert.Contains(t, string(here), string(snippet[1]))
	}
}

func TestTheManualsClientAndNodeCountWords(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	pool := tunny.NewFuncOf(2, func(_ context.Context, text string) (int, error) { return len(strings.Fields(text)), nil })
	defer pool.Close()
	go func() { _ = serveCounter(listener, insecure.NewCredentials(), pool) }()
	counts, err := countWords(t.Context(), listener.Addr().String(), insecure.NewCredentials(), []string{"one", "and two", ""})
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2, 0}, counts)
}

func TestTheManualsServiceConfigKeepsTheBalancerAndTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveRefusing(0, "full")
		n.serveHealthy(1, time.Second)
		conn, err := grpc.NewClient("test:///", slices.Concat(dialWithTimeout(), n.dialOptions(2))...)
		require.NoError(t, err)
		defer conn.Close()
		client := remote.NewClient[string, int](conn, "pool")
		assert.Empty(t, startCallers(client, 8, 10).wait().errs)
		assert.Greater(t, n.attempts.Load(), n.jobs.Load())
	})
}

func TestTheManualsServiceConfigAddsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serve(0, bare[string, int](func(context.Context, string) (int, error) {
			time.Sleep(time.Minute)
			return 0, nil
		}))
		conn, err := grpc.NewClient("test:///", slices.Concat(dialWithTimeout(), n.dialOptions(1))...)
		require.NoError(t, err)
		defer conn.Close()
		assert.Equal(t, codes.DeadlineExceeded, status.Code(errOf(remote.NewClient[string, int](conn, "pool").Process(t.Context(), ""))))
		time.Sleep(time.Minute)
	})
}

// cutOff is a listener whose connections drop all they are sent, once it is cut.
type cutOff struct {
	net.Listener
	cut atomic.Bool
}

type cutOffConn struct {
	net.Conn
	cut *atomic.Bool
}

func (l *cutOff) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return cutOffConn{conn, &l.cut}, err
}

func (c cutOffConn) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); err != nil || !c.cut.Load() {
			return n, err
		}
	}
}

func TestTheManualsConnectionAgeKeepsThePings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		server, listener := grpc.NewServer(serveWithMaxAge()...), &cutOff{Listener: n.listen(0)}
		pool := n.pool(1, sleep(0, time.Hour))
		remote.Register(server, "pool", pool)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		// Without pings of its own, the client leaves it to the node to hang up.
		y := startCallers(n.client(1, grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 24 * time.Hour})), 1, 1)
		synctest.Wait()
		require.Equal(t, 1, pool.Stats().Busy)
		listener.cut.Store(true)
		time.Sleep(16 * time.Second)
		assert.Zero(t, pool.Stats().Busy)
		y.wait()
	})
}

func TestTheManualsConnectionAgeLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, serveWithMaxAge()...)
		var dials atomic.Int64
		n.dialTime = func(int) time.Duration { dials.Add(1); return 0 }
		n.serveHealthy(0, time.Minute)
		assert.Empty(t, startCallers(n.client(1), 2, 12).wait().errs)
		assert.Greater(t, dials.Load(), int64(1))
	})
}
