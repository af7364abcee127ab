package remote

import (
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
	"google.golang.org/grpc/status"
)

// gRPC's least_request balancer connects to the nodes and chooses among them. It
// has two blind spots, which this wrapper covers: a node that refuses every call
// has the fewest in flight (see rests), and on a new connection the first node to
// be ready is the only one.
//
// gRPC's health checking does not serve for the first. It would need the host's own
// health service and its stream interceptors to cooperate, and when every node is
// full it turns ErrOverloaded into Unavailable.

const (
	balancerName = "tunny_least_request"

	// How long the first calls wait for the other nodes, once one is ready.
	warmUp = 100 * time.Millisecond
)

func init() { balancer.Register(balancerBuilder{}) }

type balancerBuilder struct{}

func (balancerBuilder) Name() string { return balancerName }

func (balancerBuilder) ParseConfig(config json.RawMessage) (serviceconfig.LoadBalancingConfig, error) {
	return balancer.Get(leastrequest.Name).(balancer.ConfigParser).ParseConfig(config)
}

func (balancerBuilder) Build(conn balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	return balancer.Get(leastrequest.Name).Build(&cluster{ClientConn: conn, connecting: map[*node]bool{}}, opts)
}

// cluster is the connection as least_request sees it.
type cluster struct {
	balancer.ClientConn
	rests rests
	warm  atomic.Bool // written under mu

	mu          sync.Mutex // also keeps the states given to gRPC in order
	state       balancer.State
	connecting  map[*node]bool // those whose first attempt has not ended, until warm
	warmUpTimer *time.Timer
}

func (c *cluster) NewSubConn(addresses []resolver.Address, opts balancer.NewSubConnOptions) (balancer.SubConn, error) {
	n, listener := &node{cluster: c}, opts.StateListener
	opts.StateListener = func(s balancer.SubConnState) {
		listener(s)
		if s.ConnectivityState != connectivity.Ready { // least_request learns of that from the health listener
			c.nodeChanged(n, s.ConnectivityState)
		}
	}
	var err error
	if n.SubConn, err = c.ClientConn.NewSubConn(addresses, opts); err != nil { //nolint:staticcheck // only several addresses are deprecated
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.warm.Load() {
		c.connecting[n] = true
	}
	return n, nil
}

func (c *cluster) UpdateState(state balancer.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state.ConnectivityState == connectivity.Ready {
		state.Picker = &picker{state.Picker, c}
		if c.warmUpTimer == nil {
			c.warmUpTimer = time.AfterFunc(warmUp, c.endWarmUp)
		}
	}
	c.state = state
	c.ClientConn.UpdateState(state)
}

// nodeChanged runs after least_request has been told, so its picker is up to date.
func (c *cluster) nodeChanged(n *node, state connectivity.State) {
	c.rests.setReady(&n.rest, state == connectivity.Ready)
	if state == connectivity.Connecting {
		return
	}
	c.mu.Lock()
	delete(c.connecting, n)
	allTried := len(c.connecting) == 0 && c.warmUpTimer != nil
	c.mu.Unlock()
	if allTried {
		c.endWarmUp()
	}
}

func (c *cluster) endWarmUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.warm.Swap(true) {
		c.warmUpTimer.Stop()
		c.connecting = nil
		c.ClientConn.UpdateState(c.state) // wakes the calls that wait; gRPC ignores it once closed
	}
}

type node struct {
	balancer.SubConn
	cluster *cluster
	rest    rest
}

func (n *node) RegisterHealthListener(listener func(balancer.SubConnState)) {
	n.SubConn.RegisterHealthListener(func(s balancer.SubConnState) {
		listener(s)
		n.cluster.nodeChanged(n, s.ConnectivityState)
	})
}

type picker struct {
	leastRequest balancer.Picker
	cluster      *cluster
}

// maxPicks bounds the search, since a picker that is out of date may know only
// nodes that rest.
const maxPicks = 1000

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	if !p.cluster.warm.Load() {
		if deadline, ok := info.Ctx.Deadline(); !ok || time.Until(deadline) > 10*warmUp {
			return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
		}
	}
	guard, rests := retryGuardOf(info.Ctx), &p.cluster.rests
	if guard.forbidsAttempt() {
		return balancer.PickResult{}, status.Error(codes.Unknown, "not retried, since the job may have run")
	}
	for picks := 1; ; picks++ {
		result, err := p.leastRequest.Pick(info)
		if err != nil {
			return result, err
		}
		n, done := result.SubConn.(*node), result.Done
		if picks < maxPicks && rests.hold(&n.rest, done) {
			continue
		}
		result.SubConn = n.SubConn
		result.Done = func(end balancer.DoneInfo) {
			done(end)
			guard.attemptEnded(end.Err)
			if end.Err == nil && end.BytesReceived {
				rests.served(&n.rest)
			} else if isFullOrClosed(end.Err) {
				rests.refused(&n.rest)
			}
		}
		return result, nil
	}
}
