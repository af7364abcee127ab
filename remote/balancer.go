package remote

import (
	"io"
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
	if len(c.ready) > 0 {
		c.state.Picker = &picker{c, state.Picker}
		c.warm = c.warm || allTried
		if !c.warm && c.warmUpTimer == nil {
			c.warmUpTimer = time.AfterFunc(warmUp, c.endWarmUp)
		}
	}
	c.ClientConn.UpdateState(c.state)
}

func (c *cluster) endWarmUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.warm = true
	c.ClientConn.UpdateState(c.state) // wakes the calls that wait; gRPC ignores it once closed
}

// A picker calls gRPC's own without the cluster's lock, since they may update its state.
type picker struct {
	*cluster
	inTurn balancer.Picker
}

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	call, ours := info.Ctx.Value(callKey{}).(*call)
	if !ours || call.method != info.FullMethodName { // an interceptor may make other calls with our context
		return p.inTurn.Pick(info)
	}
	chosen, done, err := p.begin(info, call)
	if err != nil {
		return balancer.PickResult{}, err
	}
	result, err := chosen.Pick(info)
	if err != nil {
		done(balancer.DoneInfo{})
	}
	result.Done = done
	return result, err
}

func (c *cluster) begin(info balancer.PickInfo, call *call) (balancer.Picker, func(balancer.DoneInfo), error) {
	now := time.Now()
	deadline, hasDeadline := info.Ctx.Deadline()
	hurried := hasDeadline && deadline.Sub(now) <= 10*warmUp
	c.mu.Lock()
	defer c.mu.Unlock()
	if call.refusal != nil {
		// A retry policy is resending what an older node refused. A newer one would
		// turn that away, so the Client gets the refusal and sends the call itself.
		return nil, nil, newStatus(codes.Unavailable, "the node refused the call", call.refusal)
	}
	if len(c.ready) == 0 || !c.warm && !hurried {
		return nil, nil, balancer.ErrNoSubConnAvailable
	}
	board := c.pools[info.FullMethodName]
	if board == nil {
		board = newScoreboard(c.ready)
		c.pools[info.FullMethodName] = board
	}
	n, trial := board.choose(now, call.refusedBy)
	n.inFlight++
	return n.picker, func(end balancer.DoneInfo) {
		c.mu.Lock()
		defer c.mu.Unlock()
		n.inFlight--
		if end.BytesSent {
			board.record(n, now, errorOf(end), trial)
		}
		if isUnstarted(end.Err) {
			call.refusal, call.refusedBy = infoOf(end.Err), append(call.refusedBy, n)
		}
	}, nil
}

// errorOf makes up for gRPC, which reports no error for a call that failed before its
// input was sent. Such a call has no answer, or one whose headers came as its trailer.
func errorOf(end balancer.DoneInfo) error {
	if end.Err == nil && (!end.BytesReceived || end.Trailer["content-type"] != nil) {
		return io.ErrUnexpectedEOF
	}
	return end.Err
}
