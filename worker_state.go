package tunny

import "sync/atomic"

// activity is what a worker is doing. Only whoever holds the worker changes it,
// except that anyone may claim an offer, and a holder of the pool's lock may
// inspect a job that is running.
// docs/architecture.md has the diagram.
type activity uint64

const (
	withPool  activity = iota // starting, leaving, or on its way to the pool's lock
	offered                   // idle
	assigned                  // it has a job that has not begun
	running                   // the job may be abandoned
	inspected                 // running, while a holder of the lock looks at the job
	abandoned                 // the job runs on, though it is settled
	settling                  // between two jobs, and perhaps in a hook
	readying                  // in Ready

	activityMask = 7
	listed       = 8  // its workRequest is on reqChan or in the pool's spare list
	summoned     = 16 // it must go to the pool's lock, and can never offer again
	surveyed     = 32 // the census must be told of its next change
	oneSuccess   = 64 // the rest of the word counts the jobs that succeeded
)

// workerState is an activity and some flags in one word, so that each race over
// a worker is decided by one compare-and-swap. The one that ends a job counts a
// success too, which saves an atomic operation.
type workerState struct {
	word     atomic.Uint64
	failures tally // of the other jobs that it has settled
	record
}

// changedFrom follows every change of activity.
func (s *workerState) changedFrom(word uint64) {
	if word&surveyed != 0 {
		s.census.add(s)
	}
}

func (s *workerState) activity() activity { return activity(s.word.Load() & activityMask) }

func (s *workerState) isSummoned() bool { return s.word.Load()&summoned != 0 }

// set changes an activity that nobody else may change.
func (s *workerState) set(to activity) { s.changedFrom(s.word.Add(uint64(to - s.activity()))) }

// move changes the activity if it is from. To may have oneSuccess added.
func (s *workerState) move(from, to activity) bool {
	for {
		word := s.word.Load()
		if activity(word&activityMask) != from {
			return false
		}
		if s.word.CompareAndSwap(word, word+uint64(to-from)) {
			s.changedFrom(word)
			return true
		}
	}
}

// offer makes the worker offered and listed, unless it is summoned.
func (s *workerState) offer() (ok, wasListed bool) {
	for {
		word := s.word.Load()
		if word&summoned != 0 {
			return false, false
		}
		if s.word.CompareAndSwap(word, word&^activityMask|uint64(offered)|listed) {
			s.changedFrom(word)
			return true, word&listed != 0
		}
	}
}

// change sets and clears flags, and claims the worker if it is offered. It
// returns the activity that it found.
func (s *workerState) change(set, unset uint64, claimTo activity) activity {
	for {
		word := s.word.Load()
		was, next := activity(word&activityMask), word&^unset|set
		if was == offered {
			next = next&^activityMask | uint64(claimTo)
		}
		if s.word.CompareAndSwap(word, next) {
			if was == offered {
				s.changedFrom(word)
			}
			return was
		}
	}
}

// claim takes the worker's offer where it stands, if it does.
func (w *workerWrapper[In, Out]) claim(to activity) bool {
	return w.pool.idle.took(w.state.move(offered, to))
}

// unlistAndClaim is claim for whoever has taken the workRequest off its list.
func (w *workerWrapper[In, Out]) unlistAndClaim(to activity) bool {
	return w.pool.idle.took(w.state.change(0, listed, to) == offered)
}

// A gauge is a count that all calls share. It is nil, and costs nothing, unless
// an option needs it.
type gauge struct {
	value  atomic.Int64
	lowest atomic.Int64 // since it was last reset
	_      [48]byte
}

func (g *gauge) add(n int64) {
	if g != nil {
		g.value.Add(n)
	}
}

// took lowers the count if ok, and returns ok.
func (g *gauge) took(ok bool) bool {
	if ok && g != nil {
		g.lower()
	}
	return ok
}

func (g *gauge) lower() {
	value := g.value.Add(-1)
	for lowest := g.lowest.Load(); value < lowest && !g.lowest.CompareAndSwap(lowest, value); {
		lowest = g.lowest.Load()
	}
}
