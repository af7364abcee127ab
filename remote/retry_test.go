package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
)

func retrying(code string) grpc.DialOption {
	return grpc.WithDefaultServiceConfig(fmt.Sprintf(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3,
"initialBackoff": "1s", "maxBackoff": "1s", "backoffMultiplier": 1, "retryableStatusCodes": [%q]}}]}`, code))
}

// abortAfterwards is an interceptor whose transaction fails once the handler has run.
var abortAfterwards = grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	_, _ = next(ctx, request)
	return nil, status.Error(codes.Aborted, "conflict")
})

// failsRunningOnce makes two calls, since a connection's first takes a path of its own.
func failsRunningOnce(t *testing.T, n *network, opts ...grpc.DialOption) (err error) {
	client := n.client(1, opts...)
	for range 2 {
		before := n.jobs.Load()
		err = errOf(client.Process(t.Context(), ""))
		require.Error(t, err)
		assert.EqualValues(t, 1, n.jobs.Load()-before)
	}
	return err
}

func TestAJobThatReturnsAnInnerPoolsRefusalRunsOnce(t *testing.T) {
	for _, inner := range []error{tunny.ErrOverloaded, tunny.ErrPoolNotRunning} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			n.serve(0, n.pool(1, func(context.Context) (int, error) { return 0, inner }))
			assert.Same(t, inner, failsRunningOnce(t, n))
		})
	}
}

func TestAJobRunsOnceAmongRealRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, runs := newNetwork(t), make([]int, 400)
		pool := tunny.NewFuncOf(1, func(_ context.Context, in string) (int, error) {
			runs[len(in)]++
			time.Sleep(time.Millisecond)
			return 0, tunny.ErrOverloaded
		}, tunny.WithMaxWaiting(1))
		n.serve(0, pool)
		cluster := tunny.NewFuncOf(8, n.client(1).Process, tunny.WithErrorHandler(func(error) {}))
		for id := range runs {
			require.NoError(t, cluster.Go(t.Context(), strings.Repeat("x", id)))
		}
		cluster.Close()
		pool.Close()
		assert.Positive(t, pool.Stats().Rejected)
		assert.Subset(t, []int{0, 1}, runs)
		assert.Greater(t, n.attempts.Load(), int64(len(runs)), "the real refusals are retried")
	})
}

func TestARefusalIsRetriedAfterOtherJobsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool := n.pool(1, func(context.Context) (int, error) { return 0, errors.New("failed") }, tunny.WithMaxWaiting(0))
		n.serve(0, pool)
		client := n.client(1)
		require.EqualError(t, errOf(client.Process(t.Context(), "")), "failed")
		pool.SetSize(0)
		require.Same(t, tunny.ErrOverloaded, errOf(client.Process(t.Context(), "")))
		assert.EqualValues(t, 1+5, n.attempts.Load())
	})
}

func TestAWorkerThatIsNoPoolIsCalledOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serve(0, bare[string, int](func(context.Context, string) (int, error) {
			n.jobs.Add(1)
			return 0, tunny.ErrOverloaded
		}))
		assert.Same(t, tunny.ErrOverloaded, failsRunningOnce(t, n))
	})
}

// twoSteps does work of its own before it calls the pool that it embeds.
type twoSteps struct {
	*tunny.PoolOf[string, int]
	first func()
}

func (w *twoSteps) Process(ctx context.Context, in string) (int, error) {
	w.first()
	return w.PoolOf.Process(ctx, in)
}

func TestAWorkerThatEmbedsAPoolIsCalledOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serve(0, &twoSteps{n.pool(0, sleep(0, 0), tunny.WithMaxWaiting(0)), func() { n.jobs.Add(1) }})
		assert.Same(t, tunny.ErrOverloaded, failsRunningOnce(t, n))
	})
}

func TestAJobThatShutdownCutsShortIsNotSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool := n.pool(1, sleep(0, time.Hour))
		n.serve(0, pool)
		y := startCallers(n.client(1), 1, 1)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		time.Sleep(time.Second)
		require.Error(t, pool.Shutdown(ctx))
		assert.Equal(t, []error{tunny.ErrPoolNotRunning}, y.wait().errs)
		assert.EqualValues(t, 1, n.attempts.Load())
	})
}

func TestAJobWhoseResultIsTooLargeRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, grpc.MaxSendMsgSize(1))
		n.serveHealthy(0, 0)
		assert.Equal(t, codes.ResourceExhausted, status.Code(failsRunningOnce(t, n)))
	})
}

func TestAJobRunsOnceThoughAnInterceptorAbortsIt(t *testing.T) {
	for _, opts := range [][]grpc.DialOption{nil, {retrying("ABORTED")}} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t, abortAfterwards)
			n.serveHealthy(0, 0)
			assert.ErrorContains(t, failsRunningOnce(t, n, opts...), "code = Aborted desc = conflict")
		})
	}
}

func TestAJobOnAKilledNodeRunsOnceWhateverTheRetryPolicy(t *testing.T) {
	for _, opts := range [][]grpc.DialOption{nil, {retrying("UNAVAILABLE")}} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			client := n.client(1, opts...)
			server := n.serveHealthy(0, time.Hour)
			for kills := range 2 {
				y := startCallers(client, 1, 1)
				time.Sleep(time.Minute)
				server.Stop()
				server = n.serveHealthy(0, time.Hour)
				require.Len(t, y.wait().errs, 1)
				assert.Equal(t, codes.Unavailable, status.Code(y.errs[0]))
				assert.EqualValues(t, kills+1, n.jobs.Load())
				time.Sleep(time.Minute)
			}
		})
	}
}

func TestTheHostsOtherServicesAreNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, abortAfterwards)
		n.start(0, func(s *grpc.Server) { grpc_health_v1.RegisterHealthServer(s, health.NewServer()) })
		_, err := grpc_health_v1.NewHealthClient(n.dial(1)).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		assert.Equal(t, codes.Aborted, status.Code(err))
		assert.EqualValues(t, 1, n.attempts.Load())
	})
}

func TestALargeInputIsRetriedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool, client := n.serveRefusing(0, "full"), n.client(1)
		require.Error(t, errOf(client.Process(t.Context(), "")))
		time.AfterFunc(time.Microsecond, func() { pool.SetSize(1) })
		assert.NoError(t, errOf(client.Process(t.Context(), strings.Repeat("x", 1<<20))))
	})
}
