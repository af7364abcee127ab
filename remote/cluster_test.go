package remote_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// These tests run each node as a process of its own: this test binary again.

var (
	nodeAddress = flag.String("node", "", "be a node that listens here, and run no test")
	nodeJobTime = flag.Duration("node.job", 0, "how long the node's jobs take")
	nodeTLS     = flag.Bool("node.tls", false, "the node serves TLS")
	nodeRefuses = flag.String("node.refuses", "", "the node's pool is \"full\" or \"closed\"")
	slow        = flag.Bool("slow", false, "run the tests that wait for keepalive")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *nodeAddress == "" {
		m.Run()
	} else if err := beNode(); err != nil {
		panic(err)
	}
}

// testCertificate borrows net/http/httptest's, which is for 127.0.0.1 and example.com.
func testCertificate() tls.Certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS.Certificates[0]
}

// beNode prints its address and then each job's input as it starts. It stops
// gracefully when its standard input closes.
func beNode() error {
	listener, err := net.Listen("tcp", *nodeAddress)
	if err != nil {
		return err
	}
	pool := tunny.NewFuncOf(8, func(_ context.Context, id int) (string, error) {
		fmt.Println(id)
		time.Sleep(*nodeJobTime)
		return listener.Addr().String(), nil
	}, refusalOptions(*nodeRefuses)...)
	defer pool.Close()
	makeRefuse(pool, *nodeRefuses)
	opts := remote.ServerOptions()
	if *nodeTLS {
		opts = append(opts, grpc.Creds(credentials.NewServerTLSFromCert(new(testCertificate()))))
	}
	server := grpc.NewServer(opts...)
	remote.Register(server, "pool", pool)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		server.GracefulStop()
	}()
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

type node struct {
	address string
	process *os.Process
	stdin   io.Closer
	started chan struct{} // closed when its first job has
	exited  chan struct{}
	ran     []string // valid once it has exited

	// Where clients reach it, or nil once it is going. Any process may take the port
	// that it frees, even a node of another run of these tests.
	route atomic.Pointer[string]
}

func startNode(t *testing.T, args ...string) *node {
	cmd := exec.Command(os.Args[0], append([]string{"-node", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0") // or each exit takes a second
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan())

	n := &node{address: lines.Text(), process: cmd.Process, stdin: stdin, started: make(chan struct{}), exited: make(chan struct{})}
	n.route.Store(&n.address)
	go func() {
		defer close(n.exited)
		for lines.Scan() {
			if n.ran = append(n.ran, lines.Text()); len(n.ran) == 1 {
				close(n.started)
			}
		}
		_ = cmd.Wait()
	}()
	t.Cleanup(n.kill)
	return n
}

func (n *node) kill() {
	n.route.Store(nil)
	_ = n.process.Kill()
	<-n.exited
}

func (n *node) stop() {
	n.route.Store(nil)
	n.stdin.Close()
	<-n.exited
}

func dial(t *testing.T, creds grpc.DialOption, nodes ...*node) *remote.Client[int, string] {
	return remote.NewClient[int, string](connectTo(t, creds, nodes...), "pool")
}

func connectTo(t *testing.T, creds grpc.DialOption, nodes ...*node) *grpc.ClientConn {
	var state resolver.State
	for i := range nodes {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: strconv.Itoa(i)})
	}
	routed := grpc.WithContextDialer(func(ctx context.Context, index string) (net.Conn, error) {
		i, _ := strconv.Atoi(index)
		address := nodes[i].route.Load()
		if address == nil {
			return nil, errors.New("connection refused")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", *address)
	})
	list := manual.NewBuilderWithScheme("test")
	list.InitialState(state)
	conn, err := grpc.NewClient("test:///example.com", append(remote.DialOptions(), grpc.WithResolvers(list), routed, creds)...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// A load is twelve callers that send numbered jobs until it is stopped.
type load struct {
	callers sync.WaitGroup
	stopped atomic.Bool
	sent    atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	answers map[string]int // by node
	total   int
	errs    []error
}

func startLoad(client *remote.Client[int, string]) *load {
	l := &load{answers: map[string]int{}}
	l.changed.L = &l.mu
	for range 12 {
		l.callers.Go(func() {
			for !l.stopped.Load() {
				address, err := client.Process(context.Background(), int(l.sent.Add(1)))
				l.mu.Lock()
				if l.total++; err != nil {
					l.errs = append(l.errs, err)
				} else {
					l.answers[address]++
				}
				l.changed.Broadcast()
				l.mu.Unlock()
			}
		})
	}
	return l
}

// await returns when n more calls have ended.
func (l *load) await(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for want := l.total + n; l.total < want; {
		l.changed.Wait()
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

// assertEachRanOnce also holds for failed calls, except those that never arrived.
func assertEachRanOnce(t *testing.T, l *load, nodes ...*node) {
	var ran []string
	for _, n := range nodes {
		n.stop()
		ran = append(ran, n.ran...)
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ran))), len(ran), "a job ran twice")
	assert.GreaterOrEqual(t, len(ran), l.total-len(l.errs))
}

func TestASlowNodeGetsUnderATenthOfTheWork(t *testing.T) {
	sluggard := startNode(t, "-node.job=200ms")
	l := startLoad(dial(t, plaintext, startNode(t, "-node.job=2ms"), startNode(t, "-node.job=2ms"), sluggard))
	<-sluggard.started
	l.await(1500)
	l.stop()
	assert.Empty(t, l.errs)
	assert.Less(t, l.answers[sluggard.address], l.total/10)
}

// testLostNode loses a node in the middle of its jobs, which would take an hour.
func testLostNode(t *testing.T, lose func(*node)) {
	victim, second, third := startNode(t, "-node.job=1h"), startNode(t, "-node.job=2ms"), startNode(t, "-node.job=2ms")
	l := startLoad(dial(t, plaintext, victim, second, third))
	<-victim.started
	lose(victim)
	l.await(500)
	l.stop()

	victim.kill()
	assert.GreaterOrEqual(t, len(l.errs), len(victim.ran))
	assert.Less(t, len(l.errs), 100, "the other nodes go on")
	for _, err := range l.errs {
		assert.Equal(t, codes.Unavailable, status.Code(err), err)
	}
	assertEachRanOnce(t, l, victim, second, third)
}

func TestAKilledNodeFailsOnlyItsOwnCalls(t *testing.T) { testLostNode(t, (*node).kill) }

func TestAFrozenNodeFailsItsCallsWithinTheKeepaliveBound(t *testing.T) {
	if !*slow {
		t.Skip("takes 15 seconds; run with -slow")
	}
	var frozen time.Time
	testLostNode(t, func(n *node) {
		require.NoError(t, exec.Command("kill", "-STOP", strconv.Itoa(n.process.Pid)).Run())
		frozen = time.Now()
	})
	assert.Less(t, time.Since(frozen), 25*time.Second)
}

func TestOnLoopbackANodeThatRefusesCostsNoCalls(t *testing.T) {
	nodes := []*node{startNode(t, "-node.job=1ms"), startNode(t, "-node.job=1ms"), startNode(t, "-node.job=1ms")}
	for _, how := range []string{"full", "closed"} {
		conn := connectTo(t, plaintext, append(nodes, startNode(t, "-node.refuses", how))...)
		// The node that refuses may connect long before the others. Waiting for one of
		// them uses up retries, so it has a Client of its own.
		probe := remote.NewClient[int, string](conn, "pool")
		require.Eventually(t, func() bool { return errOf(probe.Process(t.Context(), 0)) == nil }, time.Minute, time.Millisecond)
		l := startLoad(remote.NewClient[int, string](conn, "pool"))
		l.await(500)
		l.stop()
		assert.Empty(t, l.errs, how)
	}
}

func TestOnLoopbackARollingRestartLosesNoCall(t *testing.T) {
	nodes := []*node{startNode(t, "-node.job=5ms"), startNode(t, "-node.job=5ms"), startNode(t, "-node.job=5ms")}
	l := startLoad(dial(t, plaintext, nodes...))
	for _, n := range nodes[:3] {
		<-n.started
		n.stop()
		restarted := startNode(t, "-node.job=5ms")
		n.route.Store(&restarted.address)
		<-restarted.started
		nodes = append(nodes, restarted)
	}
	l.stop()
	assert.Empty(t, l.errs)
	assertEachRanOnce(t, l, nodes...)
}

func TestTLSServesOnlyAClientThatTrustsTheNode(t *testing.T) {
	n := startNode(t, "-node.tls")
	trusted := x509.NewCertPool()
	trusted.AddCert(testCertificate().Leaf)
	trusting := func(roots *x509.CertPool) grpc.DialOption {
		return grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, ""))
	}
	assert.NoError(t, errOf(dial(t, trusting(trusted), n).Process(t.Context(), 1)))
	assert.ErrorContains(t, errOf(dial(t, trusting(x509.NewCertPool()), n).Process(t.Context(), 2)), "certificate")
	assert.Equal(t, codes.Unavailable, status.Code(errOf(dial(t, plaintext, n).Process(t.Context(), 3))))
}
