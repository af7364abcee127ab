package estimate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/estimate"
)

func add(e *estimate.Duration, n int, d time.Duration) {
	for range n {
		e.Add(d)
	}
}

func TestOneSampleIsEnough(t *testing.T) {
	var e estimate.Duration
	assert.Zero(t, e.Typical())
	e.Add(time.Second)
	assert.Equal(t, time.Second, e.Typical())
}

func TestOneSlowSampleIsRememberedForAWhileAndIsNotTypical(t *testing.T) {
	var e estimate.Duration
	add(&e, 100, time.Second)
	e.Add(10 * time.Second)
	assert.Less(t, e.Typical(), 1100*time.Millisecond)
	add(&e, 63, time.Second)
	assert.Equal(t, 10*time.Second, e.Slowest())
	add(&e, 65, time.Second)
	assert.Equal(t, time.Second, e.Slowest())
}

func TestTypicalFallsSoonAfterTheSamplesDo(t *testing.T) {
	var e estimate.Duration
	add(&e, 100, time.Second)
	add(&e, 20, time.Millisecond)
	assert.Less(t, e.Typical(), 100*time.Millisecond)
}
