package remote

import (
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
)

const (
	firstRest   = 50 * time.Millisecond
	longestRest = 5 * time.Second
)

// rests keeps calls away from the nodes that have just refused one. When
// least_request picks a node that rests, the pick is held rather than used. It
// counts as a call in flight, so least_request soon prefers the others.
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
	ready  bool
	timer  *time.Timer               // nil while it is awake
	held   []func(balancer.DoneInfo) // each ends one pick
	length atomic.Int64              // of the last rest, or 0 if it has served a call since
}

func (r *rest) served() { r.length.Store(0) }

// begin rests a node, for twice as long as last time if it has served nothing since.
func (s *rests) begin(r *rest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.ready || r.timer != nil {
		return
	}
	length := min(max(firstRest, 2*time.Duration(r.length.Load())), longestRest)
	r.length.Store(int64(length))
	var timer *time.Timer
	timer = time.AfterFunc(length, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.timer == timer { // or it was woken early, and this is not its rest
			s.wakeLocked(r)
		}
	})
	r.timer = timer
	if s.resting == nil {
		s.resting = map[*rest]bool{}
	}
	s.resting[r] = true
	s.keepOneAwakeLocked()
}

// hold takes over a pick, and reports true, if its node rests.
func (s *rests) hold(r *rest, done func(balancer.DoneInfo)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.timer == nil {
		return false
	}
	r.held = append(r.held, done)
	return true
}

func (s *rests) setReady(r *rest, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.ready == ready {
		return
	}
	if r.ready = ready; ready {
		s.ready++
		return
	}
	s.ready--
	r.length.Store(0) // what comes back may be a new process
	if r.timer != nil {
		s.wakeLocked(r)
	}
	s.keepOneAwakeLocked()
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
	r.timer, r.held = nil, nil
	delete(s.resting, r)
}
