package roster

// IsProbe reports whether m is the one that tries for all, in an outage.
func (r *Roster) IsProbe(m *Member) bool { return r.probe == m }

// Hung says that m, if it is starting, is taking too long to be counted on. It keeps its
// seat, but another member may probe in its stead.
func (r *Roster) Hung(m *Member) {
	if m.phase != Starting || !m.seated || m.hung {
		return
	}
	m.hung = true
	r.hung++
	if r.probe == m {
		r.probe = nil
	}
}

// Stalled writes m off: its seat is free, and nobody waits for it. At most size
// members are written off at a time; the others wait for one of those to go.
func (r *Roster) Stalled(m *Member) {
	if m.phase == WrittenOff || m.stalled {
		return
	}
	if m.phase == Starting {
		r.Dismiss(m)
	}
	m.stalled = true
	r.stalled.PushBack(&m.link)
	r.writeOffStalled()
}

// Recovered says that whatever stalled m has returned.
func (r *Roster) Recovered(m *Member) {
	if m.stalled {
		m.stalled = false
		m.link.Remove()
	}
}

func (r *Roster) writeOffStalled() {
	for r.stalled.Len() > 0 && r.Count(WrittenOff) < r.stallLimit {
		m := r.stalled.Front().Value
		r.Recovered(m)
		r.Replace(m)
		r.unseat(m)
		r.setPhase(m, WrittenOff)
		r.changed = append(r.changed, m)
	}
}
