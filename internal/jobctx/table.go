package jobctx

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"weak"
)

// A Table holds the lives of one pool's job contexts, which outlast their jobs. Jobs whose
// callers have the same Done channel share a life, so memory follows the number of live
// contexts, and not that of jobs.
type Table struct {
	root   *Life // of jobs whose callers cannot leave
	closed atomic.Bool

	mu sync.Mutex
	// Only its caller's context keeps a life, so one that is dropped uncancelled leaks nothing.
	lives   map[<-chan struct{}]weak.Pointer[Life]
	sweepAt int
	cause   error // nil until Close
}

// NewTable returns an open table.
func NewTable() *Table {
	t := new(Table)
	t.root = &Life{source: context.Background(), table: t}
	return t
}

// lifeFor returns a life that ends with caller, or with the table.
func (t *Table) lifeFor(caller context.Context) *Life {
	done := caller.Done()
	if done == nil {
		return t.root
	}
	if c, ok := caller.(*inherited); ok && c.jobsLife != nil && c.jobsLife.table == t {
		return c.jobsLife // or a chain of calls would make a chain of lives
	}
	t.mu.Lock()
	shared := t.lives[done].Value()
	t.mu.Unlock()
	if shared != nil {
		return shared
	}
	fresh := &Life{source: caller, table: t}
	if fresh.Context().Err() != nil { // this calls the caller's code, so not under the lock
		return fresh
	}
	return t.add(done, fresh)
}

func (t *Table) add(done <-chan struct{}, fresh *Life) *Life {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cause != nil {
		fresh.End(t.cause)
		return fresh
	}
	if shared := t.lives[done].Value(); shared != nil { // another job was quicker
		fresh.End(nil)
		return shared
	}
	if len(t.lives) >= t.sweepAt {
		t.sweepLocked()
	}
	t.lives[done] = weak.Make(fresh)
	return fresh
}

// sweepLocked forgets the lives that have ended or are gone. It makes a new map, since one never shrinks.
func (t *Table) sweepLocked() {
	const least = 256
	maps.DeleteFunc(t.lives, func(_ <-chan struct{}, pointer weak.Pointer[Life]) bool {
		l := pointer.Value()
		return l == nil || l.Context().Err() != nil
	})
	if t.lives == nil || t.sweepAt > 2*least {
		t.lives = maps.Collect(maps.All(t.lives))
	}
	t.sweepAt = least + 2*len(t.lives)
}

// Close ends the lives of callers that can leave, now and in future. They would otherwise
// pile up in a long-lived context, one from each pool that ever served it.
func (t *Table) Close(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed.Store(true)
	for _, pointer := range t.lives {
		if l := pointer.Value(); l != nil {
			l.End(cause)
		}
	}
	t.lives, t.cause = nil, cause
}

// Halt ends every life.
func (t *Table) Halt(cause error) {
	t.root.End(cause)
	t.Close(cause)
}
