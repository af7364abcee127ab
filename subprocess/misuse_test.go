//go:build linux

package subprocess_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

type misspelt struct{}

func (misspelt) Process(context.Context, int) (int, error) { return 0, nil }

func (misspelt) Close(context.Context) error { return nil }

var (
	misspelts = subprocess.Worker("misspelt", func(context.Context) (misspelt, error) { return misspelt{}, nil })
	disguised = subprocess.Worker("disguised", func(context.Context) (tunny.WorkerOf[int, int], error) { return misspelt{}, nil })
	nilWorker = subprocess.Worker("nil worker", func(context.Context) (*diarist, error) { return nil, nil })
)

func identity[T any](_ context.Context, value T) (T, error) { return value, nil }

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestMisusePanicsNamingTheCause(t *testing.T) {
	for cause, misuse := range map[string]func(){
		`"late" is declared after Main`: func() { subprocess.Func("late", act) },
		"name is empty":                 func() { subprocess.Func("", act) },
		"f is a nil function":           func() { subprocess.Func[int, int]("nil", nil) },
		"ctor is a nil function":        func() { subprocess.Worker[int, int, misspelt]("nil", nil) },
		"an option is nil":              func() { subprocess.Func("nil", act, nil) },
		"bytes is not positive":         func() { subprocess.WithMemoryLimit(0) },
		"a sentinel is nil":             func() { subprocess.WithErrors(nil) },
		"size n is negative":            func() { _, _ = actor.NewPool(-1) },
		"not made by Func or Worker":    func() { _, _ = new(subprocess.Program[int, int]).NewPool(1) },
	} {
		assert.Contains(t, panicOf(misuse), cause)
	}
}

func TestTypeThatCannotCrossPanicsNamingTheField(t *testing.T) {
	type private struct{ secret int }
	type channel struct{ Done chan int }
	type function struct{ Callback func() }
	_ = private{}.secret
	assert.Contains(t, panicOf(func() { subprocess.Func("x", identity[[]*private]) }), "field secret of")
	assert.Contains(t, panicOf(func() { subprocess.Func("x", identity[map[int]channel]) }), "field Done of")
	assert.Contains(t, panicOf(func() {
		subprocess.Func("x", func(context.Context, int) (function, error) { return function{}, nil })
	}), "field Callback of")
}

func TestForeignTypeThatCannotCrossIsTracedToTheUsersField(t *testing.T) {
	type request struct{ Body *bytes.Buffer }
	assert.Contains(t, panicOf(func() { subprocess.Func("x", identity[request]) }), "field Body of")
}

func TestUnusableWorkerFailsNewPool(t *testing.T) {
	assert.ErrorContains(t, errorOf(misspelts.NewPool(1)), "a Close that would never be called")
	assert.ErrorContains(t, errorOf(disguised.NewPool(1)), "Close that would never be called")
	assert.ErrorContains(t, errorOf(nilWorker.NewPool(1)), "nil worker")
}
