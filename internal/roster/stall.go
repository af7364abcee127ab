package roster

// Stalled writes m off: its seat is free, and nobody waits for it. At most size
// members are written off at a time; the others wait for one of those to go.
// If m was starting, its attempt has failed with err.
func (r *Roster) Stalled(m *Member, err error) {
	if m.phase == WrittenOff || m.stalled {
		return
	}
	if m.phase == Starting {
		r.renewal.failed(m, err)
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
		r.notices = append(r.notices, m)
	}
}
