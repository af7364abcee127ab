package remote_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// aborting is another service of the host, which fails every call.
type aborting struct {
	grpc_health_v1.UnimplementedHealthServer
	calls atomic.Int64
}

func (s *aborting) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return nil, s.Watch(nil, nil)
}

func (s *aborting) Watch(*grpc_health_v1.HealthCheckRequest, grpc_health_v1.Health_WatchServer) error {
	s.calls.Add(1)
	return status.Error(codes.Aborted, "conflict")
}

func checkHealth(t *testing.T, conn *grpc.ClientConn) error {
	return errOf(grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest)))
}

func TestAnotherServicesCallsAndStreamsRunOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, other := newNetwork(t), new(aborting)
		n.start(0, func(s *grpc.Server) { grpc_health_v1.RegisterHealthServer(s, other) })
		conn := n.dial(1)
		assert.Equal(t, codes.Aborted, status.Code(checkHealth(t, conn)))
		stream, err := grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		require.NoError(t, err)
		assert.Equal(t, codes.Aborted, status.Code(errOf(stream.Recv())))
		assert.EqualValues(t, 2, other.calls.Load())
	})
}

func TestAnotherServiceKeepsItsOwnRetriesWhileThePoolsAreFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, other := newNetwork(t), new(aborting)
		n.start(0, func(s *grpc.Server) {
			remote.Register(s, "pool", n.pool(0, sleep(0, 0), refusalOptions("full")...))
			grpc_health_v1.RegisterHealthServer(s, other)
		})
		conn := n.dial(1, releasedConfig("tunny_least_request"))
		require.Len(t, startCallers(remote.NewClient[string, int](conn, "pool"), 1, 200).wait().errs, 200)
		require.Error(t, checkHealth(t, conn))
		assert.EqualValues(t, 5, other.calls.Load())
	})
}

func TestAnotherServiceDoesNotWaitForTheSlowestNodeToConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.dialTime = func(node int) time.Duration { return time.Duration(node) * time.Hour }
		n.start(0, func(s *grpc.Server) { grpc_health_v1.RegisterHealthServer(s, health.NewServer()) })
		begin := time.Now()
		require.NoError(t, checkHealth(t, n.dial(2)))
		assert.Zero(t, time.Since(begin))
	})
}

func TestAnInterceptorMayCallAnotherServiceAfterARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.start(0, func(s *grpc.Server) {
			remote.Register(s, "pool", n.pool(0, sleep(0, 0), refusalOptions("full")...))
			grpc_health_v1.RegisterHealthServer(s, health.NewServer())
		})
		client := n.client(1, grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			err := next(ctx, method, request, reply, conn, opts...)
			if method != grpc_health_v1.Health_Check_FullMethodName {
				assert.NoError(t, errOf(grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))))
			}
			return err
		}))
		assert.Same(t, tunny.ErrOverloaded, errOf(client.Process(t.Context(), "")))
	})
}

// drainingProxy answers the first call of its first connection with GOAWAY, and
// passes later connections on.
type drainingProxy struct {
	net.Listener
	drained atomic.Bool
}

func (p *drainingProxy) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil || p.drained.Swap(true) {
		return conn, err
	}
	go sendAway(conn)
	return p.Listener.Accept()
}

// sendAway ignores errors, since any of them fails the call under test.
func sendAway(conn net.Conn) {
	defer conn.Close()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	frames := http2.NewFramer(conn, conn)
	_ = frames.WriteSettings()
	for {
		frame, err := frames.ReadFrame()
		if err != nil || frame.Header().Type == http2.FrameData {
			break
		}
	}
	_ = frames.WriteGoAway(0, http2.ErrCodeNo, nil)
	_, _ = io.Copy(io.Discard, conn)
}

func TestGRPCResendsACallThatNoServerSaw(t *testing.T) {
	process := func(in string) func(*testing.T, *grpc.ClientConn) error {
		return func(t *testing.T, conn *grpc.ClientConn) error {
			return errOf(remote.NewClient[string, int](conn, "pool").Process(t.Context(), in))
		}
	}
	for name, call := range map[string]func(*testing.T, *grpc.ClientConn) error{
		"another service": checkHealth, "a pool": process(""), "a large input": process(strings.Repeat("x", 1<<20)),
	} {
		for _, opts := range [][]grpc.DialOption{nil, {retrying("UNAVAILABLE")}} {
			inBubble(t, name, func(t *testing.T) {
				n := newNetwork(t)
				server, proxy := grpc.NewServer(n.serverOpts...), &drainingProxy{Listener: n.listen(0)}
				remote.Register(server, "pool", n.pool(1, sleep(0, 0)))
				grpc_health_v1.RegisterHealthServer(server, health.NewServer())
				go func() { _ = server.Serve(proxy) }()
				defer server.Stop()
				assert.NoError(t, call(t, n.dial(1, opts...)))
				assert.EqualValues(t, 1, n.attempts.Load())
			})
		}
	}
}
