package backlog

import (
	"time"

	"github.com/tunny/tunny/internal/overload"
)

// This file applies package overload. Each line has its own detector, so an overloaded lane
// does not change the order in others.
//
// With a key for each user, though, a caller spends its patience waiting for its lane's
// turn, and the lane has no later call to prefer and is gone before it can learn. Such
// lanes are a crowd. They use their priority's detector, and are passed over whole.

// fewLanes may wait without being a crowd, and so may as many as there are running jobs.
const fewLanes = 8

func (b *Backlog[T]) crowded(v *level[T]) bool { return v.scheduled() > max(fewLanes, b.running) }

func (b *Backlog[T]) ifActive(d *overload.Detector) *overload.Detector {
	if d.Remembers() && d.Active(b.cfg.Now()) {
		return d
	}
	return nil
}

// crowdDetector returns v's detector if v is crowded and overloaded, or else nil.
func (b *Backlog[T]) crowdDetector(v *level[T]) *overload.Detector {
	if !b.crowded(v) {
		return nil
	}
	return b.ifActive(&v.detector)
}

// activeDetector returns the detector that governs a line, or nil if it is not overloaded.
func (b *Backlog[T]) activeDetector(l *lane[T], c Class) *overload.Detector {
	if b.lanes != nil {
		if d := b.crowdDetector(l.level); d != nil {
			return d
		}
	}
	return b.ifActive(&l.detectors[c])
}

func (b *Backlog[T]) chooseInLine(l *lane[T], c Class) *Entry[T] {
	d := b.activeDetector(l, c)
	if d == nil {
		return l.lines[c].Front().Value
	}
	next, _ := l.lines[c].Next(d, b.cfg.Now())
	return next.Value.firstOfBatch()
}

// chooseLane returns the lane whose turn it is. One must be runnable.
func (b *Backlog[T]) chooseLane() *lane[T] {
	v, now := b.lanes.ready[0], b.cfg.Now()
	d := b.crowdDetector(v)
	// Sharing among batches that cannot all finish in time finishes none.
	if g := v.hurried; d != nil && g != nil && g.inAHurry(d, now) {
		if e := g.FirstWaiting(); e != nil && e.lane.level == v && e.lane.key.scheduled == e.lane {
			return e.lane
		}
	}
	// A lane that was passed over gets another look when it is at the front.
	if front := v.late.Front(); front != nil {
		if l := front.Value; d == nil || !l.allLate(d, now) || b.hasCallToShed(l) {
			return l
		}
	}
	for v.fair.len() > 0 {
		l := v.fair.first(now).owner
		if d == nil || !l.allLate(d, now) {
			return l
		}
		v.fair.remove(&l.competitor)
		v.late.PushBack(&l.inLate)
	}
	return v.late.Back().Value
}

// allLate reports whether nothing that l could start is likely to finish in time.
func (l *lane[T]) allLate(d *overload.Detector, now time.Duration) bool {
	for c := range classCount {
		line := &l.lines[c]
		if line.Len() == 0 {
			continue
		}
		inTime := line.Front().Verdict(d, now) == overload.InTime
		if !inTime && !l.ordered() {
			_, inTime = line.Next(d, now)
		}
		if inTime {
			return false
		}
	}
	return l.maps.fair.len() == 0
}

// rejoin undoes the passing over of l, if it was.
func (l *lane[T]) rejoin() {
	if l.inLate.Listed() {
		l.inLate.Remove()
		l.level.fair.add(&l.competitor)
	}
}

func (b *Backlog[T]) startLaneTurn(l *lane[T], job *Entry[T]) {
	v := l.level
	job.inCrowd = b.crowded(v)
	v.hurried = nil
	if job.inCrowd && job.Batch != nil && job.Batch.waiting.Len() > 1 {
		v.hurried = job.Batch
	}
	l.rejoin()
	v.fair.start(&l.competitor, b.cfg.Now())
}

// hasCallToShed reports whether l's oldest call is to be refused. That takes the evidence of
// its own deadline, since a refusal cannot be undone, and another call to prefer.
func (b *Backlog[T]) hasCallToShed(l *lane[T]) bool {
	line := &l.lines[Calls]
	if b.cfg.Shed == nil || l.ordered() || line.Len() == 0 || line.Len() == 1 && !l.inLate.Listed() {
		return false
	}
	d := b.activeDetector(l, Calls)
	return d != nil && line.Front().Verdict(d, b.cfg.Now()) == overload.NearDeadline
}

func (b *Backlog[T]) shed(l *lane[T]) bool {
	if !b.hasCallToShed(l) {
		return false
	}
	e := l.lines[Calls].Front().Value
	b.CallerLeft(e)
	b.cfg.Shed(e.Value)
	return true
}

// MayLeave says, before Push, that e's caller may leave by done, and will at the deadline.
func (e *Entry[T]) MayLeave(done <-chan struct{}, deadline time.Duration) {
	e.place.Cancellable, e.place.Done, e.place.Deadline = true, done, deadline
}

// CallerLeft says that e's caller has gone, before Remove or End.
func (b *Backlog[T]) CallerLeft(e *Entry[T]) {
	if e.callerLeft {
		return
	}
	e.callerLeft, e.left = true, b.cfg.Now()
	if g := e.Batch; g != nil {
		g.sample.Left = min(g.sample.Left, e.left)
	}
}

// countDeparture tells the detectors of an entry that leaves its line.
func (b *Backlog[T]) countDeparture(e *Entry[T], served bool) {
	if !e.place.Waiting() || !served && !e.callerLeft {
		return
	}
	l := e.lane
	lastInLine, lastInLevel := l.lines[e.Class].Len() == 1, l.level.scheduled() <= 1
	if served {
		l.detectors[e.Class].Served(e.place.Caller, lastInLine)
		l.level.detector.Served(e.place.Caller, lastInLevel)
	} else if e.place.Cancellable {
		l.detectors[e.Class].Lost(e.left-e.place.Arrived, lastInLine)
		l.level.detector.Lost(e.left-e.place.Arrived, lastInLevel)
	}
}

// longJob is one after which its caller may be kept from a CPU for too long.
const longJob = 100 * time.Microsecond

// End says that a job has returned, or never ran. lost is worker time that it has yet to
// cost. End reports whether it was a long one whose caller is pressed for time.
func (b *Backlog[T]) End(e *Entry[T], ran bool, lost time.Duration) (pressed bool) {
	switch {
	case e.state != running:
		return false
	case e.Batch != nil:
		e.Batch.sample.Lost += lost
		b.leaveBatch(e)
	case e.place.Cancellable && ran:
		now := b.cfg.Now()
		s := overload.Sample{Arrived: e.place.Arrived, Started: e.started, Ended: now, Left: overload.Never, Deadline: e.place.Deadline, Lost: lost}
		if e.callerLeft {
			s.Left = e.left
		}
		b.learn(e, s)
		pressed = now-e.started > longJob && b.activeDetector(e.lane, e.Class) != nil
	}
	e.state = ended
	return pressed
}

func (b *Backlog[T]) learn(e *Entry[T], s overload.Sample) {
	e.lane.detectors[e.Class].Learn(s)
	if e.inCrowd || b.crowded(e.lane.level) {
		e.lane.level.detector.Learn(s)
	}
}
