// Package jobctx makes the contexts that jobs run under. Each has its caller's values and
// deadline, and tells the work that is offered with it which job it came from. None attaches
// itself to its caller's context until it is asked for Done: that costs as much as the rest
// of a call, and most jobs never ask.
package jobctx

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// A Context is that of one job.
type Context struct {
	*base
	state atomic.Uint32
}

// A base is what the jobs of one batch, or those with no caller's context, can share.
type base struct {
	caller context.Context
	owner  *Owner
	life   atomic.Pointer[Life] // nil until it is needed
}

// An Owner is a worker, which makes the contexts of its jobs.
type Owner struct {
	Table  *Table
	Worker any // the engine's own type, which this package cannot name

	// These are for speed alone. Contexts that share a base are made together, which makes
	// "inline Process: 200 on 300" 1.5 times as fast.
	latest *base
	spare  []Context
}

// The states of a Context's job.
const (
	running uint32 = iota
	parenting
	returned
)

// New returns the context of a job that starts now. It ends with life or, if that is nil,
// with caller and the owner's table.
func (o *Owner) New(caller context.Context, life *Life) *Context {
	if life == nil && caller == context.Background() {
		life = o.Table.root
	}
	if life != nil && o.latest != nil && o.latest.life.Load() == life {
		if len(o.spare) == 0 {
			o.spare = make([]Context, 16)
		}
		c := &o.spare[0]
		c.base, o.spare = o.latest, o.spare[1:]
		return c
	}
	both := &struct {
		Context
		own base
	}{own: base{caller: caller, owner: o}}
	both.base = &both.own
	if life != nil {
		both.own.life.Store(life)
		o.latest, o.spare = both.base, nil
	}
	return &both.Context
}

// Forget lets go of the latest life that New was given, and of its caller.
func (o *Owner) Forget() { o.latest, o.spare = nil, nil }

// Deadline returns the earlier of the caller's and the job's own.
func (c *Context) Deadline() (time.Time, bool) {
	deadline, ok := c.caller.Deadline()
	if l := c.life.Load(); l != nil && l.expiry != nil && (!ok || l.deadline.Before(deadline)) {
		return l.deadline, true
	}
	return deadline, ok
}

// Done is that of any context.
func (c *Context) Done() <-chan struct{} { return c.attach().Done() }

// Err is that of any context.
func (c *Context) Err() error {
	callerLeft, known := c.caller.Err() != nil, c.life.Load()
	mayHaveEnded := callerLeft || c.owner.Table.closed.Load() || known != nil && (known.attached.Load() || known.Ended() || known.expiry != nil)
	if !mayHaveEnded {
		return nil
	}
	life := c.attach()
	if deadline, ok := life.Deadline(); callerLeft || ok && time.Until(deadline) <= 0 {
		<-life.Done() // it may be a moment behind
	}
	return life.Err()
}

// nearestKey finds the nearest Context.
type nearestKey struct{}

// Value asks the life first, which answers only package context, and then the caller.
func (c *Context) Value(key any) any {
	if key == (nearestKey{}) {
		return c
	}
	if life := c.attachedLife(); life != nil {
		if value := life.Value(key); value != nil {
			return value
		}
	}
	return c.caller.Value(key)
}

// String keeps package fmt from reading c's fields while other goroutines use it.
func (c *Context) String() string { return "tunny job context" }

func (c *Context) attachedLife() context.Context {
	if life := c.life.Load(); life != nil && life.attached.Load() {
		return life.standard
	}
	return nil
}

func (c *Context) attach() context.Context {
	if c.life.Load() == nil {
		c.life.CompareAndSwap(nil, c.owner.Table.lifeFor(c.caller))
	}
	return c.life.Load().Context()
}

// Returned says that c's job has returned, and reports whether Adopt ever succeeded for it.
func (c *Context) Returned() (hadChildren bool) {
	c.forgetReturnedAncestor()
	return c.state.Swap(returned) == parenting
}

// HasChildren reports whether Adopt has succeeded for a job that still runs.
func (c *Context) HasChildren() bool { return c.state.Load() == parenting }

// Adopt returns the worker of c's job, or nil if that has returned.
func (c *Context) Adopt() any {
	if c.state.CompareAndSwap(running, parenting) || c.HasChildren() {
		return c.owner.Worker
	}
	return nil
}

// Ancestor returns the nearest of c and its ancestors that is t's and still runs, or nil, and
// whether any at all is t's. c may be nil.
func (c *Context) Ancestor(t *Table) (parent *Context, descends bool) {
	for ; c != nil; c = Origin(c.caller) {
		if c.owner.Table != t {
			continue
		}
		descends = true
		if c.state.Load() != returned {
			return c, true
		}
	}
	return nil, descends
}

// RunningSince returns how many jobs still run, of c's and those between it and ancestor's.
func (c *Context) RunningSince(ancestor *Context) (n int) {
	for ; c != nil && c != ancestor; c = Origin(c.caller) {
		if c.state.Load() != returned {
			n++
		}
	}
	return n
}

// forgetReturnedAncestor leaves c as its pool's one stand-in among the ancestors that have
// returned, and a closed pool with none. An endless chain of jobs that each hand on the next
// then keeps no chain of contexts.
func (c *Context) forgetReturnedAncestor() {
	for link, ok := c.caller.(*inherited); ok; {
		ancestor := link.origin.Load()
		if ancestor == nil {
			return
		}
		table := ancestor.owner.Table
		switch {
		case ancestor.state.Load() == returned && (table == c.owner.Table || table.closed.Load()):
			link.origin.CompareAndSwap(ancestor, Origin(ancestor.caller))
		case table != c.owner.Table:
			link, ok = ancestor.caller.(*inherited)
		default:
			return
		}
	}
}

// inherited is a context that came from a job, taken apart so that a chain of nested jobs
// makes no chain of contexts. Only a Context, an observer or a lane function ever wraps it.
type inherited struct {
	life     context.Context // for Done and Err
	jobsLife *Life           // nil unless life is that of the job that it came from
	governor context.Context // the life of the first caller
	values   context.Context
	origin   atomic.Pointer[Context]

	deadline    time.Time
	hasDeadline bool
}

func (c *inherited) Deadline() (time.Time, bool) { return c.deadline, c.hasDeadline }
func (c *inherited) Done() <-chan struct{}       { return c.life.Done() }
func (c *inherited) Err() error                  { return c.life.Err() }
func (c *inherited) String() string              { return "context of a tunny job's work" }

func (c *inherited) Value(key any) any {
	if key == (nearestKey{}) {
		return c.origin.Load()
	}
	return c.values.Value(key)
}

// A Governor says what ends the work that is offered with a job's context.
type Governor uint8

// The governors.
const (
	AsGiven     Governor = iota // the end of that context
	FirstCaller                 // the end of the context that the job's own caller gave
)

// Inherit returns the context for work that is offered with ctx.
func Inherit(ctx context.Context, by Governor) context.Context {
	origin, _ := ctx.Value(nearestKey{}).(*Context)
	if origin == nil {
		return ctx
	}

	c := &inherited{life: ctx, governor: ctx}
	c.origin.Store(origin)
	values, governor := origin.caller, origin.caller
	if older, ok := origin.caller.(*inherited); ok {
		values, governor = older.values, older.governor
	}
	switch {
	case ctx == context.Context(origin):
		c.values, c.governor = values, governor
	case ctx.Done() == origin.Done(): // it only adds values
		c.governor, c.life = governor, origin
		fallthrough
	default:
		// Every job looks for its labels. With them here, that search does not go up the chain.
		c.values = pprof.WithLabels(ctx, pprof.Labels())
	}

	if by == FirstCaller {
		c.life = c.governor
	}
	c.deadline, c.hasDeadline = c.life.Deadline()
	if c.life == context.Context(origin) {
		c.life = origin.attach()
		c.jobsLife = origin.life.Load()
	}
	return c
}

// Detach returns a context like a result of Inherit, but that never ends.
func Detach(ctx context.Context) context.Context {
	c, ok := ctx.(*inherited)
	if !ok {
		return context.WithoutCancel(ctx)
	}
	detached := &inherited{life: context.Background(), governor: context.Background(), values: c.values}
	detached.origin.Store(c.origin.Load())
	return detached
}

// Origin returns the context of the job that a result of Inherit came from, or nil.
func Origin(ctx context.Context) *Context {
	if c, ok := ctx.(*inherited); ok {
		return c.origin.Load()
	}
	return nil
}

// lifeOf returns what ends ctx.
func lifeOf(ctx context.Context) context.Context {
	if c, ok := ctx.(*inherited); ok {
		return c.life
	}
	return ctx
}
