package goroutine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/goroutine"
)

func atDepth(n int, f func() bool) bool {
	if n == 0 {
		return f()
	}
	return atDepth(n-1, f)
}

func TestASetHasAGoroutineOnlyWhileItRunsThere(t *testing.T) {
	var s, other goroutine.Set
	s.Run(func() {
		s.Run(func() {})
		for depth := range 200 {
			assert.True(t, atDepth(depth, s.HasCurrent), depth)
			assert.False(t, atDepth(depth, other.HasCurrent), depth)
		}
		child := make(chan bool)
		go other.Run(func() { child <- s.HasCurrent() })
		assert.False(t, <-child)
	})
	assert.False(t, s.HasCurrent())
	assert.False(t, atDepth(200, s.HasCurrent))
}

func TestNoSetTakesAnothersGoroutineForItsOwn(t *testing.T) {
	sets := make([]goroutine.Set, 300)
	for i := range sets {
		sets[i].Run(func() {
			for j := range sets {
				if has := sets[j].HasCurrent(); has != (i == j) {
					assert.Failf(t, "wrong set", "running in %d, %d says %v", i, j, has)
				}
			}
		})
	}
}
