package tunny

import (
	"errors"
	"fmt"

	"github.com/tunny/tunny/internal/roster"
)

// CheckInvariants returns those listed in pool.go that do not hold. It may be
// called at any moment, from any goroutine.
func (p *PoolOf[In, Out]) CheckInvariants() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var broken []error
	check := func(number int, holds bool) {
		if !holds {
			broken = append(broken, fmt.Errorf("invariant %d does not hold", number))
		}
	}

	alerts, r := p.alerts.Load(), &p.roster
	check(1, r.Count(roster.Serving) <= r.Size() || alerts&alertShrinking != 0)
	check(2, alerts&alertWaiting != 0 == p.backlog.Runnable())
	check(3, p.scout == nil || p.scout.wanted && p.scout.rung && p.scout.state.activity() == withPool)
	if alerts&alertWaiting != 0 && p.scout == nil {
		check(3, p.spare.Len() == 0 && (p.recipe.shared == nil || r.Vacant() == 0))
	}
	check(7, len(p.workers) == r.Count(roster.Starting)+r.Count(roster.Serving)+r.Count(roster.Standby)+r.Count(roster.Leaving))
	for slot, w := range p.workers {
		word := w.state.word.Load()
		doing := activity(word & activityMask)
		if doing == offered {
			check(4, word&listed != 0 && word&summoned == 0 && w.member.Phase() == roster.Serving && !w.ticket.Held())
		}
		check(5, !w.member.Dismissed() || word&summoned != 0)
		check(6, doing == abandoned == (w.abandonment != nil))
		check(7, w.member.Slot == slot)
	}
	return errors.Join(broken...)
}
