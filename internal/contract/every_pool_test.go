package contract_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tunny/tunny"
)

// briefly is the most that slow hooks may cost a caller or a worker.
const briefly = 10 * time.Millisecond

// controls are the methods that do not depend on a pool's types.
type controls interface {
	SetSize(int)
	GetSize() int
	Stats() tunny.Stats
	Renew(context.Context) error
	Close()
	Shutdown(context.Context) error
}

// A taskRunner is a pool of any kind, with its types hidden.
type taskRunner struct {
	controls
	// enter returns when the entry point does. For Go, that is when the job has returned.
	enter func(ctx context.Context, way string, job task) error
	// queue adds a job by Go, Submit or Group.Go, and does not wait for it.
	queue func(ctx context.Context, way string, job task) error
}

var queueingWays = []string{"Go", "Submit", "Group"}

func runnerOf[In, Out any](p *tunny.PoolOf[In, Out]) taskRunner {
	return taskRunner{
		controls: p,
		enter: func(ctx context.Context, way string, job task) error {
			returned := make(chan error, 1)
			var in any = task(func(ctx context.Context) (out int, err error) {
				defer func() { returned <- err }()
				return job(ctx)
			})
			if way == "Stream" { // read to its end, where Stream2 is broken off
				_, errs := collect(p.Stream(ctx, slices.Values([]In{in.(In)})))
				return bare(errs[0])
			}
			return entryPoints[In, Out](func() error { return <-returned })[way](ctx, p, in.(In))
		},
		queue: func(ctx context.Context, way string, job task) error {
			in := any(job).(In)
			switch way {
			case "Submit":
				return errOf(p.Submit(ctx, in))
			case "Group":
				return p.Group(ctx).Go(in)
			default:
				return p.Go(ctx, in)
			}
		},
	}
}

// classicRunner adds the three classic calls. ProcessTimed takes its timeout from ctx.
func classicRunner(p *tunny.Pool) taskRunner {
	runner := runnerOf(p.PoolOf)
	enter := runner.enter
	runner.enter = func(ctx context.Context, way string, job task) error {
		switch way {
		case "classic Process":
			p.Process(job)
			return nil
		case "ProcessCtx":
			return errOf(p.ProcessCtx(ctx, job))
		case "ProcessTimed":
			limit := 1000 * time.Hour
			if deadline, ok := ctx.Deadline(); ok {
				limit = time.Until(deadline)
			}
			return errOf(p.ProcessTimed(job, limit))
		default:
			return enter(ctx, way, job)
		}
	}
	return runner
}

func runClassicTask(payload any) any {
	out, err := payload.(task)(background)
	if err != nil {
		return err
	}
	return out
}

// A poolKind is one of the constructors, and the ways into its pools.
type poolKind struct {
	name string
	ways []string
	make func(t *testing.T, n int, opts ...tunny.Option) taskRunner
}

var (
	commonWays  = []string{"Submit", "TrySubmit", "Go", "Group", "Map", "Stream", "Stream2"}
	typedWays   = append([]string{"Process", "inline"}, commonWays...)
	classicWays = append([]string{"classic Process", "ProcessTimed", "ProcessCtx"}, commonWays...)

	typedKinds = []poolKind{
		{"NewOf", typedWays, func(t *testing.T, n int, opts ...tunny.Option) taskRunner {
			return runnerOf(new(factory).pool(t, n, opts...))
		}},
		{"NewFuncOf", typedWays, func(t *testing.T, n int, opts ...tunny.Option) taskRunner {
			return runnerOf(newPool(t, n, opts...))
		}},
	}
	classicKinds = []poolKind{
		{"New", classicWays, func(t *testing.T, n int, opts ...tunny.Option) taskRunner {
			return classicRunner(new(classicFactory).pool(t, n, opts...))
		}},
		{"NewFunc", classicWays, func(t *testing.T, n int, opts ...tunny.Option) taskRunner {
			p := tunny.NewFunc(n, runClassicTask, opts...)
			t.Cleanup(p.Close)
			return classicRunner(p)
		}},
	}
	allKinds = slices.Concat(typedKinds, classicKinds)
)

// A route is one entry point of one pool.
type route struct {
	taskRunner
	kind, way string
	errs      *log[error]
}

func (r *route) run(ctx context.Context, job task) error {
	if r.way == "inline" {
		return r.enter(ctx, "Process", job)
	}
	return r.enter(ctx, r.way, job)
}

func (r *route) start(ctx context.Context, job task) *pending[int] {
	return start(func() (int, error) { return 0, r.run(ctx, job) })
}

// routes selects kinds of pool and entry points. By default it is all of both, at size 1.
type routes struct {
	kinds        []poolKind
	only, except []string
	size         int
	opts         []tunny.Option
}

// each runs test in a bubble for every route.
func (rs routes) each(t *testing.T, test func(*testing.T, *route)) {
	if rs.kinds == nil {
		rs.kinds = allKinds
	}
	for _, kind := range rs.kinds {
		for _, way := range kind.ways {
			if slices.Contains(rs.except, way) || rs.only != nil && !slices.Contains(rs.only, way) {
				continue
			}
			inBubble(t, kind.name+"/"+way, func(t *testing.T) {
				errs, handler := handled()
				opts := append([]tunny.Option{handler}, rs.opts...)
				if way == "inline" {
					opts = append(opts, tunny.WithInline())
				}
				test(t, &route{kind.make(t, max(rs.size, 1), opts...), kind.name, way, errs})
			})
		}
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// timeTaken is exact in a bubble.
func timeTaken(f func()) time.Duration {
	begin := time.Now()
	f()
	return time.Since(begin)
}

// advance returns when d has passed and all that was due by then has happened.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// obeyContext ends with its context, and returns that error.
func obeyContext(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// after runs job once d has passed, whatever its context says.
func after(d time.Duration, job task) task {
	return func(ctx context.Context) (int, error) {
		time.Sleep(d)
		return job(ctx)
	}
}

// doing makes a task of f.
func doing(f func(context.Context)) task {
	return func(ctx context.Context) (int, error) {
		f(ctx)
		return 1, nil
	}
}
