package jobctx

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// A Set makes the contexts of one pool that outlive their jobs. Jobs whose callers
// share a Done channel share one link to it, so memory follows the number of
// live contexts, and not that of jobs.
type Set struct {
	root   root
	cancel context.CancelFunc

	mu    sync.Mutex
	links *links // nil until there has been one
}

type root struct{ context.Context }

// links is apart from its Set, since callers' contexts keep it reachable.
type links struct {
	mu     sync.Mutex
	byDone map[<-chan struct{}]linkRef
	added  int // since the last sweep
}

// A linkRef is strong until a sweep finds it. From then on only the caller's
// context keeps the link, so one that is dropped and never cancelled leaks nothing.
// Most links end before that, and are spared the cost of a weak pointer.
type linkRef struct {
	strong *link
	weak   weak.Pointer[link]
}

func (r linkRef) get() *link { return cmp.Or(r.strong, r.weak.Value()) }

const linksPerSweep = 64 // at least

func (all *links) sweepLocked() {
	all.added = 0
	for done, ref := range all.byDone {
		if l := ref.get(); l == nil {
			delete(all.byDone, done)
		} else if ref.strong != nil {
			all.byDone[done] = linkRef{weak: weak.Make(l)}
		}
	}
}

// A link ends with one caller's context, or when the Set is cancelled.
type link struct {
	context.Context
	cancel context.CancelFunc
	detach func() bool // from the caller's context
	// Detaching from a context that is not package context's closes a channel,
	// which is fatal outside the synctest bubble that made it.
	detachable bool
}

// NewSet returns a Set that has not been cancelled.
func NewSet() *Set {
	s := new(Set)
	s.root.Context, s.cancel = context.WithCancel(context.Background())
	return s
}

// Root returns a context with no values that ends only with Cancel.
func (s *Set) Root() context.Context { return &s.root }

// Cancel ends all the contexts that s has made, or will.
func (s *Set) Cancel() {
	s.cancel()
	s.mu.Lock()
	all := s.links
	s.mu.Unlock()
	if all != nil {
		for _, l := range all.takeAll() {
			l.cancel()
		}
	}
}

type detached struct{ spliced }

// Detached returns a context with the values of ctx that ends only with Cancel.
func (s *Set) Detached(ctx context.Context) context.Context {
	ctx, _ = Caller(ctx)
	if d, ok := ctx.(*detached); ok {
		ctx = d.values
	}
	return &detached{spliced{&s.root, ctx}}
}

// Linked returns a context that is like caller, and also ends with Cancel.
func (s *Set) Linked(caller context.Context) context.Context { return &linked{caller: caller, set: s} }

type linked struct {
	caller context.Context
	set    *Set
	life   atomic.Pointer[link]
}

func (c *linked) Deadline() (time.Time, bool) { return c.caller.Deadline() }

func (c *linked) Done() <-chan struct{} { return c.link().Done() }

func (c *linked) Err() error {
	if c.caller.Err() == nil && c.set.root.Err() == nil {
		return nil
	}
	l := c.link()
	<-l.Done() // it may be a moment behind
	return l.Err()
}

func (c *linked) Value(key any) any {
	if key == cancelKey {
		return c.link().Value(key)
	}
	return c.caller.Value(key)
}

func (c *linked) link() *link {
	if c.life.Load() == nil {
		c.life.CompareAndSwap(nil, c.set.linkTo(c.caller))
	}
	return c.life.Load()
}

func (s *Set) linkTo(caller context.Context) *link {
	done := caller.Done()
	switch {
	case done == nil:
		return &link{Context: &s.root}
	case caller.Err() != nil:
		return &link{Context: caller}
	}
	all := s.allLinks()
	if l := all.find(done); l != nil {
		return l
	}
	l := all.add(caller, done)
	// Cancel ends the root and then takes the links, and this does the reverse.
	if s.root.Err() != nil {
		l.cancel()
	}
	return l
}

func (s *Set) allLinks() *links {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links == nil {
		s.links = &links{byDone: map[<-chan struct{}]linkRef{}}
		// Closing a pool must not end contexts that results depend on, nor may a
		// long-lived context collect a link from each pool that ever served it.
		runtime.AddCleanup(s, func(all *links) {
			for _, l := range all.takeAll() {
				if l.detachable {
					l.detach()
				}
			}
		}, s.links)
	}
	return s.links
}

func (all *links) find(done <-chan struct{}) *link {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byDone[done].get()
}

func (all *links) add(caller context.Context, done <-chan struct{}) *link {
	b := &bridge{all: all, done: done}
	if b.Context, b.link.detachable = standardSource(caller, done); !b.link.detachable {
		b.Context = caller
	}
	b.link.Context, b.link.cancel = context.WithCancel(b)

	all.mu.Lock()
	first := all.byDone[done].get()
	if first == nil {
		if all.added++; all.added > linksPerSweep+len(all.byDone)/4 {
			all.sweepLocked()
		}
		all.byDone[done] = linkRef{strong: &b.link}
	}
	all.mu.Unlock()
	if first != nil {
		b.link.cancel()
		return first
	}
	if caller.Err() != nil { // too soon for the bridge to have found the link
		all.remove(done)
	}
	return &b.link
}

func (all *links) remove(done <-chan struct{}) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byDone, done)
}

func (all *links) takeAll() (taken []*link) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, ref := range all.byDone {
		if l := ref.get(); l != nil {
			taken = append(taken, l)
		}
	}
	clear(all.byDone)
	return taken
}

// A bridge is the parent of a link. It makes package context attach the link
// through AfterFunc, which can be undone without ending it.
type bridge struct {
	context.Context
	all  *links
	done <-chan struct{}
	link link
}

var neverClosed = make(chan struct{})

func (*bridge) Done() <-chan struct{} { return neverClosed }

func (b *bridge) AfterFunc(cancel func()) (stop func() bool) {
	b.link.detach = context.AfterFunc(b.Context, func() {
		cancel()
		b.all.remove(b.done)
	})
	return b.link.detach
}
