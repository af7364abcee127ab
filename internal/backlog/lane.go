package backlog

import (
	"time"

	"github.com/tunny/tunny/internal/list"
)

// A class is a kind of work in a lane.
type class uint8

const (
	calls class = iota
	queue
	batches
	classes
)

// A lane is the work of one key at one priority.
type lane[J, W any] struct {
	runs    list.List[*run[J, W]]
	queued  int
	classes uint8  // a bit for each class that waits
	latest  uint64 // the number of what it last accepted
	blocked list.List[*Waiter[J, W]]
	full    list.Node[*lane[J, W]]
	calls   Line[*Waiter[J, W]]
	batches *batchSet[J, W] // nil until it has had one
	items   int

	accounts [classes]account
	clock    fairClock
	// No clock is read for a job with no rival. If one comes, the job is charged from then.
	contestedSince time.Duration

	// These belong to the laneSet.
	key       *key[J, W]
	level     *level[J, W]
	seat      seat[*lane[J, W]]
	lastEnded time.Duration // when a job of its own last did
	rank      int           // in key.waiting
	counted   int           // in key.jobs

	countedQueued, countedCalls int // in the allowances
}

func (l *lane[J, W]) waiting() int { return l.calls.Len() + l.queued + l.blocked.Len() + l.items }

func (l *lane[J, W]) waitingClasses() (set uint8) {
	if l.calls.Len() > 0 {
		set |= 1 << calls
	}
	if l.queued+l.blocked.Len() > 0 {
		set |= 1 << queue
	}
	if l.batches != nil && l.batches.len() > 0 {
		set |= 1 << batches
	}
	return set
}

// ordered reports whether l's jobs run one by one, in the order accepted.
func (l *lane[J, W]) ordered() bool { return l.key != nil && l.key.limit == 1 }

func (l *lane[J, W]) contested() bool { return l.classes&(l.classes-1) != 0 }

func (b *Backlog[J, W]) classesChanged(l *lane[J, W], set uint8) {
	arrivals, wasContested := set&^l.classes, l.contested()
	l.classes = set
	for c := range classes {
		if a := &l.accounts[c]; arrivals&(1<<c) != 0 {
			if a.running == 0 {
				a.used = 0 // an idle class owes nothing, or one long call would make the next wait as long
			}
			l.clock.arrive(a)
		}
	}
	if l.contested() && !wasContested {
		l.contestedSince = b.clock()
	}
}

// nextClass returns the class whose turn it is. One must wait.
func (l *lane[J, W]) nextClass() class {
	best := classes
	for c := range classes {
		if l.classes&(1<<c) != 0 && (best == classes || l.goesBefore(c, best)) {
			best = c
		}
	}
	return best
}

func (l *lane[J, W]) goesBefore(c, other class) bool {
	if l.ordered() {
		return l.oldest(c) < l.oldest(other)
	}
	return l.accounts[c].before(&l.accounts[other])
}

// oldest returns the number of the first work of a class that waits.
func (l *lane[J, W]) oldest(c class) uint64 {
	switch {
	case c == calls:
		return l.calls.Front().Value.seq
	case c == batches:
		return l.batches.oldest().seq
	case l.queued > 0:
		return l.runs.Front().Value.seq
	}
	return l.blocked.Front().Value.seq
}
