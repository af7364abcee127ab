package remote

import (
	"sync"
	"time"

	"google.golang.org/grpc/balancer"
)

const (
	firstRest   = 50 * time.Millisecond
	longestRest = 5 * time.Second
	trialLength = 50 * time.Millisecond // time enough for a refusal to come back
)

// rests keeps calls away from the nodes that have just refused one. When
// least_request picks a node that rests, the pick is held rather than used. It
// counts as a call in flight, so least_request soon prefers the others.
//
// After its rest a node has nothing in flight, and would draw a burst of calls. So
// it gets one on trial, and rests again until that one has had time to be refused.
//
// Some ready node is always awake: when the last one refuses, all wake, since any
// may have room by then.
type rests struct {
	mu      sync.Mutex
	ready   int
	resting map[*rest]bool
}

// rest is one node's part of rests, whose lock guards it.
type rest struct {
	ready   bool
	length  time.Duration             // of the last rest, or 0 if it has taken a call since
	timer   *time.Timer               // nil while it is awake
	onTrial bool                      // why it rests
	held    []func(balancer.DoneInfo) // each ends one pick
}

// hold takes over a pick, and reports true, if its node rests.
func (s *rests) hold(r *rest, done func(balancer.DoneInfo)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.timer != nil {
		r.held = append(r.held, done)
		return true
	}
	if r.length > 0 && len(s.resting)+1 < s.ready {
		s.restLocked(r, trialLength)
		r.onTrial = true
	}
	return false
}

// refused rests a node, for twice as long as last time if it has taken no call since.
func (s *rests) refused(r *rest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.onTrial {
		s.wakeLocked(r)
	}
	if r.ready && r.timer == nil {
		r.length = min(max(firstRest, 2*r.length), longestRest)
		s.restLocked(r, r.length)
		s.keepOneAwakeLocked()
	}
}

func (s *rests) served(r *rest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.length = 0
	if r.onTrial {
		s.wakeLocked(r)
	}
}

func (s *rests) setReady(r *rest, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.ready == ready {
		return
	}
	r.ready, r.length = ready, 0 // what comes back may be a new process
	if ready {
		s.ready++
		return
	}
	s.ready--
	if r.timer != nil {
		s.wakeLocked(r)
	}
	s.keepOneAwakeLocked()
}

func (s *rests) restLocked(r *rest, length time.Duration) {
	var timer *time.Timer
	timer = time.AfterFunc(length, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.timer != timer { // it was woken early, and this is not its rest
			return
		}
		if r.onTrial {
			r.length = 0
		}
		s.wakeLocked(r)
	})
	r.timer = timer
	if s.resting == nil {
		s.resting = map[*rest]bool{}
	}
	s.resting[r] = true
}

func (s *rests) keepOneAwakeLocked() {
	if len(s.resting) == s.ready {
		for r := range s.resting {
			s.wakeLocked(r)
		}
	}
}

func (s *rests) wakeLocked(r *rest) {
	r.timer.Stop()
	for _, done := range r.held {
		done(balancer.DoneInfo{})
	}
	r.timer, r.onTrial, r.held = nil, false, nil
	delete(s.resting, r)
}
