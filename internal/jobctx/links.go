package jobctx

import (
	"context"
	"maps"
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
	bare   bool                      // it keeps nothing of the caller's, and so is cheap to keep
}

func newLink(caller context.Context, done <-chan struct{}) *link {
	l := &link{done: done}
	l.parent.Context = caller
	l.Context, l.cancel = context.WithCancel(&l.parent)
	// It is attached now, and other jobs will share it, so it lets go of this job's values.
	switch source, standard := standardSource(caller, done); {
	case !standard:
	case stuck.find(done) != nil:
		l.parent.Context = source
	default:
		l.parent.Context, l.bare = context.Background(), true
	}
	return l
}

// stuck are bare links that were cancelled. Having forgotten its caller's context, such a
// link cannot take itself out of that. Later links to the same context are not bare, or
// it would collect one from each set that is cancelled.
var stuck links

// links finds links by their callers' Done channels.
type links struct {
	used    atomic.Bool // spares a look at the lock, which may be one that all pools share
	mu      sync.Mutex
	byDone  map[<-chan struct{}]linkRef
	sweepAt int
}

// A linkRef is strong until a sweep finds it. From then on only the caller's context
// keeps the link, so one that is dropped and never cancelled leaks nothing. Most
// links end before that, and are spared the cost of a weak pointer.
type linkRef struct {
	strong *link
	weak   weak.Pointer[link]
}

// ref is weak from the start for a link that would keep its caller's values.
func (l *link) ref() linkRef {
	if l.bare {
		return linkRef{strong: l}
	}
	return linkRef{weak: weak.Make(l)}
}

func (r linkRef) get() *link {
	if r.strong != nil {
		return r.strong
	}
	return r.weak.Value()
}

func (all *links) find(done <-chan struct{}) *link {
	if !all.used.Load() {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byDone[done].get()
}

func (all *links) push(l *link, ref linkRef) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byDone) >= all.sweepAt {
		all.sweepLocked()
	}
	l.below, all.byDone[l.done] = all.byDone[l.done].get(), ref
}

const minSweep = 256

// sweepLocked forgets the links that have ended or are gone. It does not look into
// a weak one: the orphans are weak, and may come from any synctest bubble.
func (all *links) sweepLocked() {
	if all.byDone == nil {
		all.byDone = map[<-chan struct{}]linkRef{}
		all.used.Store(true)
	}
	for done, ref := range all.byDone {
		switch {
		case ref.get() == nil || ref.strong != nil && ref.strong.Err() != nil:
			delete(all.byDone, done)
		case ref.strong != nil:
			all.byDone[done] = linkRef{weak: weak.Make(ref.strong)}
		}
	}
	if all.sweepAt > 2*minSweep { // a map never shrinks
		all.byDone = maps.Collect(maps.All(all.byDone))
	}
	all.sweepAt = minSweep + 2*len(all.byDone)
}

func (all *links) pop(done <-chan struct{}) *link {
	if !all.used.Load() {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	l := all.byDone[done].get()
	if l != nil {
		all.byDone[done], l.below = linkRef{weak: weak.Make(l.below)}, nil
	}
	return l
}

// takeAll removes the links, and returns those that have not ended.
func (all *links) takeAll() (taken []*link) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ref := range all.byDone {
		for l := ref.get(); l != nil; l = l.below {
			if l.Err() == nil {
				taken = append(taken, l)
			}
		}
	}
	all.byDone, all.sweepAt = nil, 0
	return taken
}
