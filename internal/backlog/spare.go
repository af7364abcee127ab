package backlog

import "sync"

// This file reuses the memory of runs, which would be most of the cost of a queued job.

const maxSpareRuns = 16

// emptyRun returns a run with room for at least so many jobs.
func (b *Backlog[J, W]) emptyRun(room int) (r *run[J, W]) {
	if spare := b.spareRuns.Back(); spare != nil {
		spare.Remove()
		r = spare.Value
	}
	if r != nil && cap(r.slots) >= room {
		return r
	}
	if room > maxRunLen/16 {
		if left, ok := leftovers[J, W]().Get().(*run[J, W]); ok {
			return left
		}
	}
	if r == nil {
		r = new(run[J, W])
		r.inLane.Value, r.inGroup.Value = r, r
	}
	r.slots = make([]slot[J], 0, room)
	return r
}

// recycle keeps r for reuse, once it is out of its lane and no ticket can read it.
func (b *Backlog[J, W]) recycle(r *run[J, W]) {
	if r.lane == nil && r.tickets == 0 && b.spareRuns.Len() < maxSpareRuns {
		clear(r.slots)
		r.slots, r.counted, r.marks = r.slots[:0], 0, 0
		b.spareRuns.PushBack(&r.inLane)
	}
}

// ReleaseSpares leaves b's longest spare runs to other backlogs, until the collector
// takes them. A program may make a pool for each batch of work.
func (b *Backlog[J, W]) ReleaseSpares() {
	for node := range b.spareRuns.All() {
		if node.Remove(); cap(node.Value.slots) == maxRunLen {
			leftovers[J, W]().Put(node.Value)
		}
	}
}

// leftoversByType has a *sync.Pool for each type of run, since a variable cannot be generic.
var leftoversByType sync.Map

func leftovers[J, W any]() *sync.Pool {
	var key *run[J, W]
	pool, ok := leftoversByType.Load(key)
	if !ok {
		pool, _ = leftoversByType.LoadOrStore(key, new(sync.Pool))
	}
	return pool.(*sync.Pool)
}
