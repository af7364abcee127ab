package microbatch

import "fmt"

// An Option configures a Batcher.
type Option func(*config)

type config struct {
	maxCost int64
	costOf  any // a func(In) int64, which New checks, since an Option has no type parameter
}

// WithMaxCost bounds the total cost of a batch's items, such as their bytes. An
// item that costs more than limit alone is refused with [tunny.ErrTooLarge]. One
// that does not fit in a batch waits for the next, and smaller ones do not pass it.
//
// cost runs once for each item, on its caller's goroutine. A negative cost panics
// there. [New] panics if In is not the type of its items.
func WithMaxCost[In any](limit int64, cost func(In) int64) Option {
	must(limit >= 1, "WithMaxCost: limit is under 1")
	must(cost != nil, "WithMaxCost: cost is a nil function")
	return func(c *config) { c.maxCost, c.costOf = limit, cost }
}

// costOption returns what WithMaxCost was given, or zeros.
func costOption[In any](opts []Option) (limit int64, costOf func(In) int64) {
	var c config
	for _, opt := range opts {
		must(opt != nil, "an Option is nil")
		opt(&c)
	}
	costOf, ok := c.costOf.(func(In) int64)
	must(ok || c.costOf == nil, fmt.Sprintf("WithMaxCost was given a %T, but this Batcher needs a %T", c.costOf, costOf))
	return c.maxCost, costOf
}
