package tunny

import (
	"github.com/tunny/tunny/internal/backlog"
	"github.com/tunny/tunny/internal/list"
)

// A scope is jobs that are cancelled together: those of a batch, or those that
// were submitted with one Done channel. It knows where each is, so a cancel
// searches for nothing. The pool's lock guards it.
type scope[In, Out any] struct {
	pool    *PoolOf[In, Out]
	waiting backlog.Group[job[In, Out], caller[In, Out]]
	workers list.List[*workerWrapper[In, Out]]
	holds   int  // blocked producers, and dropped jobs that are not yet settled
	over    bool // it takes no more jobs

	outlived bool          // by a worker's ticket
	idle     chan struct{} // of whoever waits: closed when no job is left or, if buffered, sent to
	watch    *watch[In, Out]
}

func (s *scope[In, Out]) group() *backlog.Group[job[In, Out], caller[In, Out]] {
	if s == nil {
		return nil
	}
	return &s.waiting
}

// cancelLocked drops the jobs that wait, and abandons those that run. Their
// contexts must have ended.
func (s *scope[In, Out]) cancelLocked(callerLeft bool) {
	s.over = true
	s.pool.dropLocked(s.pool.backlog.Drop(&s.waiting, callerLeft), failure{})
	for node := range s.workers.All() {
		if w := node.Value; w.inspectLocked() {
			w.abandonLocked(nil)
		}
	}
	s.checkIdleLocked()
}

// isIdleLocked reports whether all of s's jobs have ended.
func (s *scope[In, Out]) isIdleLocked() bool {
	if s.holds > 0 || !s.waiting.Empty() {
		return false
	}
	// A worker may keep its ticket through Ready, to go on with a streak. With no job
	// left to take, nobody need wait for that.
	for node := range s.workers.All() {
		if node.Value.state.activity() != readying {
			return false
		}
		node.Remove()
		s.outlived = true
	}
	return true
}

// checkIdleLocked follows whatever may have ended the last job of s, which may be nil.
func (s *scope[In, Out]) checkIdleLocked() {
	switch {
	case s == nil || s.idle == nil && s.watch == nil || !s.isIdleLocked():
	case s.watch != nil:
		s.pool.watches.restLocked(s)
	case cap(s.idle) > 0:
		idle := s.idle
		s.idle = nil // first, since the send gives s back to be reused
		idle <- struct{}{}
	default:
		close(s.idle)
		s.idle = nil
	}
}

// idleLocked returns a channel that is closed when s is next idle, or nil if it is now.
func (s *scope[In, Out]) idleLocked() <-chan struct{} {
	if s.isIdleLocked() {
		return nil
	}
	if s.idle == nil {
		s.idle = make(chan struct{})
	}
	return s.idle
}

func (s *scope[In, Out]) holdLocked() {
	if s != nil {
		s.holds++
	}
}

func (s *scope[In, Out]) releaseLocked() {
	if s != nil {
		s.holds--
		s.checkIdleLocked()
	}
}

func (p *PoolOf[In, Out]) release(s *scope[In, Out]) {
	if s != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.releaseLocked()
	}
}
