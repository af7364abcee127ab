package goroutine_test

import (
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/goroutine"
)

func elsewhere[T any](f func() T) T {
	result := make(chan T)
	go func() { result <- f() }()
	return <-result
}

func TestEachGoroutineHasAnIDOfItsOwn(t *testing.T) {
	id := goroutine.Current()
	assert.NotZero(t, id)
	assert.Equal(t, id, goroutine.Current())
	assert.NotEqual(t, id, elsewhere(goroutine.Current))
}

func TestTheIDIsTheNumberInTheGoroutinesOwnTrace(t *testing.T) {
	assert.Regexp(t, fmt.Sprintf("^goroutine %d ", goroutine.Current()), string(debug.Stack()))
	assert.Equal(t, goroutine.Current(), goroutine.AtStart())
}

func landmark(f func()) { f() }

func below(frames int, f func() bool) bool {
	if frames == 0 {
		return f()
	}
	return below(frames-1, f)
}

func TestInsideFindsAFunctionAtAnyDepthOfThisGoroutineAlone(t *testing.T) {
	name := runtime.FuncForPC(reflect.ValueOf(landmark).Pointer()).Name()
	inside := func() bool { return goroutine.Inside(name, 1) }
	for frames := range 100 {
		assert.False(t, below(frames, inside))
		landmark(func() { assert.True(t, below(frames, inside), "%d frames down", frames) })
	}
	landmark(func() { assert.False(t, elsewhere(inside)) })
	landmark(func() {
		assert.False(t, goroutine.Inside(name, 2))
		landmark(func() { assert.True(t, goroutine.Inside(name, 2)) })
	})
}

func TestAGoroutineIsInASetUntilItsOutermostRunEnds(t *testing.T) {
	var s goroutine.Set
	s.Run(func() {
		s.Run(func() {})
		assert.True(t, s.HasCurrent())
		assert.False(t, elsewhere(s.HasCurrent))
	})
	assert.False(t, s.HasCurrent())
}

func TestAPanicEndsARun(t *testing.T) {
	var s goroutine.Set
	assert.Panics(t, func() { s.Run(func() { panic("kaboom") }) })
	assert.False(t, s.HasCurrent())
}

func TestAGoroutineIsFoundAtAnyDepthAndInItsOwnSetAlone(t *testing.T) {
	var s, other goroutine.Set
	s.Run(func() {
		for frames := range 100 {
			assert.True(t, below(frames, s.HasCurrent), "%d frames down", frames)
			assert.False(t, below(frames, other.HasCurrent))
		}
	})
}
