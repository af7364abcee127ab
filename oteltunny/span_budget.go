package oteltunny

import (
	"sync"

	"go.opentelemetry.io/otel/trace"
)

const (
	jobsPerParent          = 64
	laterFailuresPerParent = 16
	parentsPerGeneration   = 8192
)

// A spanBudget limits the jobs that get spans under each parent, so that a Map of a
// million items does not bury its trace.
//
// Nothing tells us when a parent ends, and some never do, so the counts are kept in
// two generations. A parent is forgotten once a whole generation of others has had
// jobs since its last, and memory is bounded however many there are.
type spanBudget struct {
	mu             sync.Mutex
	current, older map[parentID]spending
}

type parentID struct {
	trace trace.TraceID
	span  trace.SpanID
}

type spending struct {
	jobs, laterFailures uint8
	refused             bool
}

// take asks for one job's spans. It also reports whether this is the first job of
// the parent to be refused.
func (b *spanBudget) take(parent trace.SpanContext, failed bool) (granted, firstRefusal bool) {
	id := parentID{parent.TraceID(), parent.SpanID()}
	b.mu.Lock()
	defer b.mu.Unlock()
	spent := b.recallLocked(id)
	switch {
	case spent.jobs < jobsPerParent:
		spent.jobs++
		granted = true
	case failed && spent.laterFailures < laterFailuresPerParent:
		spent.laterFailures++
		granted = true
	default:
		firstRefusal, spent.refused = !spent.refused, true
	}
	b.current[id] = spent
	return granted, firstRefusal
}

// exhaust refuses a parent's later jobs, and reports none of them as the first.
func (b *spanBudget) exhaust(parent trace.SpanContext) {
	id := parentID{parent.TraceID(), parent.SpanID()}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recallLocked(id)
	b.current[id] = spending{jobsPerParent, laterFailuresPerParent, true}
}

// recallLocked returns what a parent has spent, and makes room for it in current.
func (b *spanBudget) recallLocked(id parentID) spending {
	if spent, ok := b.current[id]; ok {
		return spent
	}
	spent := b.older[id]
	if b.current == nil || len(b.current) == parentsPerGeneration {
		b.current, b.older = map[parentID]spending{}, b.current
	}
	return spent
}
