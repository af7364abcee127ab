package main

import (
	"strings"
	"testing"
)

// Benchmark runs the rows of the table one contender at a time, for profiling.
func Benchmark(b *testing.B) {
	for _, c := range comparisons() {
		for _, who := range c.contenders() {
			name := []string{c.path, c.shape.String(), strings.ReplaceAll(who.name, "/", "-")}
			b.Run(strings.Join(name, "/"), func(b *testing.B) {
				defer c.shape.useProcs()()
				run, shut := who.open(c.shape)
				defer shut()
				unit := c.shape.unit()
				b.ReportAllocs()
				b.ResetTimer()
				run((b.N + unit - 1) / unit * unit)
				b.StopTimer()
			})
		}
	}
}
