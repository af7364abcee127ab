package contract_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny"
)

// A moment orders events. The count is exact but says nothing of what the pool
// is in the middle of; by a later virtual time, the pool has done all it could.
type moment struct {
	count int64
	time  time.Time
}

func (m *model) now() *moment {
	count := m.clock.Add(1)
	if count == m.closeAt {
		close(m.closeNow)
	}
	return &moment{count, time.Now()}
}

// isEarlierInstant reports whether virtual time passed between a and b.
func (m *model) isEarlierInstant(a, b *moment) bool { return m.virtual && a.time.Before(b.time) }

// A modelKey is the Key of some lanes, with a Limit that never changes.
type modelKey struct {
	name    string
	limit   int
	weight  int
	running atomic.Int64
	turns   int // written with no lock under a Limit of 1, for the race detector to judge
}

func (k *modelKey) String() string { return "Limit " + strconv.Itoa(k.limit) }

func (m *model) drawKeys(r *rand.Rand) {
	m.priorities = max(1, r.IntN(4))
	for i := range []int{1, 2, 3, 4, 16}[r.IntN(5)] {
		m.keys = append(m.keys, &modelKey{name: strconv.Itoa(i), limit: []int{0, 0, 1, 1, 2}[r.IntN(5)], weight: r.IntN(4)})
	}
}

// someKeyMayBeFull allows for a job that cost its worker, and counts until there is another.
func (m *model) someKeyMayBeFull() bool {
	return slices.ContainsFunc(m.keys, func(k *modelKey) bool {
		return k.limit > 0 && (int(k.running.Load()) == k.limit || m.mayLackWorkers())
	})
}

func (m *model) laneOf(in any) tunny.Lane {
	j := modelJobOf(in)
	m.expect(j.laneCalls.Add(1) == 1, "the lane function ran twice for a job")
	if m.open.Load() {
		m.pool.Stats() // which would deadlock under the pool's lock
	}
	return j.lane
}

// budgetMayBeFull is true while anything is spent, since a job may need all of it.
func (m *model) budgetMayBeFull() bool { return m.spent.Load() > 0 }

func (m *model) costOf(in any) int64 {
	j := modelJobOf(in)
	m.expect(j.costCalls.Add(1) == 1, "the cost function ran twice for a job")
	if m.open.Load() {
		m.pool.Stats() // which would deadlock under the pool's lock
	}
	return j.cost
}

// enterKey counts a job against its key's Limit.
func (m *model) enterKey(k *modelKey) (leave func()) {
	takeTurn := func() {
		if k.limit == 1 {
			k.turns++
		}
	}
	takeTurn()
	running := int(k.running.Add(1))
	m.expect(k.limit == 0 || running <= k.limit, "%d jobs run under a Limit of %d", running, k.limit)
	return func() {
		k.running.Add(-1)
		takeTurn()
	}
}

// isAcceptedBefore reports whether a is known to have been accepted before b.
func (m *model) isAcceptedBefore(a, b *modelJob) bool {
	switch accepted := a.accepted.Load(); {
	case a.batch != nil && a.batch == b.batch:
		return a.index < b.index
	case accepted != nil:
		return accepted.count < b.offered.count
	}
	return (a.way == byCall || a.way == byMap) && m.isEarlierInstant(a.offered, b.offered)
}

// checkOrder holds the order in which each lane's jobs started against the order
// in which they were accepted.
func (m *model) checkOrder() {
	lanes := map[tunny.Lane][]*modelJob{}
	for _, j := range m.jobs.all() {
		if j.started.Load() != nil {
			lanes[j.lane] = append(lanes[j.lane], j)
		}
	}
	for lane, jobs := range lanes {
		slices.SortFunc(jobs, func(a, b *modelJob) int { return int(a.started.Load().count - b.started.Load().count) })
		for i, late := range jobs {
			// Only a job that started while this one waited can have passed it.
			for _, early := range slices.Backward(jobs[:i]) {
				if early.started.Load().count < late.offered.count {
					break
				}
				if m.isAcceptedBefore(late, early) && !m.mayPass(early, late) {
					m.expect(false, "in lane %+v, a job of %s started before an earlier one of %s", lane, early.way, late.way)
					return
				}
			}
		}
	}
}

// mayPass reports whether early may start before late, though accepted after it.
func (m *model) mayPass(early, late *modelJob) bool {
	switch {
	case late.lane.Limit == 1:
		return false
	case !m.isEarlierInstant(early.started.Load(), late.started.Load()):
		return true // two workers race to their jobs
	case m.budget > 0 && early.cost < late.cost:
		return true // it fitted, and the other did not
	case !m.strict && m.mayBePassedOver(late, early):
		return true
	case early.way == byCall && late.way == byCall:
		return !m.strict && late.cancellable
	}
	return !early.way.queues() || !late.way.queues()
}

// mayBePassedOver reports whether overload may put a queued job behind other.
func (m *model) mayBePassedOver(j, other *modelJob) bool {
	switch {
	case !j.cancellable:
		return false
	case j.way == bySubmit:
		return true
	case j.way != byGroup && j.way != byStream, j.startedBy == other.startedBy:
		return false
	}
	hasBegun := func(sibling *modelJob) bool {
		started := sibling.started.Load()
		return started != nil && sibling.startedBy == j.startedBy && m.isEarlierInstant(started, other.started.Load())
	}
	return !slices.ContainsFunc(m.jobs.all(), hasBegun)
}
