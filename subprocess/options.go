package subprocess

import "slices"

// Option configures a [Program]. An option given a senseless value panics.
type Option func(*config)

type config struct {
	memoryLimit int64 // 0 for none
	sentinels   sentinels
}

// WithMemoryLimit kills a child that holds more than bytes of memory, C's
// included, beyond what it held at [Main]. Its job fails with a [*CrashError].
// The child's garbage collector works to stay under the limit.
//
// It works on Linux. Elsewhere NewPool gives [errors.ErrUnsupported].
func WithMemoryLimit(bytes int64) Option {
	must(bytes > 0, "WithMemoryLimit: bytes is not positive")
	// No machine has more, and sums of this cannot overflow.
	return func(c *config) { c.memoryLimit = min(bytes, 1<<56) }
}

// WithErrors lets [errors.Is] find sentinels in the errors that come from a child.
// One that the child returned bare arrives as itself. The option may be given more than once.
func WithErrors(sentinels ...error) Option {
	must(!slices.Contains(sentinels, nil), "WithErrors: a sentinel is nil")
	sentinels = slices.Clone(sentinels)
	return func(c *config) { c.sentinels = append(c.sentinels, sentinels...) }
}
