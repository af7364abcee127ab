package roster

import "iter"

// A renewal builds a successor for each member of an earlier generation.
type renewal struct {
	outdated []*Member           // that have no successor yet; some may have left
	building map[*Member]*Member // successors that are not ready, and whom they are for
	proven   bool                // one has been built
	err      error
}

// NewGeneration makes all members so far outdated, and returns the number to
// give to Renew.
func (r *Roster) NewGeneration() uint64 {
	r.generation++
	return r.generation
}

// Renew begins to replace those of members that are older than the generation.
// The last renewal must have been ended.
func (r *Roster) Renew(generation uint64, members iter.Seq[*Member]) {
	r.renewal = &renewal{building: map[*Member]*Member{}}
	for m := range members {
		if m.generation < generation {
			r.renewal.outdated = append(r.renewal.outdated, m)
		}
	}
}

// Renewing reports whether a renewal has begun and not been ended.
func (r *Roster) Renewing() bool { return r.renewal != nil }

// HireSuccessor returns a successor to build, or nil. There is one at first, in
// case the constructor is broken, and then up to an eighth of the size at a time.
// It waits while more than size are leaving, or renewals in a row would pile up
// workers that are slow to close.
func (r *Roster) HireSuccessor() *Member {
	n, most := r.renewal, 1
	if n.proven {
		most = max(1, r.size/8)
	}
	for n.err == nil && len(n.outdated) > 0 {
		old := n.outdated[0]
		if !old.Dismissed() && (len(n.building) >= most || r.Count(Leaving) > r.size) {
			break
		}
		n.outdated[0], n.outdated = nil, n.outdated[1:]
		if old.Dismissed() {
			continue
		}
		if standby := old; standby.phase == Standby { // from the last renewal, and has no seat to hand on
			old = standby.predecessor
			r.Dismiss(standby)
		}
		m := r.newMember()
		m.predecessor, old.successor, n.building[m] = old, m, old
		return m
	}
	return nil
}

// Renewed reports whether the renewal has nothing more to do, and the failure
// that stopped it, if any. Call HireSuccessor until it returns nil first.
func (r *Roster) Renewed() (over bool, err error) {
	n := r.renewal
	return n.err != nil || len(n.outdated)+len(n.building) == 0, n.err
}

// EndRenewal dismisses the successors that are neither ready nor seated.
func (r *Roster) EndRenewal() {
	n := r.renewal
	r.renewal = nil
	for m := range n.building {
		if !m.seated {
			r.Dismiss(m)
		}
	}
}

// The rest may be called on nil, and for any member.

func (n *renewal) waitsFor(m *Member) bool { return n != nil && n.building[m] != nil }

func (n *renewal) succeeded(m *Member) {
	if n.waitsFor(m) {
		delete(n.building, m)
		n.proven = true
	}
}

func (n *renewal) failed(m *Member, err error) {
	if n.waitsFor(m) && n.err == nil {
		n.err = err
	}
}

// lost is for a successor that leaves before it is ready. If whom it was for
// stays, that one needs another.
func (n *renewal) lost(m *Member) {
	if n.waitsFor(m) {
		n.outdated = append(n.outdated, n.building[m])
		delete(n.building, m)
	}
}
