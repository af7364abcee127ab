// Package alarm is a timer for deadlines that are set often and seldom reached.
// Setting a runtime timer costs as much as a goroutine switch, so an Alarm is
// left running, and is moved only for a deadline earlier than the one it has.
package alarm

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const unset = math.MaxInt64

// Alarm calls a function no later than the earliest deadline given to it since
// the last call. Later deadlines are forgotten: the function looks at what is
// due, and gives the next deadline again.
type Alarm struct {
	epoch time.Time
	ring  func()
	due   atomic.Int64 // written under mu

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

// New returns an Alarm whose deadlines count from epoch. It calls ring on a
// goroutine of its own.
func New(epoch time.Time, ring func()) *Alarm {
	a := &Alarm{epoch: epoch, ring: ring}
	a.due.Store(unset)
	return a
}

// RingBy makes the alarm ring at the deadline or sooner.
func (a *Alarm) RingBy(deadline time.Duration) {
	if int64(deadline) < a.due.Load() {
		a.advance(deadline)
	}
}

func (a *Alarm) advance(deadline time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped || int64(deadline) >= a.due.Load() {
		return
	}
	a.due.Store(int64(deadline))
	wait := deadline - time.Since(a.epoch)
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.fire)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *Alarm) fire() {
	// A RingBy that still saw the old deadline came before this store, so ring
	// sees what its caller wrote. A later one sets the timer again.
	a.mu.Lock()
	a.due.Store(unset)
	a.mu.Unlock()
	a.ring()
}

// Stop turns the alarm off for good. It does not wait for a ring under way.
func (a *Alarm) Stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = true
	if a.timer != nil {
		a.timer.Stop()
	}
}
