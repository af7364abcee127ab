package remote

import (
	"sync"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
)

const (
	balancerName = "tunny_least_request" // users' service configs hold it

	// How long the first calls wait for the other nodes, once one is ready.
	warmUp = 100 * time.Millisecond
)

func init() { balancer.Register(balancerBuilder{}) }

type balancerBuilder struct{}

func (balancerBuilder) Name() string { return balancerName }

func (balancerBuilder) Build(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	c := &cluster{ClientConn: conn, pools: map[string]*scoreboard{}}
	c.Balancer = endpointsharding.NewBalancer(c, opts, balancer.Get(pickfirst.Name).Build, endpointsharding.Options{})
	return c
}

// A cluster chooses a node for each call of a Client. gRPC's endpointsharding keeps
// the connections, and gives the calls of other services to the nodes in turn.
type cluster struct {
	balancer.Balancer
	balancer.ClientConn

	mu          sync.Mutex // also guards the scoreboards, and keeps the states given to gRPC in order
	state       balancer.State
	ready       []endpointsharding.ChildState
	pools       map[string]*scoreboard // by method, since one pool's times say nothing of another's
	warm        bool
	warmUpTimer *time.Timer
}

func (c *cluster) UpdateClientConnState(state balancer.ClientConnState) error {
	return c.Balancer.UpdateClientConnState(balancer.ClientConnState{ResolverState: pickfirst.EnableHealthListener(state.ResolverState)})
}

func (c *cluster) UpdateState(state balancer.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.ready = state, nil
	allTried := true
	for _, child := range endpointsharding.ChildStatesFromPicker(state.Picker) {
		if child.State.ConnectivityState == connectivity.Ready {
			c.ready = append(c.ready, child)
		} else if child.State.ConnectivityState != connectivity.TransientFailure {
			allTried = false
		}
	}
	for _, board := range c.pools {
		board.setNodes(c.ready)
	}
	if len(c.ready) > 0 && allTried {
		c.warm = true
	} else if len(c.ready) > 0 && c.warmUpTimer == nil {
		c.warmUpTimer = time.AfterFunc(warmUp, c.endWarmUp)
	}
	c.ClientConn.UpdateState(balancer.State{ConnectivityState: state.ConnectivityState, Picker: c})
}

func (c *cluster) endWarmUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.warm = true
	// This wakes the calls that wait. gRPC ignores it from a balancer that it has closed.
	c.ClientConn.UpdateState(balancer.State{ConnectivityState: c.state.ConnectivityState, Picker: c})
}

func (c *cluster) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	call, ours := info.Ctx.Value(callKey{}).(*call)
	deadline, hasDeadline := info.Ctx.Deadline()
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !ours || len(c.ready) == 0:
		return c.state.Picker.Pick(info)
	case call.refusal != nil:
		// A retry policy is resending what an older node refused. A newer one would
		// turn that away, so the Client gets the refusal and sends the call itself.
		return balancer.PickResult{}, newStatus(codes.Unavailable, "the node refused the call", call.refusal)
	case !c.warm && (!hasDeadline || deadline.Sub(now) > 10*warmUp):
		return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
	}

	board := c.boardLocked(info.FullMethodName)
	n, trial := board.choose(now, call.refusedBy)
	result, err := n.picker.Pick(info)
	if err != nil {
		return result, err
	}
	n.inFlight++
	result.Done = func(end balancer.DoneInfo) {
		refused := isUnstarted(end.Err)
		c.mu.Lock()
		defer c.mu.Unlock()
		n.inFlight--
		if end.BytesSent {
			board.record(n, now, end.Err != nil, trial)
		}
		if refused {
			call.refusal, call.refusedBy = infoOf(end.Err), append(call.refusedBy, n)
		}
	}
	return result, nil
}

func (c *cluster) boardLocked(method string) *scoreboard {
	if c.pools[method] == nil {
		c.pools[method] = newScoreboard(c.ready)
	}
	return c.pools[method]
}
