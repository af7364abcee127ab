package remote_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

// connect serves what register adds, in memory, so that it runs on virtual time.
func connect(t *testing.T, register func(*grpc.Server), serverOpts []grpc.ServerOption, dialOpts ...grpc.DialOption) *grpc.ClientConn {
	listener, server := bufconn.Listen(1<<20), grpc.NewServer(append(remote.ServerOptions(), serverOpts...)...)
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///memory", slices.Concat(remote.DialOptions(), dialOpts, []grpc.DialOption{
		plaintext, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	})...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func serve[In, Out any](t *testing.T, f func(context.Context, In) (Out, error), opts ...tunny.Option) (*remote.Client[In, Out], *grpc.ClientConn) {
	pool := tunny.NewFuncOf(2, f, append(opts, tunny.WithErrorHandler(func(error) {}))...)
	t.Cleanup(pool.Close)
	conn := connect(t, func(s *grpc.Server) { remote.Register(s, "pool", pool) }, nil)
	return remote.NewClient[In, Out](conn, "pool"), conn
}

// bare is a worker that is no pool.
type bare[In, Out any] func(context.Context, In) (Out, error)

func (f bare[In, Out]) Process(ctx context.Context, in In) (Out, error) { return f(ctx, in) }

func echo[T any](_ context.Context, in T) (T, error) { return in, nil }

func errOf[T any](_ T, err error) error { return err }

// across returns what a client gets when its job returns err.
func across(t *testing.T, err error) error {
	client, _ := serve(t, func(context.Context, int) (int, error) { return 0, err })
	return errOf(client.Process(t.Context(), 0))
}

func TestAClientIsAWorkerForALocalPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, func(_ context.Context, word string) (map[string]int, error) {
			return map[string]int{word: len(word)}, nil
		})
		cluster := tunny.NewFuncOf(4, client.Process)
		defer cluster.Close()
		outs, err := cluster.Map(t.Context(), []string{"a", "<é>", ""})
		require.NoError(t, err)
		assert.Equal(t, []map[string]int{{"a": 1}, {"<é>": 4}, {"": 0}}, outs)
	})
}

func TestTheDeadlineAndTheCancelReachTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := make(chan time.Duration, 2)
		client, _ := serve(t, func(ctx context.Context, _ int) (int, error) {
			begin := time.Now()
			deadline, _ := ctx.Deadline()
			seen <- time.Until(deadline)
			<-ctx.Done()
			seen <- time.Since(begin)
			return 0, nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, errOf(client.Process(ctx, 0)))
		assert.Equal(t, []time.Duration{time.Minute, time.Minute}, []time.Duration{<-seen, <-seen})

		ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
		time.AfterFunc(time.Second, cancel)
		assert.Same(t, context.Canceled, errOf(client.Process(ctx, 0)))
		assert.Equal(t, []time.Duration{time.Minute, time.Second}, []time.Duration{<-seen, <-seen})
	})
}

func TestALongSilentJobOutlastsThePings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := serve(t, func(context.Context, int) (int, error) {
			time.Sleep(10 * time.Minute)
			return 0, nil
		})
		assert.NoError(t, errOf(client.Process(t.Context(), 0)))
	})
}

func TestKnownErrorsCrossTheWireBareOrWrapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, known := range []error{
			tunny.ErrPoolNotRunning, tunny.ErrJobNotFunc, tunny.ErrWorkerClosed, tunny.ErrJobTimedOut,
			tunny.ErrOverloaded, tunny.ErrWorkerBroken, tunny.ErrStalled, context.Canceled, context.DeadlineExceeded,
		} {
			assert.Equal(t, known, across(t, known))
			wrapped := across(t, fmt.Errorf("inner: %w", known))
			assert.ErrorIs(t, wrapped, known)
			assert.EqualError(t, wrapped, "inner: "+known.Error())
		}
	})
}

func TestAJobsErrorKeepsItsTextAndIsNoTransportFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, own := range []error{
			errors.New("100% é\n\x00 %20"), errors.New(""), errors.New(tunny.ErrOverloaded.Error()),
			errors.New(strings.Repeat("é", 2000)), status.Error(codes.Unavailable, "the job's own backend"),
		} {
			err := across(t, own)
			assert.EqualError(t, err, own.Error())
			assert.ErrorAs(t, err, new(*remote.Error))
			assert.NotErrorIs(t, err, tunny.ErrOverloaded)
			assert.Equal(t, codes.Unknown, status.Code(err))
		}
	})
}

func TestAnErrorTooLongOrNotUTF8StillArrivesAsTheJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var own *remote.Error
		require.ErrorAs(t, across(t, errors.New("\xff"+strings.Repeat("x", 20<<20))), &own)
		assert.Regexp(t, `^\x{FFFD}x+… \(\d+ more bytes\)$`, own.Message)
	})
}

func TestAPanicCrossesWithoutItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer slog.SetDefault(slog.Default())
		var logged bytes.Buffer
		slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
		classic := tunny.NewFunc(1, func(any) any { panic("kaboom") })
		defer classic.Close()
		explode := func(context.Context, int) (int, error) { return 0, classic.Process(nil).(error) }
		pooled, _ := serve(t, explode)
		conn := connect(t, func(s *grpc.Server) { remote.Register(s, "bare", bare[int, int](explode)) }, nil)
		for _, client := range []*remote.Client[int, int]{pooled, remote.NewClient[int, int](conn, "bare")} {
			assert.Equal(t, &tunny.PanicError{Value: "kaboom"}, errOf(client.Process(t.Context(), 0)))
		}
		assert.Regexp(t, `tunny/remote: panic.*remote_test\.go`, logged.String())
		assert.ErrorIs(t, across(t, fmt.Errorf("inner: %w", &tunny.PanicError{Value: context.Canceled})), context.Canceled)
	})
}

func TestBadInputGetsAClearErrorAndTheServerGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, conn := serve(t, func(_ context.Context, in string) (string, error) {
			return strings.NewReplacer("huge", strings.Repeat("x", 5<<20), "binary", "\xff").Replace(in), nil
		})
		ctx := t.Context()
		for want, err := range map[string]error{
			"InvalidArgument desc = decoding the input":        errOf(remote.NewClient[int, string](conn, "pool").Process(ctx, 1)),
			"decoding the input: invalid character":            conn.Invoke(ctx, "/tunny.remote.pool/Process", wrapperspb.Bytes([]byte("{,")), new(wrapperspb.BytesValue)),
			"decoding the result":                              errOf(remote.NewClient[string, int](conn, "pool").Process(ctx, "a")),
			"encoding the input: json: unsupported":            errOf(remote.NewClient[func(), int](conn, "pool").Process(ctx, func() {})),
			"encoding the input: a string is not valid UTF-8":  errOf(client.Process(ctx, "\xff")),
			"encoding the result: a string is not valid UTF-8": errOf(client.Process(ctx, "binary")),
			"larger than max":                                  errOf(client.Process(ctx, strings.Repeat("x", 5<<20))),
			"ResourceExhausted":                                errOf(client.Process(ctx, "huge")),
			`"no/such pool": rpc error: code = Unimplemented`:  errOf(remote.NewClient[int, int](conn, "no/such pool").Process(ctx, 1)),
			`"": rpc error: code = Unimplemented`:              errOf(remote.NewClient[int, int](conn, "").Process(ctx, 1)),
		} {
			assert.ErrorContains(t, err, want)
			assert.NotErrorAs(t, err, new(*remote.Error))
			assert.NotErrorIs(t, err, tunny.ErrOverloaded)
		}
		assert.NoError(t, errOf(client.Process(ctx, "a")))
	})
}

type gobCodec struct{}

func (gobCodec) Marshal(value any) ([]byte, error) {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(value)
	return data.Bytes(), err
}

func (gobCodec) Unmarshal(data []byte, into any) error {
	return gob.NewDecoder(bytes.NewReader(data)).Decode(into)
}

func TestAnotherCodecLeavesTheHostsServicesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "any text/will do é"
		codec := remote.WithCodec(gobCodec{})
		conn := connect(t, func(s *grpc.Server) {
			remote.Register(s, name, bare[string, string](echo[string]), codec)
			grpc_health_v1.RegisterHealthServer(s, health.NewServer())
		}, nil)
		out, err := remote.NewClient[string, string](conn, name, codec).Process(t.Context(), "\xff")
		require.NoError(t, err)
		assert.Equal(t, "\xff", out)
		assert.NoError(t, errOf(grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))))
	})
}

func TestTheHostsInterceptorsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var methods []string
		conn := connect(t, func(s *grpc.Server) { remote.Register(s, "pool", bare[int, int](echo[int])) },
			[]grpc.ServerOption{grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
				if methods = append(methods, info.FullMethod); len(methods) > 2 {
					return nil, status.Error(codes.PermissionDenied, "enough")
				}
				return next(ctx, request)
			})},
			grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				methods = append(methods, method)
				return next(ctx, method, request, reply, conn, opts...)
			}))
		client := remote.NewClient[int, int](conn, "pool")
		require.NoError(t, errOf(client.Process(t.Context(), 1)))
		assert.Equal(t, codes.PermissionDenied, status.Code(errOf(client.Process(t.Context(), 1))))
		assert.Equal(t, slices.Repeat([]string{"/tunny.remote.pool/Process"}, 4), methods)
	})
}

func TestBadArgumentsPanicByName(t *testing.T) {
	worker := bare[int, int](echo[int])
	assert.PanicsWithValue(t, "remote: name is empty", func() { remote.Register(grpc.NewServer(), "", worker) })
	assert.PanicsWithValue(t, "remote: w is nil", func() { remote.Register[int, int](grpc.NewServer(), "pool", nil) })
	assert.PanicsWithValue(t, "remote: conn is nil", func() { remote.NewClient[int, int](nil, "pool") })
	assert.PanicsWithValue(t, "remote: WithCodec: codec is nil", func() { remote.WithCodec(nil) })
}
