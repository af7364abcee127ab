package backlog

import (
	"slices"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/overload"
)

// A lane is the work of one key at one priority.
type lane[T any] struct {
	inLine        int   // jobs, blocked ones included
	reserved      int   // jobs that have left their line, and wait for the budget
	classes       uint8 // a bit for each class with a job in line
	calls, queued occupancy
	level         *level[T]
	fairClock     fairClock
	shares        [classCount]share
	lines         [classCount]overload.Line[*Entry[T]] // that of Maps holds those that have not begun
	maps          begunMaps[T]
	detectors     [classCount]overload.Detector

	blocked list.List[*Entry[T]]
	inFull  list.Node[*lane[T]]

	// These belong to the laneSet.
	key        *key[T]
	competitor competitor[*lane[T]]
	inLate     list.Node[*lane[T]]
	rank       int // in key.waiting
	counted    int // in key.inLine
}

// ordered reports whether l's jobs run one by one, in order of arrival.
func (l *lane[T]) ordered() bool { return l.key != nil && l.key.limit == 1 }

func (l *lane[T]) underLimit() bool {
	return l.key == nil || l.key.limit == 0 || l.key.running < l.key.limit
}

func (l *lane[T]) leaveLine(e *Entry[T]) {
	l.inLine -= e.jobs()
	if e.place.Waiting() {
		l.lines[e.Class].Remove(&e.place)
	} else {
		l.maps.remove(e.Map)
	}
}

func (l *lane[T]) appendEntries(entries []*Entry[T]) []*Entry[T] {
	for c := range classCount {
		entries = slices.AppendSeq(entries, l.lines[c].All())
	}
	for _, m := range l.maps.fair.ranking {
		entries = append(entries, m.owner.entry)
	}
	return entries
}

func (l *lane[T]) waitingClasses() (classes uint8) {
	if l.lines[Calls].Len() > 0 {
		classes |= 1 << Calls
	}
	if l.lines[Queue].Len() > 0 {
		classes |= 1 << Queue
	}
	if l.mapCount() > 0 {
		classes |= 1 << Maps
	}
	return classes
}

func (l *lane[T]) classesCompete() bool { return l.classes&(l.classes-1) != 0 }

// classTime reads the clock only if l's classes compete.
func (b *Backlog[T]) classTime(l *lane[T]) time.Duration {
	if !l.classesCompete() {
		return unread
	}
	return b.cfg.Now()
}

func (b *Backlog[T]) setClasses(l *lane[T], classes uint8) {
	arrivals, competed := classes&^l.classes, l.classesCompete()
	l.classes = classes
	if arrivals == 0 {
		return
	}
	for c := range classCount {
		s := &l.shares[c]
		if !competed {
			s.since = b.classTime(l) // a job that had no competitor is charged from when one comes
		}
		if arrivals&(1<<c) == 0 {
			continue
		}
		if s.running == 0 {
			s.used = 0 // an idle class owes nothing, or one long call would make the next wait as long
		}
		l.fairClock.arrive(s)
	}
}

// chooseIn returns the entry of l whose turn it is. One must be in line.
func (b *Backlog[T]) chooseIn(l *lane[T]) *Entry[T] {
	best := classCount
	for c := range classCount {
		if l.classes&(1<<c) != 0 && (best == classCount || l.goesBefore(c, best)) {
			best = c
		}
	}
	switch {
	case l.ordered():
		return l.oldest(best)
	case best == Maps:
		return b.chooseMap(l)
	}
	return b.chooseInLine(l, best)
}

func (l *lane[T]) goesBefore(c, other Class) bool {
	if l.ordered() {
		return l.oldest(c).order < l.oldest(other).order
	}
	return l.shares[c].before(&l.shares[other])
}

func (l *lane[T]) oldest(c Class) *Entry[T] {
	if c == Maps && l.maps.fair.len() > 0 {
		return l.maps.oldest().entry
	}
	return l.lines[c].Front().Value
}
