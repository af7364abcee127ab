package subprocess

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess/internal/codec"
)

// Program is code that runs in child processes. Make one with [Func] or [Worker].
type Program[In, Out any] struct {
	config
	name string
	in   codec.Codec[In]
	out  codec.Codec[Out]

	build       func(context.Context) (tunny.WorkerOf[In, Out], error) // called in the child
	unusable    func() error                                           // asked in the parent
	poolOptions []tunny.Option
}

// registry is how a child finds its Program by name.
var registry = struct {
	sync.Mutex
	programs   map[string]func() // each serves, and never returns
	mainCalled bool              // then programs no longer changes
}{programs: map[string]func(){}}

// Func declares a Program whose children run f. Call it before [Main], as a
// package-level variable does. A child whose job returns in time after a cancel is kept.
//
// It panics if name is empty or taken, f is nil, Main has been called, or In or
// Out cannot cross between processes.
func Func[In, Out any](name string, f func(context.Context, In) (Out, error), opts ...Option) *Program[In, Out] {
	must(f != nil, "f is a nil function")
	p := Worker(name, func(context.Context) (funcWorker[In, Out], error) { return f, nil }, opts...)
	p.poolOptions = []tunny.Option{tunny.WithReuseAfterCancel()}
	return p
}

// Worker declares a Program whose children each build one worker with ctor. Its
// methods are those of [tunny.WorkerOf], and all run in the child, on the goroutine
// that called [Main]. A Close that takes over 5 seconds is killed, and reported.
// [tunny.Retire] does not work in a child; to be replaced while idle, exit.
//
// Call it before Main. It panics as [Func] does.
func Worker[In, Out any, W tunny.WorkerOf[In, Out]](name string, ctor func(context.Context) (W, error), opts ...Option) *Program[In, Out] {
	must(ctor != nil, "ctor is a nil function")
	p := &Program[In, Out]{
		config:   config{sentinels: slices.Clone(builtinSentinels)},
		name:     name,
		in:       mustCross[In](name),
		out:      mustCross[Out](name),
		build:    func(ctx context.Context) (tunny.WorkerOf[In, Out], error) { return ctor(ctx) },
		unusable: func() error { return checkMethods(ctor) },
	}
	for _, opt := range opts {
		must(opt != nil, "an option is nil")
		opt(&p.config)
	}
	register(name, p.serve)
	return p
}

type funcWorker[In, Out any] func(context.Context, In) (Out, error)

func (f funcWorker[In, Out]) Process(ctx context.Context, in In) (Out, error) { return f(ctx, in) }

// checkMethods has the pool refuse a Ready or Close of the wrong form. At size 0 it builds nothing.
func checkMethods[In, Out any, W tunny.WorkerOf[In, Out]](ctor func(context.Context) (W, error)) error {
	pool, err := tunny.NewOf(0, ctor)
	if err != nil {
		return err
	}
	pool.Close()
	return nil
}

func mustCross[T any](name string) codec.Codec[T] {
	c, err := codec.For[T]()
	if err != nil {
		panic(fmt.Errorf("subprocess: a type of %q cannot cross between processes: %w", name, err))
	}
	return c
}

func register(name string, serve func()) {
	must(name != "" && !strings.Contains(name, "\x00"), "name is empty or has a NUL")
	registry.Lock()
	defer registry.Unlock()
	must(!registry.mainCalled, fmt.Sprintf("%q is declared after Main, where no child would see it", name))
	must(registry.programs[name] == nil, fmt.Sprintf("the name %q is used twice", name))
	registry.programs[name] = serve
}

// Main serves a child's Program and never returns. In the parent it returns at once.
// Call it first in main, and in TestMain: each child repeats whatever comes before.
// The exception is set-up that jobs need, such as flag.Parse, since a child runs nothing after.
func Main() {
	registry.Lock()
	registry.mainCalled = true
	registry.Unlock()
	if parent == nil {
		return
	}
	serve := registry.programs[parent.program]
	if serve == nil {
		fatal(fmt.Errorf("%q was not declared before Main in the child", parent.program))
	}
	serve()
}

// NewPool starts n children and returns an ordinary pool of them. If one cannot be
// started, or its constructor fails, NewPool ends the others and returns that error.
//
// It fails at once if [Main] has not been called, and with [errors.ErrUnsupported]
// on a system that is not Unix. It panics as [tunny.NewOf] does.
func (p *Program[In, Out]) NewPool(n int, opts ...tunny.Option) (*tunny.PoolOf[In, Out], error) {
	must(p != nil && p.build != nil, "the Program was not made by Func or Worker")
	registry.Lock()
	mainCalled := registry.mainCalled
	registry.Unlock()
	switch {
	case !isUnix:
		return nil, p.named(fmt.Errorf("child processes on %s: %w", runtime.GOOS, errors.ErrUnsupported))
	case p.memoryLimit > 0 && !isLinux:
		return nil, p.named(fmt.Errorf("WithMemoryLimit on %s: %w", runtime.GOOS, errors.ErrUnsupported))
	case !mainCalled:
		return nil, p.named(errors.New("subprocess.Main has not been called: call it first in main, or in TestMain"))
	}
	err := p.unusable()
	if err != nil {
		return nil, err
	}
	return tunny.NewOf(n, p.newWorker, slices.Concat(p.poolOptions, opts)...)
}

// named marks an error of this package's own, as opposed to one from the user's code.
func (p *Program[In, Out]) named(err error) error {
	return fmt.Errorf("subprocess %q: %w", p.name, err)
}

// must panics, naming the argument, when a caller breaks a precondition.
func must(ok bool, complaint string) {
	if !ok {
		panic(errors.New("subprocess: " + complaint))
	}
}
