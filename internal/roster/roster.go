// Package roster knows how many workers a pool has and should have. Given the
// demand, it says whom to build and whom to retire.
//
//	Add ─▶ Starting ─── Ready ───▶ Serving ─── Leave ───▶ Leaving ─▶ Remove
//	          │  ╰── Ready ─▶ Standby ─╯ (in a renewal)      ▲
//	          ╰───────────────── Fail ───────────────────────╯
//
// Stalled takes a member out of any phase. A member holds one of size seats
// from Add until Remove, so a worker is closed before its replacement is built.
// A successor in a renewal holds none until its predecessor begins to leave, and
// a guest never does.
//
// The caller guards a Roster with a lock.
package roster

import (
	"math/rand/v2"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// Phase is where a member is in its life.
type Phase uint8

// The phases.
const (
	Starting   Phase = iota // in its backoff, its constructor or its first Ready
	Serving                 // idle, with a job, or getting ready for the next
	Standby                 // ready, and waiting for its predecessor's job to end
	Guest                   // in a place that a job has lent
	Leaving                 // will take no further job
	WrittenOff              // stalled, and no longer waited for
	phases
)

// After a failed attempt the next waits this long, doubling.
const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = 2 * time.Second
)

// Jitter shortens a limit at random by up to a quarter, so that workers which
// start together do not reach it together.
func Jitter[N ~int | ~int64](limit N) N { return limit - rand.N(limit/4+1) }

// A Member is one worker.
type Member struct {
	// Slot is the caller's, to find the worker by.
	Slot int
	// Backoff is how long to wait before building it.
	Backoff time.Duration

	phase                  Phase
	seated, probe          bool
	dismissed              bool // as soon as it has no job
	hung                   bool // it is starting, and nobody counts on it
	stalled                bool
	predecessor, successor *Member
	link                   list.Node[*Member] // in starting, or else in stalled
}

// Phase returns m's phase.
func (m *Member) Phase() Phase { return m.phase }

// Dismissed reports whether m is to take no further job.
func (m *Member) Dismissed() bool { return m.dismissed || m.phase >= Leaving }

// Config says how a Roster is filled.
type Config struct {
	OnDemand bool // members beyond Floor are added only when there is work for them
	Floor    int
	Keep     int // idle members beyond this many may be retired
	Now      func() time.Duration
}

// Roster is the members of one pool. Init prepares it.
type Roster struct {
	cfg          Config
	size         int
	seats        int // taken
	staying      int // seated and not leaving
	countByPhase [phases]int
	starting     list.List[*Member] // seated
	hung         int
	changed      []*Member
	replaced     uint64

	backoff, retryAt time.Duration // backoff is zero unless there is an outage
	probe            *Member

	stalled    list.List[*Member] // that wait to be written off
	stallLimit int
}

// Init prepares a Roster with no members.
func (r *Roster) Init(size int, cfg Config) {
	r.cfg = cfg
	r.Resize(size)
}

// Resize sets the number of seats.
func (r *Roster) Resize(size int) {
	r.size = size
	if size > 0 { // a pool that closes must still get rid of those that stall
		r.stallLimit = size
		r.writeOffStalled()
	}
}

// Size returns the number of seats.
func (r *Roster) Size() int { return r.size }

// Seated returns the number of seats that are taken, which a shrink has yet to bring down to Size.
func (r *Roster) Seated() int { return r.seats }

// Vacant returns the number of seats that are free.
func (r *Roster) Vacant() int { return max(0, r.size-r.seats) }

// Surplus returns the number of members that must yet be told to leave.
func (r *Roster) Surplus() int { return max(0, r.staying-r.size) }

// Count returns the number of members in a phase.
func (r *Roster) Count(p Phase) int { return r.countByPhase[p] }

// Replaced returns the number of members that left while their seat was wanted.
func (r *Roster) Replaced() uint64 { return r.replaced }

// Floor returns the number of members that a size has even with no work.
func (r *Roster) Floor(size int) int {
	if r.cfg.OnDemand {
		return min(r.cfg.Floor, size)
	}
	return size
}

// Staying returns the number of members that hold a seat and are not leaving.
func (r *Roster) Staying() int { return r.staying }

// Coming returns the number of members that are being built for work that waits.
func (r *Roster) Coming() int {
	if !r.cfg.OnDemand {
		return 0
	}
	return r.starting.Len() - r.hung
}

// Steady reports whether there is nobody to add without demand, and no change to take.
func (r *Roster) Steady() bool {
	return r.changed == nil && (r.seats >= r.Floor(r.size) || r.probe != nil)
}

// Add returns a member to build, or nil if none is wanted. Demand is the number
// of jobs that wait with no worker free. During an outage one member probes for all.
func (r *Roster) Add(demand int) *Member {
	if r.seats >= r.size || r.probe != nil || r.seats >= r.Floor(r.size) && demand <= r.Coming() {
		return nil
	}
	m := r.newMember(Starting)
	r.seat(m)
	if r.backoff > 0 {
		wait := r.retryAt - r.cfg.Now()
		if wait < -maxBackoff && r.hung == 0 { // nobody has tried for a while, so the outage is old news
			r.backoff = 0
		} else {
			r.probe, m.probe, m.Backoff = m, true, max(0, wait)
		}
	}
	return m
}

// AddSuccessor returns a member to build, which takes old's seat when that leaves. If old
// only stands by, the new member does so in its stead once it is ready.
func (r *Roster) AddSuccessor(old *Member) *Member {
	m := r.newMember(Starting)
	m.predecessor, old.successor = old, m
	return m
}

// DismissSuccessor dismisses a member from AddSuccessor, unless it is ready or has a seat.
func (r *Roster) DismissSuccessor(m *Member) {
	if m.phase == Starting && !m.seated {
		r.Dismiss(m)
	}
}

// AddGuest returns a member that needs neither building nor a seat.
func (r *Roster) AddGuest() *Member { return r.newMember(Guest) }

func (r *Roster) newMember(phase Phase) *Member {
	m := &Member{phase: phase}
	m.link.Value = m
	r.countByPhase[phase]++
	return m
}

func (r *Roster) seat(m *Member) {
	m.seated = true
	r.seats++
	r.staying++
	if m.phase == Starting {
		r.starting.PushBack(&m.link)
	}
}

func (r *Roster) unseat(m *Member) {
	if m.seated {
		m.seated = false
		r.seats--
	}
}

func (r *Roster) setPhase(m *Member, to Phase) {
	if m.phase == Starting && m.seated {
		m.link.Remove()
	}
	if r.probe == m {
		r.probe = nil
	}
	if m.hung {
		m.hung = false
		r.hung--
	}
	r.countByPhase[m.phase]--
	r.countByPhase[to]++
	m.phase = to
}

// Unwanted reports whether a probe that has sat out its backoff need not go on.
func (r *Roster) Unwanted(demand int) bool { return demand == 0 && r.staying > r.Floor(r.size) }

// Ready says that a member's constructor and first Ready have succeeded.
func (r *Roster) Ready(m *Member) {
	if m.phase != Starting {
		return
	}
	if m.probe {
		r.backoff = 0
	}
	if m.predecessor == nil {
		r.setPhase(m, Serving)
		return
	}
	r.backoff = 0
	r.setPhase(m, Standby)
	if m.predecessor.phase != Serving {
		r.Dismiss(m.predecessor)
	} else {
		r.DismissAfterJob(m.predecessor)
	}
}

// Fail says that a member's constructor or first Ready has failed. It reports
// whether calls have nothing left to wait for: no worker lives, and no other is
// in its first attempt.
func (r *Roster) Fail(m *Member) (hopeless bool) {
	if m.phase != Starting {
		return false
	}
	seated := m.seated
	r.Leave(m)
	if !seated {
		return false
	}
	if r.backoff == 0 || m.probe {
		r.backoff = min(max(2*r.backoff, firstBackoff), maxBackoff)
		r.retryAt = r.cfg.Now() + Jitter(r.backoff)
	}
	if r.probe != nil {
		return r.staying-r.hung == 1
	}
	return r.staying-r.hung == 0
}

// DismissAfterJob says that m is to be replaced as soon as it has no job.
func (r *Roster) DismissAfterJob(m *Member) {
	if !m.Dismissed() {
		m.dismissed = true
		r.changed = append(r.changed, m)
	}
}

// Replace is Leave for a member that is broken, worn out or dismissed.
func (r *Roster) Replace(m *Member) {
	if m.phase == Serving && r.Surplus() == 0 {
		r.replaced++
	}
	r.Leave(m)
}

// Leave says that m takes no further job. If it has a successor, that takes its
// seat, unless there is a surplus.
func (r *Roster) Leave(m *Member) {
	if m.phase >= Leaving {
		return
	}
	surplus := r.Surplus() > 0
	r.setPhase(m, Leaving)
	if m.seated {
		r.staying--
	}
	p, s := m.predecessor, m.successor
	m.predecessor, m.successor = nil, nil
	if p != nil {
		p.successor = s
	}
	if s == nil {
		return
	}
	s.predecessor = p
	if p != nil { // m had no seat yet, so s waits for the same one
		return
	}
	if surplus || !m.seated {
		if s.phase == Standby {
			r.seat(s) // so that the shrink waits for its Close
		}
		r.Dismiss(s)
		return
	}
	r.unseat(m)
	r.seat(s)
	if s.phase == Standby {
		r.setPhase(s, Serving)
		r.changed = append(r.changed, s)
	}
}

// Dismiss is Leave for a member that has yet to hear of it, through Changed.
func (r *Roster) Dismiss(m *Member) {
	if m.phase < Leaving {
		r.Leave(m)
		r.changed = append(r.changed, m)
	}
}

// DismissStarting dismisses members that are not yet ready, while there is a surplus.
func (r *Roster) DismissStarting() {
	for r.Surplus() > 0 && r.starting.Len() > 0 {
		r.Dismiss(r.starting.Back().Value)
	}
}

// Changed returns the members that were dismissed, written off or given a seat since the last call.
func (r *Roster) Changed() []*Member {
	changed := r.changed
	r.changed = nil
	return changed
}

// Remove says that a member that was leaving or written off is closed.
func (r *Roster) Remove(m *Member) {
	r.Recovered(m)
	r.unseat(m)
	r.countByPhase[m.phase]--
	if m.phase == WrittenOff {
		r.writeOffStalled()
	}
}

// Unneeded returns how many to retire, if so many members were idle throughout a period.
func (r *Roster) Unneeded(idle int) int { return min(idle, r.Count(Serving)-r.cfg.Keep) }

// MayBeUnneeded reports whether there are more members than are kept when idle.
func (r *Roster) MayBeUnneeded() bool { return r.cfg.OnDemand && r.staying > r.cfg.Keep }
