package tunny

import (
	"sync"

	"github.com/tunny/tunny/internal/list"
)

// A census adds up what the workers keep for themselves. It looks only at those
// that have changed since it last did, so it is quick however many there are, and
// a worker comes to its lock at most once for each time that it is taken.
type census struct {
	mu      sync.Mutex
	changed list.List[*workerState]
	total   figures
}

// figures are what one worker adds to Stats, or all of them.
type figures struct {
	doing    [activityMask + 1]int
	outcomes [len(outcomeNames)]uint64
}

// A record is what a census knows of one worker.
type record struct {
	census   *census
	link     list.Node[*workerState] // in changed, unless the worker is surveyed
	known    bool
	doing    activity
	outcomes [len(outcomeNames)]uint64
}

// enrol adds a new worker.
func (c *census) enrol(s *workerState) {
	s.census, s.link.Value = c, s
	c.add(s)
}

// add has s looked at next time.
func (c *census) add(s *workerState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.word.And(^uint64(surveyed)); !s.link.Listed() {
		c.changed.PushBack(&s.link)
	}
}

// remove keeps only the counts of a worker that has left the pool.
func (c *census) remove(s *workerState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordLocked(s, withPool, s.word.Load())
	c.total.doing[withPool]--
	if s.word.And(^uint64(surveyed)); s.link.Listed() {
		s.link.Remove()
	}
}

func (c *census) take() figures {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node := range c.changed.All() {
		s := node.Value
		word := s.word.Load()
		doing := activity(word & activityMask)
		// Failures are counted only while a worker is settling, or with the pool.
		if doing != settling && doing != withPool && s.word.CompareAndSwap(word, word|surveyed) {
			node.Remove()
		}
		c.recordLocked(s, doing, word)
	}
	return c.total
}

func (c *census) recordLocked(s *workerState, doing activity, word uint64) {
	if s.known {
		c.total.doing[s.doing]--
	}
	s.known, s.doing = true, doing
	c.total.doing[doing]++
	for outcome := range s.failures {
		count := s.failures[outcome].Load()
		if Outcome(outcome) == Succeeded {
			count = word / oneSuccess
		}
		c.total.outcomes[outcome] += count - s.outcomes[outcome]
		s.outcomes[outcome] = count
	}
}
