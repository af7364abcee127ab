package remote_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

const usualJob = 10 * time.Millisecond

var errJob = errors.New("the job failed")

// A behaviour says how long a job takes, and how it ends.
type behaviour func(*rand.Rand) (time.Duration, error)

func taking(d time.Duration) behaviour {
	return func(*rand.Rand) (time.Duration, error) { return d, nil }
}

// failing fails that share of the jobs quickly, and leaves the rest to b.
func (b behaviour) failing(share float64) behaviour {
	return func(r *rand.Rand) (time.Duration, error) {
		if r.Float64() < share {
			return 100 * time.Microsecond, errJob
		}
		return b(r)
	}
}

func (b behaviour) slower(times int) behaviour {
	return func(r *rand.Rand) (time.Duration, error) {
		d, err := b(r)
		return time.Duration(times) * d, err
	}
}

var (
	steady = taking(usualJob)

	// Of these jobs, one in twenty takes over five times the median, and one under a fifth of it.
	varied behaviour = func(r *rand.Rand) (time.Duration, error) {
		return time.Duration(float64(usualJob) * math.Exp(r.NormFloat64())), nil
	}
	sometimesLong behaviour = func(r *rand.Rand) (time.Duration, error) {
		if r.IntN(10) == 0 {
			return 100 * usualJob, nil
		}
		return usualJob, nil
	}

	faults = map[string]func(behaviour) behaviour{
		"failing": func(b behaviour) behaviour { return b.failing(1) },
		"slow":    func(b behaviour) behaviour { return b.slower(50) },
	}
)

// A quartet is four nodes whose behaviour can change.
type quartet struct {
	*network
	client *remote.Client[string, int]

	mu         sync.Mutex
	behaviours [4]behaviour
	calls      [4]int
}

func newQuartet(t *testing.T, b behaviour) *quartet {
	q := &quartet{network: newNetwork(t), behaviours: [4]behaviour{b, b, b, b}}
	random := rand.New(rand.NewPCG(1, 2))
	for node := range 4 {
		q.serve(node, q.pool(1024, func(ctx context.Context) (int, error) {
			q.mu.Lock()
			q.calls[node]++
			d, failure := q.behaviours[node](random)
			q.mu.Unlock()
			_, err := sleep(node, d)(ctx)
			return node, errors.Join(failure, err)
		}))
	}
	q.client = q.network.client(4)
	return q
}

func (q *quartet) set(node int, b behaviour) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.behaviours[node] = b
}

// shares makes that many calls in all, and returns the share that each node got.
func (q *quartet) shares(callers, calls int, patience time.Duration) (shares [4]float64) {
	q.mu.Lock()
	before := q.calls
	q.mu.Unlock()
	var made atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for made.Add(1) <= int64(calls) {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				_, _ = q.client.Process(ctx, "")
				cancel()
			}
		})
	}
	running.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	for node := range shares {
		shares[node] = float64(q.calls[node]-before[node]) / float64(calls)
	}
	return shares
}

const patient = 24 * time.Hour

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestABadNodeGetsUnderATwentiethOfTheCalls(t *testing.T) {
	for fault, spoil := range faults {
		for jobs, b := range map[string]behaviour{"steady": steady, "varied": varied, "bad inputs": steady.failing(0.2)} {
			for _, callers := range []int{1, 16} {
				inBubble(t, fmt.Sprint(fault, ", ", jobs, ", ", callers), func(t *testing.T) {
					q := newQuartet(t, b)
					q.set(0, spoil(b))
					assert.Less(t, q.shares(callers, 600, patient)[0], 0.05)
				})
			}
		}
	}
}

func TestANodeThatGoesBadIsSoonAvoided(t *testing.T) {
	for fault, spoil := range faults {
		inBubble(t, fault, func(t *testing.T) {
			q := newQuartet(t, steady)
			q.shares(1, 300, patient)
			q.set(0, spoil(steady))
			assert.Less(t, q.shares(1, 300, patient)[0], 0.05)
		})
	}
}

func TestAFailingNodeIsAvoidedHoweverBusyTheOthersAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuartet(t, taking(time.Minute))
		q.set(0, steady.failing(1))
		var callers sync.WaitGroup
		for range 600 {
			callers.Go(func() { _, _ = q.client.Process(t.Context(), "") })
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
		assert.Less(t, q.calls[0], 10)
	})
}

func TestANodeThatFailsHalfItsJobsGetsFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuartet(t, steady)
		q.set(0, steady.failing(0.5))
		assert.Less(t, q.shares(4, 2000, patient)[0], 0.1)
	})
}

func TestANodeOnWhichCallsTimeOutIsAvoided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuartet(t, steady)
		q.set(0, taking(time.Hour))
		assert.Less(t, q.shares(1, 300, time.Second)[0], 0.05)
	})
}

func TestANodeHasItsShareWithinTenSecondsOfMending(t *testing.T) {
	for fault, spoil := range faults {
		for _, callers := range []int{1, 8} {
			inBubble(t, fmt.Sprint(fault, ", ", callers), func(t *testing.T) {
				b := taking(100 * time.Millisecond)
				q := newQuartet(t, b)
				q.set(0, spoil(b))
				q.shares(callers, 150*callers, patient)
				q.set(0, b)
				q.shares(callers, 100*callers, patient) // ten seconds' worth
				assert.InDelta(t, 0.25, q.shares(callers, 20*callers, patient)[0], 0.06)
			})
		}
	}
}

func TestANodeIsTriedAgainThoughItsTrialNeverEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := taking(100 * time.Millisecond)
		q := newQuartet(t, b)
		q.set(0, b.failing(1))
		q.shares(16, 160, patient)
		q.set(0, taking(time.Hour))
		load := startCallers(q.client, 16, 200)
		time.Sleep(6 * time.Second)
		q.set(0, b)
		assert.Greater(t, load.wait().byNode[0], 100)
	})
}

func TestEqualNodesShareTheCallsEvenly(t *testing.T) {
	for jobs, b := range map[string]behaviour{
		"steady": steady, "varied": varied, "sometimes long": sometimesLong,
		"a few bad inputs": steady.failing(0.02), "many bad inputs": steady.failing(0.5), "only bad inputs": steady.failing(1),
	} {
		// Among many callers, a node that drew long jobs has more in flight, and rightly gets fewer.
		for callers, tolerance := range map[int]float64{1: 0.03, 16: 0.2} {
			inBubble(t, fmt.Sprint(jobs, ", ", callers), func(t *testing.T) {
				shares := newQuartet(t, b).shares(callers, 800, patient)
				assert.InDeltaSlice(t, []float64{0.25, 0.25, 0.25, 0.25}, shares[:], tolerance)
			})
		}
	}
}

func TestJobsTooQuickForTheClockAreSharedEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, [4]float64{0.25, 0.25, 0.25, 0.25}, newQuartet(t, taking(0)).shares(1, 40, patient))
	})
}

func TestNodesThatDifferALittleShareOneCallersCallsEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuartet(t, steady)
		q.set(0, taking(usualJob*13/10))
		assert.Equal(t, [4]float64{0.25, 0.25, 0.25, 0.25}, q.shares(1, 200, patient))
	})
}

func TestAChangeThatAllNodesShareCountsAgainstNone(t *testing.T) {
	for fault, spoil := range faults {
		inBubble(t, fault, func(t *testing.T) {
			q := newQuartet(t, steady)
			for _, b := range []behaviour{steady, spoil(steady), steady} {
				for node := range 4 {
					q.set(node, b)
				}
				shares := q.shares(1, 200, patient)
				assert.InDeltaSlice(t, []float64{0.25, 0.25, 0.25, 0.25}, shares[:], 0.02)
			}
		})
	}
}

func TestASlowerNodeHelpsOnceTheOthersAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQuartet(t, steady)
		q.set(0, steady.slower(3))
		assert.Less(t, q.shares(1, 300, patient)[0], 0.03)
		assert.Greater(t, q.shares(64, 1500, patient)[0], 0.03)
	})
}

func TestOnePoolsFailuresDoNotCountAgainstAnotherOnTheSameNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveHealthy(0, usualJob)
		n.start(1, func(s *grpc.Server) {
			remote.Register(s, "pool", n.pool(1, sleep(1, usualJob)))
			remote.Register(s, "new", n.pool(1, sleep(1, usualJob)))
		})
		conn := n.dial(2)
		require.Less(t, len(startCallers(remote.NewClient[string, int](conn, "new"), 1, 200).wait().errs), 10)
		assert.Equal(t, map[int]int{0: 10, 1: 10}, startCallers(remote.NewClient[string, int](conn, "pool"), 1, 20).wait().byNode)
	})
}

func TestFailuresThatAllNodesShareSendNoFloodToANewNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, jobTime = 64, time.Minute
		n := newNetwork(t)
		var pools []*tunny.PoolOf[string, int]
		for node := range 4 {
			var jobs atomic.Int64
			pools = append(pools, n.pool(callers, func(context.Context) (int, error) {
				time.Sleep(jobTime)
				if jobs.Add(1)%2 == 0 {
					return node, errJob
				}
				return node, nil
			}))
		}
		for node := range 3 {
			n.serve(node, pools[node])
		}
		client := n.client(4)
		startCallers(client, 12, 20).wait()
		n.serve(3, pools[3])
		time.Sleep(2 * time.Second) // for the client to connect
		load := startCallers(client, callers, 1)
		synctest.Wait()
		assert.Equal(t, callers/4, pools[3].Stats().Busy)
		load.wait()
	})
}

// slowSender holds a call between its headers and its input, as a busy scheduler may.
type slowSender struct{}

func (slowSender) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (slowSender) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (slowSender) HandleConn(context.Context, stats.ConnStats)                       {}

func (slowSender) HandleRPC(_ context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.OutHeader); ok {
		time.Sleep(time.Microsecond)
	}
}

func TestANodeThatFailsCallsBeforeTheirInputIsSentIsAvoided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.start(0, func(*grpc.Server) {}) // it has no such pool
		n.serveHealthy(1, usualJob)
		client := n.client(2, grpc.WithStatsHandler(slowSender{}))
		assert.Less(t, len(startCallers(client, 1, 200).wait().errs), 10)
	})
}
