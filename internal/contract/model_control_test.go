package contract_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tunny/tunny"
)

// maxOwnUses ends the chains of jobs and hooks that give the pool more work.
const maxOwnUses = 100

// A modelRenewal is a call of Renew.
type modelRenewal struct{ called, returned *moment }

func (m *model) drawSize(r *rand.Rand) int {
	if m.brisk && r.IntN(10) > 0 {
		return maxModelSize - r.IntN(r.IntN(maxModelSize)+1)
	}
	return r.IntN(maxModelSize + 1)
}

// resize sets the size. hasWaited reports whether that call waited for the workers that it removed.
func (m *model) resize(n int, hasWaited func() bool) {
	if !m.resizing.TryLock() {
		return
	}
	defer m.resizing.Unlock()
	m.limit.Store(max(m.limit.Load(), int64(n)))
	m.pool.SetSize(n)
	if hasWaited() {
		m.expect(m.live.Load() <= int64(n) || m.renews || m.stallTimeout > 0, "SetSize returned before the removed workers were closed")
		m.limit.Store(int64(n))
	}
}

// isOpen tells a closing pool, which ignores SetSize, by its refusal.
func (c clientOf[In, Out]) isOpen() bool {
	for _, err := range c.typed.Stream(background, slices.Values([]In{})) {
		return err == nil
	}
	return true
}

func (m *model) renew(ctx context.Context) {
	called := m.now()
	if err := m.pool.Renew(ctx); err != nil {
		m.checkPoolError(ctx, err)
	} else {
		m.renewal.Store(&modelRenewal{called, m.now()})
	}
}

// retire picks one of the latest workers, which may have gone already.
func (m *model) retire(r *rand.Rand) {
	back, workers := r.IntN(maxModelSize), m.workers.all()
	if m.kind == ofTypedWorkers && len(workers) > 0 {
		w := workers[max(0, len(workers)-1-back)]
		if !w.hadJob.Load() {
			m.retiredEarly.Store(true)
		}
		tunny.Retire(w.ctx)
		w.retired.CompareAndSwap(nil, m.now())
	}
}

func (m *model) shutdown(r *rand.Rand) {
	ctx, cancel := context.WithTimeout(background, m.ticks(r, 4))
	defer cancel()
	m.halting.Store(true)
	err := m.pool.Shutdown(ctx)
	m.expect(err == nil || err == context.DeadlineExceeded, err) //nolint:errorlint // it comes unwrapped
}

// controlFromInside is a job or hook that changes its own pool. A call that
// waited for its caller would hang the run.
func (m *model) controlFromInside(r *rand.Rand) {
	switch draw := r.IntN(40); {
	case draw == 0:
		m.pool.Close()
	case draw == 1:
		m.shutdown(r)
	case draw < 20 || !m.renews:
		m.resize(m.drawSize(r), func() bool { return false })
	case draw < 30:
		m.retire(r)
	default:
		if err := m.pool.Renew(background); err != nil {
			m.checkPoolError(background, err)
		}
	}
}

func (c clientOf[In, Out]) useFromHook(r *rand.Rand) {
	switch {
	case c.ownUses.Add(1) > maxOwnUses:
	case r.IntN(2) == 0:
		c.controlFromInside(r)
	default:
		c.offer(background, c.drawJob(background, r, []modelWay{byGo, bySubmit}[r.IntN(2)]), false)
	}
}

// useFromJob is j using the pool that runs it, with the context that it was given.
func (c clientOf[In, Out]) useFromJob(ctx context.Context, j *modelJob) {
	uses := c.ownUses.Add(1)
	if uses > maxOwnUses {
		return
	}
	r := c.source(500 + uint64(uses))
	if r.IntN(3) == 0 {
		c.controlFromInside(r)
		return
	}
	// What it hands on answers to its caller's context, and outlives the job.
	governing := j.ctx
	if j.way == byGo {
		governing = context.WithoutCancel(j.ctx)
	} else if j.batch != nil || j.way == byGroup {
		ctx, governing = background, background
	}
	if c.isClassic() {
		governing = background
	}
	for range 1 + r.IntN(4) {
		var next *modelJob
		if j.addToGroup != nil {
			next = c.drawJob(j.ctx, r, byGroup)
			j.addToGroup(next)
		} else {
			next = c.drawJob(governing, r, []modelWay{byGo, bySubmit}[r.IntN(2)])
			c.offer(ctx, next, false)
		}
		blocked := next.accepted.Load() != nil && c.virtual && time.Since(next.offered.time) > 0
		c.expect(!blocked, "a job was blocked by its own pool's queue")
	}
}
