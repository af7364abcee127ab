package jobctx

import (
	"context"
	"sync"
	"sync/atomic"
	"weak"
)

// A link ends with one caller's context, or when it is cancelled.
type link struct {
	context.Context
	cancel context.CancelFunc
	parent struct{ context.Context } // the caller's context keeps this, and so the link, until it ends
	done   <-chan struct{}           // the caller's
	below  *link                     // another for the same channel, in the same links
}

func newLink(caller context.Context, done <-chan struct{}) *link {
	l := &link{done: done}
	if source, ok := standardSource(caller, done); ok {
		caller = source
	}
	l.parent.Context = caller
	l.Context, l.cancel = context.WithCancel(&l.parent)
	return l
}

// links finds links by their callers' Done channels. It holds them weakly, so it
// keeps no context that has ended, nor one that was dropped and never will.
type links struct {
	used    atomic.Bool // spares a look at the lock, which all pools share for the orphans
	mu      sync.Mutex
	byDone  map[<-chan struct{}]weak.Pointer[link]
	sweepAt int
}

func (all *links) find(done <-chan struct{}) *link {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byDone[done].Value()
}

func (all *links) push(l *link) {
	pointer := weak.Make(l)
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byDone) >= all.sweepAt {
		all.sweepLocked()
	}
	l.below, all.byDone[l.done] = all.byDone[l.done].Value(), pointer
}

// sweepLocked forgets the links that are gone. It must not look at their channels:
// the orphans may come from any synctest bubble.
func (all *links) sweepLocked() {
	live := map[<-chan struct{}]weak.Pointer[link]{}
	for done, pointer := range all.byDone {
		if pointer.Value() != nil {
			live[done] = pointer
		}
	}
	all.byDone, all.sweepAt = live, max(8, 2*len(live))
	all.used.Store(true)
}

func (all *links) pop(done <-chan struct{}) *link {
	if !all.used.Load() {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	l := all.byDone[done].Value()
	if l == nil {
		return nil
	}
	all.byDone[done], l.below = weak.Make(l.below), nil
	return l
}

// takeAll removes the links, and returns those that have not ended.
func (all *links) takeAll() (taken []*link) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, pointer := range all.byDone {
		for l := pointer.Value(); l != nil; l = l.below {
			if l.Err() == nil {
				taken = append(taken, l)
			}
		}
	}
	all.byDone, all.sweepAt = nil, 0
	return taken
}
