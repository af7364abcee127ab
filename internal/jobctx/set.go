package jobctx

import (
	"context"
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
	links  links
}

type root struct{ context.Context }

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
	for _, l := range s.links.takeAll() {
		if l.cancel(); l.bare {
			stuck.push(l, linkRef{weak: weak.Make(l)})
		}
	}
}

// orphans are the links of sets that were released. Results may still depend on
// them, so they cannot be ended. The next set that needs one adopts it, or else a
// long-lived context would collect a link from each pool that ever served it.
var orphans links

// Release says that s will not be cancelled. Its contexts still end with their
// callers', or if a set that has adopted their link is cancelled.
func (s *Set) Release() {
	for _, l := range s.links.takeAll() {
		orphans.push(l, linkRef{weak: weak.Make(l)})
	}
}

type detached struct{ spliced }

// Detached returns a context with the values of ctx that ends only with Cancel.
func (s *Set) Detached(ctx context.Context) context.Context {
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
	if c.life.Load() == nil && c.caller.Err() == nil && c.set.root.Err() == nil {
		return nil
	}
	l := c.link()
	if c.caller.Err() != nil {
		<-l.Done() // it may be a moment behind
	}
	return l.Err()
}

func (c *linked) Value(key any) any {
	switch key {
	case jobKey{}:
		return c
	case cancelKey:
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
	case done == nil || s.root.Err() != nil:
		return &link{Context: &s.root}
	case caller.Err() != nil:
		return &link{Context: caller}
	}
	l := s.links.find(done)
	if l == nil {
		if l = orphans.pop(done); l == nil {
			l = newLink(caller, done)
		}
		s.links.push(l, l.ref())
	}
	// Cancel ends the root and then takes the links, and this does the reverse.
	if s.root.Err() != nil {
		l.cancel()
	}
	return l
}
