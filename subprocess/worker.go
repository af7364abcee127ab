package subprocess

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess/internal/codec"
)

const (
	// closeLimit is how long the Close of a child's worker may take.
	closeLimit = 5 * time.Second
	// restartPause keeps children that die as soon as they are ready from being started in a tight loop.
	restartPause = 250 * time.Millisecond
)

var (
	boolCodec   = mustCross[bool]("bool")
	memoryCodec = mustCross[memoryUse]("memoryUse")
)

// A worker is what the pool sees of a child.
type worker[In, Out any] struct {
	*Program[In, Out]
	life     context.Context // the constructor's
	child    *child          // nil once its death has been told
	hasReady bool
	watched  bool // the child's death retires the worker

	// unreported is for the error handler, which a worker reaches only through Close.
	unreported error
}

func (p *Program[In, Out]) newWorker(ctx context.Context) (*worker[In, Out], error) {
	w := &worker[In, Out]{Program: p, life: ctx}
	return w, w.start(ctx)
}

// start gives w a child with a worker built in it, or else none.
func (w *worker[In, Out]) start(ctx context.Context) error {
	process, err := startProcess(w.name)
	if err != nil {
		return w.named(fmt.Errorf("starting a child: %w", err))
	}
	w.child = newChild(process)
	err = w.greet(ctx)
	if err == nil {
		w.hasReady, err = ask(ctx, w, kindBuild, boolCodec)
	}
	if err != nil {
		w.dropChild()
		return err
	}
	w.watched = false
	return nil
}

func (w *worker[In, Out]) greet(ctx context.Context) error {
	ceiling, err := ask(ctx, w, kindHello, memoryCodec)
	if err != nil {
		return fmt.Errorf("%w (while it ran up to subprocess.Main)", err)
	}
	if w.memoryLimit == 0 {
		return nil
	}
	w.child.memory, err = watchMemory(w.child.process, ceiling, w.memoryLimit)
	if err != nil {
		return w.named(err)
	}
	return nil
}

func (w *worker[In, Out]) dropChild() {
	if w.child != nil {
		w.child.end()
		w.child = nil
	}
}

// Ready runs that of the child's worker, if it has one.
func (w *worker[In, Out]) Ready(ctx context.Context) error {
	if w.child == nil {
		return nil
	}
	if w.hasReady {
		_, err := ask(ctx, w, kindReady, boolCodec)
		if err != nil {
			return err
		}
	}
	// Not sooner: the pool would give Retire as the cause of a failed start, and hide the crash.
	if !w.watched {
		w.watched = true
		context.AfterFunc(w.child.exited, func() { tunny.Retire(w.life) })
	}
	return nil
}

// Process runs a job in the child.
func (w *worker[In, Out]) Process(ctx context.Context, in In) (out Out, err error) {
	child := w.child
	if child != nil {
		out, err = w.run(ctx, &in)
	}
	if child != nil && (child.reached || w.child != nil) {
		return out, err
	}
	// The child died idle, too late for the pool to hear. The job has not begun, so a new child can have it.
	w.unreported = errors.Join(w.unreported, err)
	err = w.start(ctx)
	if err == nil {
		err = w.Ready(ctx)
	}
	if err != nil {
		return out, fmt.Errorf("%w: %w", tunny.ErrWorkerBroken, err)
	}
	return w.run(ctx, &in)
}

func (w *worker[In, Out]) run(ctx context.Context, in *In) (out Out, err error) {
	body := &w.child.conn.body
	defer body.Reset()
	err = w.in.Encode(body, in)
	if err != nil {
		return out, w.named(fmt.Errorf("the input cannot be sent: %w", err))
	}
	out, err = ask(ctx, w, kindJob, w.out)
	if err != nil {
		awaitDueDeadline(ctx)
	}
	return out, err
}

// awaitDueDeadline lets the parent's timer catch up with the child's, so that
// the caller gets the pool's error for a timeout, and not the job's.
func awaitDueDeadline(ctx context.Context) {
	deadline, ok := ctx.Deadline()
	if ok && time.Until(deadline) < time.Millisecond {
		closedWithin(ctx.Done(), grace)
	}
}

// Close runs that of the child's worker, and ends the child.
func (w *worker[In, Out]) Close() error {
	child := w.child
	if child == nil {
		return w.unreported
	}
	defer w.dropChild()
	if child.exited.Err() != nil && !child.hadJob {
		time.Sleep(restartPause) // here, the worker gets no job, and its replacement waits
	}
	timer := time.AfterFunc(closeLimit, func() { child.kill(fmt.Errorf("its Close took over %v", closeLimit)) })
	defer timer.Stop()
	_, err := ask(context.Background(), w, kindClose, boolCodec)
	closedWithin(child.dead, grace) // as it exits, it may write coverage data
	return errors.Join(w.unreported, err)
}

// ask makes a request of w's child, and returns the value and the error of the reply.
func ask[T, In, Out any](ctx context.Context, w *worker[In, Out], k kind, result codec.Codec[T]) (value T, err error) {
	r, err := w.child.call(ctx, k)
	if err != nil {
		err = w.named(err)
		if k == kindJob && w.child.reached && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
			w.unreported = errors.Join(w.unreported, err) // it crashed, and its caller has gone
		}
		w.dropChild()
		return value, err
	}

	var f *failure
	err = failureCodec.Decode(r.body, &f)
	if err == nil && r.kind == kindResult {
		err = result.Decode(r.body, &value)
	}
	if err != nil {
		var zero T
		return zero, errors.Join(w.sentinels.rebuild(f), w.named(fmt.Errorf("the result cannot be received: %w", err)))
	}

	err = w.sentinels.rebuild(f)
	if k == kindJob && r.kind == kindUnwound {
		if panicked, ok := errors.AsType[*tunny.PanicError](err); ok {
			panic(panicked) // so that the pool counts and reports it as one, and replaces the worker
		}
		tunny.Retire(w.life)
	}
	return value, err
}
