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

func TestAVisitorIsInTheSetForItsVisit(t *testing.T) {
	var s, other goroutine.Set
	s.Visit(func() {
		assert.True(t, s.HasCurrent())
		assert.False(t, other.HasCurrent())
		child := make(chan bool)
		go func() { child <- s.HasCurrent() }()
		assert.False(t, <-child)
	})
	assert.False(t, s.HasCurrent())
}
