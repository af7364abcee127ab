package tunny

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/list"
	"github.com/tunny/tunny/internal/roster"
)

const (
	// defaultStall is how long a worker may stall before that is reported.
	defaultStall = time.Minute
	// readyLookEvery is how often the watchdog looks whether all workers are in Ready, while work waits.
	readyLookEvery = time.Second
)

var errAllInReady = fmt.Errorf("work has waited for a minute while every worker was in Ready: %w", ErrStalled)

// The watchdog finds all that takes too long. Its one timer runs only while something could.
// The engine's lock guards it.
type watchdog struct {
	timer  *time.Timer
	wakeAt time.Duration     // 0 unless the timer is set
	stalls list.List[*stall] // all last as long, so the first is due first

	hasReady      bool // some worker has a Ready
	watchesReady  bool
	allReadySince time.Duration // since when every worker is known to be in Ready, or never
	startsSeen    uint64        // the engine's starts, as of then
	readyReported atomic.Bool   // and no Ready has returned since; a worker clears it without the lock
}

// A stall is something that a worker should soon be done with. With neither a job nor
// a hook, it is not reported.
type stall struct {
	job    *job // that was abandoned
	hook   string
	worker *workerWrapper
	due    time.Duration
	node   list.Node[*stall]
}

func (w *workerWrapper) watchLocked(s *stall) {
	e := w.engine
	w.stall, s.worker, s.node.Value = s, w, s
	s.due = later(e.nowLocked(), cmp.Or(e.cfg.stallTimeout, defaultStall))
	e.watchdog.stalls.PushBack(&s.node)
	e.wakeWatchdogLocked(s.due)
}

func (w *workerWrapper) unwatch() {
	w.engine.lock()
	defer w.engine.dispatchAndUnlock()
	w.unwatchLocked()
}

func (w *workerWrapper) unwatchLocked() {
	if w.stall != nil {
		w.stall.node.Remove()
		w.stall = nil
		w.engine.roster.Recovered(w.member)
	}
}

// wakeWatchdogLocked has the watchdog look around at the given moment, or sooner.
func (e *engine) wakeWatchdogLocked(at time.Duration) {
	d := &e.watchdog
	if d.wakeAt != 0 && d.wakeAt <= at {
		return
	}
	d.wakeAt = at
	if d.timer == nil {
		d.timer = time.AfterFunc(at-e.nowLocked(), e.patrol)
	} else {
		d.timer.Reset(at - e.nowLocked())
	}
}

// stopWatchdogLocked is for a pool that has stopped. A worker that was written off may still stall in its Close.
func (e *engine) stopWatchdogLocked() {
	if d := &e.watchdog; d.wakeAt != 0 && d.stalls.Len() == 0 {
		d.timer.Stop()
		d.wakeAt = 0
	}
}

// patrol is the watchdog's look around. Each check says when it must be made again.
func (e *engine) patrol() {
	e.lock()
	defer e.dispatchAndUnlock()
	d := &e.watchdog
	d.wakeAt = 0
	for node := range d.stalls.All() {
		if s := node.Value; s.due > e.nowLocked() {
			e.wakeWatchdogLocked(s.due)
			break
		}
		node.Remove()
		node.Value.worker.stalledLocked()
	}
	if d.watchesReady {
		d.watchesReady = false
		e.checkReadinessLocked()
	}
	e.checkWaitsLocked()
}

// stalledLocked reports the worker's stall, and under WithStallTimeout writes it off.
func (w *workerWrapper) stalledLocked() {
	e, s := w.engine, w.stall
	err := fmt.Errorf("%s: %w", s.hook, ErrStalled)
	switch {
	case w.attempt != nil && w.attempt.firstBuild != nil:
		tell(&w.attempt.firstBuild, err)
		e.closeLocked()
	case s.job != nil:
		e.hooks.reportLater(&JobError{Input: s.job.task.input(), Err: ErrStalled})
	case s.hook != "":
		e.hooks.reportLater(err)
	}
	if w.attempt != nil {
		w.attempt.stalled = true
	}
	if e.cfg.stallTimeout == 0 {
		e.roster.Hung(w.member)
		return
	}
	if w.attempt != nil {
		w.failAttemptLocked(err)
		w.cancel()
	}
	e.roster.Stalled(w.member)
}

// writeOffLocked sees that nothing waits for a worker that the roster has written off.
func (w *workerWrapper) writeOffLocked() {
	if j := w.job(); j != nil {
		w.engine.backlog.Strand(&j.entry)
	}
	if t := w.turn; t != nil { // Stats no longer finds these on the worker
		t.countedEarly = t.more()
		w.engine.counts[Succeeded].Add(uint64(t.countedEarly))
	}
	w.releaseTurnLocked()
	if w.attempt != nil && w.attempt.unbuilt != nil {
		startAllLocked(w.attempt.unbuilt)
	}
	w.giveBackLocked()
	w.engine.unlistLocked(w)
}

// noteReady has the next hang in Ready reported too.
func (d *watchdog) noteReady() {
	if d.readyReported.Load() {
		d.readyReported.Store(false)
	}
}

// watchReadinessLocked is for work that has no worker. Ready runs after every job, so it is
// too costly to watch each by default.
func (e *engine) watchReadinessLocked() {
	d := &e.watchdog
	if !d.watchesReady && e.cfg.stallTimeout == 0 && (!d.readyReported.Load() || d.startsSeen != e.starts) {
		d.allReadySince = never
		d.readyReported.Store(false)
		e.checkReadinessLocked()
	}
}

func (e *engine) checkReadinessLocked() {
	d, now := &e.watchdog, e.nowLocked()
	if !e.backlog.Runnable() || len(e.workers) == 0 {
		return
	}
	switch {
	case !e.allInReadyLocked():
		d.allReadySince = never
	case d.allReadySince == never || d.startsSeen != e.starts:
		d.allReadySince, d.startsSeen = now, e.starts
	case now-d.allReadySince >= defaultStall:
		d.readyReported.Store(true)
		e.hooks.reportLater(errAllInReady)
		return
	}
	d.watchesReady = true
	e.wakeWatchdogLocked(now + readyLookEvery)
}

func (e *engine) allInReadyLocked() (some bool) {
	for _, w := range e.workers {
		switch {
		case w.member.Phase() >= roster.Leaving || w.typed == nil:
		case w.current.Load() != readying:
			return false
		default:
			some = true
		}
	}
	return some
}
