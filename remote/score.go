package remote

import (
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/resolver"
)

const (
	recentCalls = 16  // in a node's averages
	noiseCalls  = 256 // in the measure of how much calls differ on one node

	closeLatency  = 0.4 // a logarithm: 1.5 times as slow
	closeFailures = 0.1
	failureWeight = 50 // a further tenth of failures counts as 150 times as slow
	fullPenalty   = 1000

	firstTrialWait   = 50 * time.Millisecond
	longestTrialWait = 5 * time.Second
)

// A scoreboard knows how each ready node has served one pool. The lowest score gets
// the call: the node's calls in flight, plus one, times its penalty. The penalty is 1
// unless the node is full, or is slower or fails more than the best, beyond chance.
//
// A node with a penalty may get no calls to clear it. So now and then it gets one on
// trial, whose outcome replaces what was known.
type scoreboard struct {
	nodes                      []*node
	byEndpoint                 *resolver.EndpointMap[*node]
	next                       int     // where the search starts, so that equal nodes take turns
	latencyNoise, failureNoise average // variances
}

type node struct {
	picker    balancer.Picker
	inFlight  float64
	capacity  float64 // the calls in flight when it last refused one; grows back as it takes more
	latency   average // of the logarithm, which one long job moves little; successes only
	failures  average
	trialWait time.Duration
	nextTrial time.Time
}

func newScoreboard(ready []endpointsharding.ChildState) *scoreboard {
	b := &scoreboard{byEndpoint: resolver.NewEndpointMap[*node]()}
	b.setNodes(ready)
	return b
}

// setNodes forgets the nodes that are not ready, since what comes back may be a new process.
func (b *scoreboard) setNodes(ready []endpointsharding.ChildState) {
	known := b.byEndpoint
	b.nodes, b.byEndpoint = nil, resolver.NewEndpointMap[*node]()
	for _, child := range ready {
		n, ok := known.Get(child.Endpoint)
		if !ok {
			n = &node{capacity: math.Inf(1), trialWait: firstTrialWait}
		}
		n.picker = child.State.Picker
		b.nodes = append(b.nodes, n)
		b.byEndpoint.Set(child.Endpoint, n)
	}
}

// choose returns one of the nodes in refusedBy only if there is no other.
func (b *scoreboard) choose(now time.Time, refusedBy []*node) (chosen *node, trial bool) {
	bestLatency, bestFailures := b.best()
	lowest, start := math.Inf(1), b.next
	for i := range b.nodes {
		index := (start + i) % len(b.nodes)
		n := b.nodes[index]
		slower := n.latency.mean - n.latency.margin(b.latencyNoise) - bestLatency - closeLatency
		failsMore := n.failures.mean - n.failures.margin(b.failureNoise) - bestFailures - closeFailures
		penalty := math.Exp(max(slower, 0) + failureWeight*max(failsMore, 0))
		if n.inFlight+1 > n.capacity {
			penalty *= fullPenalty
		}
		due := penalty > 1 && !now.Before(n.nextTrial)
		if due {
			penalty = 1
		} else if penalty == 1 {
			n.nextTrial = now.Add(n.trialWait)
		}
		score := (n.inFlight + 1) * penalty
		if slices.Contains(refusedBy, n) {
			score *= 1e100
		}
		if score < lowest {
			chosen, trial, lowest, b.next = n, due, score, index+1
		}
	}
	if trial {
		chosen.nextTrial = now.Add(longestTrialWait) // in case this one never ends
	}
	return chosen, trial
}

// best returns the lowest averages that some node is sure to have.
func (b *scoreboard) best() (latency, failures float64) {
	latency, failures = math.MaxFloat64, 1
	var anyUnknown, anyWorks bool
	for _, n := range b.nodes {
		latency = min(latency, n.latency.mean+n.latency.margin(b.latencyNoise))
		failures = min(failures, n.failures.mean+n.failures.margin(b.failureNoise))
		if n.failures.count == 0 {
			anyUnknown = true
		} else if n.failures.mean < 1-closeFailures {
			anyWorks = true
		}
	}
	if anyUnknown && !anyWorks { // or a node that fails quickly would get every call until a long job ends
		failures = 0
	}
	return latency, failures
}

// record is told of a call that has ended, and is no longer in flight.
func (b *scoreboard) record(n *node, began time.Time, err error, trial bool) {
	took := max(time.Since(began), time.Microsecond)
	refused := isUnstarted(err)
	n.capacity = max(n.capacity+0.1, 1)
	if trial {
		n.latency, n.failures, n.capacity = average{}, average{}, math.Inf(1)
		n.nextTrial = began.Add(took + n.trialWait)
	}
	if refused {
		n.capacity = n.inFlight
	}
	switch {
	case refused && n.inFlight > 0: // our own calls fill it, which is no failure
		return
	case err != nil:
		n.failures.observe(1, &b.failureNoise)
	default:
		n.failures.observe(0, &b.failureNoise)
		n.latency.observe(math.Log(took.Seconds()), &b.latencyNoise)
	}
	switch n.failures.count {
	case 1: // trials grow rarer, and take little of a lone caller's time
		n.trialWait = min(max(4*n.trialWait, 10*took), longestTrialWait)
		n.nextTrial = began.Add(took + n.trialWait)
	case 4 * recentCalls: // it has been in use for a while
		n.trialWait = firstTrialWait
	}
}

// An average is a moving one, and a plain one until it has a window of values.
type average struct {
	mean  float64
	count int64
}

func (a *average) add(value float64, window int64) {
	a.count++
	a.mean += (value - a.mean) / float64(min(a.count, window))
}

func (a *average) observe(value float64, noise *average) {
	if a.count > 0 {
		noise.add((value-a.mean)*(value-a.mean), noiseCalls)
	}
	a.add(value, recentCalls)
}

// margin is how far off the mean may be by chance: two standard errors.
func (a *average) margin(noise average) float64 {
	if a.count == 0 {
		return math.Inf(1)
	}
	return 2 * math.Sqrt(noise.mean/float64(min(a.count, recentCalls)))
}
