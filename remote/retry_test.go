package remote_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// failsRunningOnce makes two calls, since a connection's first comes before its service config.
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

func TestALargeInputIsRetriedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool, client := n.serveRefusing(0, "full"), n.client(1)
		require.Error(t, errOf(client.Process(t.Context(), "")))
		time.AfterFunc(time.Microsecond, func() { pool.SetSize(1) })
		assert.NoError(t, errOf(client.Process(t.Context(), strings.Repeat("x", 1<<20))))
	})
}

func TestARefusedCallIsRetriedOnAConnectionWithoutOurOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool := n.serveRefusing(0, "full")
		conn, err := grpc.NewClient("test:///", n.dialOptions(1)...)
		require.NoError(t, err)
		defer conn.Close()
		time.AfterFunc(time.Microsecond, func() { pool.SetSize(1) })
		assert.NoError(t, errOf(remote.NewClient[string, int](conn, "pool").Process(t.Context(), "")))
		assert.EqualValues(t, 2, n.attempts.Load())
	})
}

func TestADeadlineEndsThePauseBeforeARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveRefusing(0, "full")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		begin := time.Now()
		assert.Equal(t, context.DeadlineExceeded, errOf(n.client(1).Process(ctx, "")))
		assert.Equal(t, 10*time.Millisecond, time.Since(begin))
	})
}

func TestWhenAllNodesAreFullRetriesStayUnderAFifthOfTheCalls(t *testing.T) {
	for _, callers := range []int{1, 16, 200} {
		synctest.Test(t, func(t *testing.T) {
			const calls = 1600
			n := newNetwork(t)
			n.serveRefusing(0, "full")
			n.serveRefusing(1, "full")
			require.Len(t, startCallers(n.client(2), callers, calls/callers).wait().errs, calls)
			assert.Less(t, n.attempts.Load(), int64(calls+calls/5), callers)
		})
	}
}

func TestRetriesResumeSoonAfterAnOverload(t *testing.T) {
	for name, afterwards := range map[string]func(*remote.Client[string, int]){
		"25 calls":    func(client *remote.Client[string, int]) { startCallers(client, 25, 1).wait() },
		"two seconds": func(*remote.Client[string, int]) { time.Sleep(2 * time.Second) },
	} {
		inBubble(t, name, func(t *testing.T) {
			n := newNetwork(t)
			pool, client := n.serveRefusing(0, "full"), n.client(1)
			startCallers(client, 16, 30).wait()
			pool.SetSize(64)
			afterwards(client)
			pool.SetSize(0)
			time.AfterFunc(time.Microsecond, func() { pool.SetSize(1) })
			assert.NoError(t, errOf(client.Process(t.Context(), "")))
		})
	}
}

func TestAWholeBurstIsRetriedTenSecondsAfterAnOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		pool, client := n.serveRefusing(0, "full"), n.client(1)
		startCallers(client, 16, 30).wait()
		time.Sleep(10 * time.Second)
		time.AfterFunc(time.Microsecond, func() { pool.SetSize(100) })
		assert.Empty(t, startCallers(client, 100, 1).wait().errs)
	})
}

func TestRetriesThatSucceedGoOnUnderABalancerThatNeverLearns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		for node := range 3 {
			n.serveHealthy(node, time.Millisecond)
		}
		n.serveRefusing(3, "full")
		client := n.client(4, grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))
		assert.Empty(t, startCallers(client, 1, 1000).wait().errs)
		assert.Greater(t, n.attempts.Load(), int64(1250))
	})
}

func TestARetryGoesToANodeThatWasAvoidedRatherThanOneThatJustRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		first, second, client := n.serveRefusing(0, "full"), n.serveRefusing(1, "full"), n.client(2)
		for range 3 {
			first.SetSize(1)
			second.SetSize(0)
			assert.Empty(t, startCallers(client, 1, 50).wait().errs)
			first, second = second, first
		}
	})
}
