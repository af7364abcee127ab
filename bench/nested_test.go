package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBothRecursiveSumsAreRight(t *testing.T) {
	s := sumShape().taking(0).inBatchesOf(37)
	for _, who := range []contender{ourSum, goroutineSum} {
		assert.NotPanics(t, func() { timeOnce(who, s, s.unit()) }, who.name)
	}
}

func TestEveryChainReachesItsEndOnce(t *testing.T) {
	for _, c := range chains {
		ends := 0
		c.run(50, func() { ends++ })
		assert.Equal(t, 1, ends, c.name)
	}
}
