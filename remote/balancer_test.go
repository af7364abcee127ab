package remote_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

func TestCallsGoPastANodeThatRefusesThem(t *testing.T) {
	for _, how := range []string{"full", "closed"} {
		for _, load := range []struct {
			clients, callers int
			jobTime          time.Duration
		}{{1, 1, 10 * time.Millisecond}, {1, 32, 10 * time.Millisecond}, {32, 1, 10 * time.Millisecond}, {1, 32, 5 * time.Second}} {
			t.Run(fmt.Sprint(how, load), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					const calls = 320
					n, y := newNetwork(t), startCallers(nil, 0, 0)
					for node := range 3 {
						n.serveHealthy(node, load.jobTime)
					}
					n.serveRefusing(3, how)
					for range load.clients {
						client := n.client(4)
						for range load.callers {
							y.call(client, calls/load.clients/load.callers)
						}
					}
					assert.Empty(t, y.wait().errs)
					assert.EqualValues(t, calls, n.jobs.Load())
					assert.Less(t, n.attempts.Load(), int64(calls*3/2))
				})
			})
		}
	}
}

func TestANodeThatRefusedGetsOneCallOnTrialAndNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The delay lets a whole burst arrive before the first refusal is back.
		n := newNetwork(t, grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			time.Sleep(time.Millisecond)
			return next(ctx, request)
		}))
		n.serveHealthy(0, time.Second)
		pool, client := n.serveRefusing(1, "closed"), n.client(2)
		require.Empty(t, startCallers(client, 64, 1).wait().errs)
		before := pool.Stats().Rejected
		require.Empty(t, startCallers(client, 64, 1).wait().errs)
		assert.EqualValues(t, 1, pool.Stats().Rejected-before)
	})
}

func TestBusyNodesBesideAClosedOneLoseFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes, workers, jobTime, calls = 3, 4, 10 * time.Millisecond, 1500
		n, y, random := newNetwork(t), startCallers(nil, 0, 0), rand.New(rand.NewPCG(1, 2))
		for node := range nodes {
			n.serve(node, n.pool(workers, sleep(node, jobTime), tunny.WithMaxWaiting(workers)))
		}
		n.serveRefusing(nodes, "closed")
		client := n.client(nodes + 1)
		for range calls { // at random moments, and 85% of the capacity
			y.call(client, 1)
			time.Sleep(time.Duration(random.ExpFloat64() * float64(jobTime) / (0.85 * nodes * workers)))
		}
		assert.Less(t, len(y.wait().errs), calls/100)
	})
}

func TestPoolsOfUnequalSizeLoseFewCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const jobTime, calls = 10 * time.Millisecond, 1500
		n, y, random := newNetwork(t), startCallers(nil, 0, 0), rand.New(rand.NewPCG(1, 2))
		for node, workers := range []int{1, 3, 8} {
			n.serve(node, n.pool(workers, sleep(node, jobTime), tunny.WithMaxWaiting(workers)))
		}
		client := n.client(3)
		for range calls { // at random moments, and 80% of the capacity
			y.call(client, 1)
			time.Sleep(time.Duration(random.ExpFloat64() * float64(jobTime) / (0.8 * 12)))
		}
		assert.Less(t, len(y.wait().errs), calls/100)
		assert.Less(t, n.attempts.Load(), int64(calls*11/10))
	})
}

func TestANodeThatItsHealthServiceWithdrawsGetsNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, withdrawn := newNetwork(t), health.NewServer()
		withdrawn.Shutdown()
		for node, service := range []*health.Server{health.NewServer(), withdrawn} {
			n.start(node, func(s *grpc.Server) {
				remote.Register(s, "pool", n.pool(1, sleep(node, 0)))
				grpc_health_v1.RegisterHealthServer(s, service)
			})
		}
		client := n.client(2, grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"tunny_least_request": {}}], "healthCheckConfig": {}}`))
		assert.Equal(t, map[int]int{0: 10}, startCallers(client, 1, 10).wait().byNode)
		withdrawn.Resume()
		synctest.Wait()
		assert.Equal(t, map[int]int{0: 5, 1: 5}, startCallers(client, 1, 10).wait().byNode)
	})
}

func TestACallThatANodeShedsIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 100
		n := newNetwork(t)
		n.serve(0, n.pool(1, sleep(0, 10*time.Millisecond), tunny.WithShedding()))
		client := n.client(1)
		var callers sync.WaitGroup
		for range calls {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				_, _ = client.Process(ctx, "")
			})
			time.Sleep(3 * time.Millisecond)
		}
		callers.Wait()
		assert.Greater(t, n.attempts.Load(), int64(calls))
	})
}

func TestANodeThatHasRoomAgainGetsWorkAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveHealthy(0, time.Second)
		pool, client := n.serveRefusing(1, "full"), n.client(2)
		require.Empty(t, startCallers(client, 4, 60).wait().errs)
		pool.SetSize(4)
		time.Sleep(5 * time.Second)
		assert.Greater(t, startCallers(client, 4, 25).wait().byNode[1], 50)
	})
}

func TestAFullClusterAnswersErrOverloadedPromptly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveRefusing(0, "full")
		n.serveRefusing(1, "full")
		client := n.client(2)
		for range 30 {
			begin := time.Now()
			assert.Same(t, tunny.ErrOverloaded, errOf(client.Process(t.Context(), "")))
			assert.Less(t, time.Since(begin), 20*time.Millisecond)
		}
	})
}

func TestAtTwiceTheCapacityRetriesAddLittleLoadAndTheNodesStayBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes, workers, jobTime, calls = 4, 4, 10 * time.Millisecond, 2000
		n, y := newNetwork(t), startCallers(nil, 0, 0)
		for node := range nodes {
			n.serve(node, n.pool(workers, sleep(node, jobTime), tunny.WithMaxWaiting(workers)))
		}
		client := n.client(nodes)
		for range calls {
			y.call(client, 1)
			time.Sleep(jobTime / (2 * nodes * workers))
		}
		y.wait()
		assert.Less(t, n.attempts.Load(), int64(calls*12/10))
		assert.Greater(t, y.served, calls/2*9/10)
		for _, err := range y.errs {
			require.Same(t, tunny.ErrOverloaded, err)
		}
	})
}

func TestARollingRestartLosesNoCall(t *testing.T) {
	for _, down := range []time.Duration{100 * time.Millisecond, 180 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			const jobTime, apart = 10 * time.Millisecond, 200 * time.Millisecond
			n := newNetwork(t)
			servers := []*grpc.Server{n.serveHealthy(0, jobTime), n.serveHealthy(1, jobTime), n.serveHealthy(2, jobTime)}
			y := startCallers(n.client(3), 6, 100)
			for node, server := range servers {
				time.Sleep(apart - down)
				server.GracefulStop()
				time.Sleep(down)
				n.serveHealthy(node, jobTime)
			}
			assert.Empty(t, y.wait().errs)
		})
	}
}

func TestANodeThatWasDownForLongIsSoonUsedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		client := n.client(1)
		require.Error(t, errOf(client.Process(t.Context(), "")))
		time.Sleep(5 * time.Minute)
		n.serveHealthy(0, 0)
		time.Sleep(1300 * time.Millisecond)
		assert.NoError(t, errOf(client.Process(t.Context(), "")))
	})
}

func TestTheFirstCallsOfAConnectionSpreadOverTheNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.dialTime = func(node int) time.Duration { return time.Duration(node) * 20 * time.Millisecond }
		for node := range 3 {
			n.serveHealthy(node, time.Second)
		}
		begin := time.Now()
		y := startCallers(n.client(4), 64, 1).wait() // the fourth node is down
		for node := range 3 {
			assert.InDelta(t, 64/3, y.byNode[node], 8)
		}
		assert.Equal(t, 60*time.Millisecond+time.Second, time.Since(begin))
	})
}

func TestANodeThatNeverAnswersDelaysTheFirstCallsOnlyBriefly(t *testing.T) {
	for timeout, delay := range map[time.Duration]time.Duration{time.Minute: 100 * time.Millisecond, time.Second: 0} {
		synctest.Test(t, func(t *testing.T) {
			n := newNetwork(t)
			n.dialTime = func(node int) time.Duration { return time.Duration(node) * time.Hour }
			n.serveHealthy(0, 0)
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			begin := time.Now()
			require.NoError(t, errOf(n.client(2).Process(ctx, "")))
			assert.Equal(t, delay, time.Since(begin))
		})
	}
}
