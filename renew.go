package tunny

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny/internal/roster"
)

// Renew replaces every worker that was built, or being built, before the call,
// and returns when none of them can get another job. Use it when what the
// constructor reads has changed. On a pool of functions it does nothing.
//
// It builds each successor before retiring its predecessor, first one and then up
// to an eighth of the pool at a time, so no call waits for it. A successor takes no
// job until its predecessor's has ended. When a constructor or a first Ready fails,
// or ctx ends, Renew stops and returns that error, and the remaining old workers go
// on serving. Once the pool is closed it returns [ErrPoolNotRunning].
//
// Calls of Renew take turns. One from a constructor or a first Ready returns at
// once, and goes on in the background.
func (p *PoolOf[In, Out]) Renew(ctx context.Context) error {
	mustHaveContext(ctx)
	e := p.engine
	switch {
	case isClosed(e.closing):
		return ErrPoolNotRunning
	case e.factory.isFunc():
		return nil
	}
	outdated := e.listWorkers()
	if e.hooks.builders.HasCurrent() {
		e.hooks.spawn(func() { _ = e.renew(context.Background(), outdated) }) // a failed attempt is reported anyway
		return nil
	}
	return e.renew(ctx, outdated)
}

func (e *engine) listWorkers() []*workerWrapper {
	e.lock()
	defer e.mu.Unlock()
	return slices.Clone(e.workers)
}

func (e *engine) renew(ctx context.Context, outdated []*workerWrapper) error {
	if err := e.renewTurn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.renewTurn.Release(1)

	// One comes first, in case the constructor is broken.
	for proven := false; !proven && len(outdated) > 0; outdated = outdated[1:] {
		var err error
		proven, err = e.replace(ctx, outdated[0])
		if err != nil {
			return err
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(1, e.size.Load().n/8))
	for _, old := range outdated {
		group.Go(func() error {
			_, err := e.replace(groupCtx, old)
			return err
		})
	}
	return group.Wait()
}

// errDismissed tells Renew that a successor was sent away before it was ready.
var errDismissed = errors.New("tunny: the worker was dismissed")

// replace returns once old can get no further job, and reports whether that took a successor.
func (e *engine) replace(ctx context.Context, old *workerWrapper) (built bool, err error) {
	for {
		built, err = e.buildSuccessor(ctx, old)
		if err != errDismissed { //nolint:errorlint // ours, unwrapped
			return built, err
		}
	}
}

func (e *engine) buildSuccessor(ctx context.Context, old *workerWrapper) (built bool, err error) {
	// Renewals in a row must not pile up workers that are slow to close.
	e.lock()
	fewLeave := e.whenLocked(func() bool { return old.member.Dismissed() || e.roster.Count(roster.Leaving) <= e.roster.Size() })
	e.mu.Unlock()
	select {
	case <-fewLeave:
	case <-ctx.Done():
	case <-e.closing:
	}

	err = ctx.Err()
	e.lock()
	if e.closed {
		err = ErrPoolNotRunning
	}
	if err != nil || old.member.Dismissed() {
		e.mu.Unlock()
		return false, err
	}
	ended := make(chan error, 1)
	successor := e.startWorkerLocked(e.roster.AddSuccessor(old.member))
	successor.attempt.renewal = ended
	e.dispatchAndUnlock()

	select {
	case err = <-ended:
		return err == nil, err
	case <-ctx.Done():
		err = ctx.Err()
	case <-e.closing:
		err = ErrPoolNotRunning
	}
	e.lock()
	defer e.dispatchAndUnlock()
	e.roster.DismissSuccessor(successor.member)
	return false, err
}

type retireKey struct{}

var errRetiredAtBirth = errors.New("tunny: the worker called Retire before it was ready")

// Retire replaces the worker whose constructor was given ctx, or an ancestor of
// it: at once if the worker is idle, and otherwise after its job. It is for a worker
// that learns between jobs that it is no good, as when its child process dies.
// It does not wait, reports nothing, and does nothing for a worker that has gone.
// It panics on any other context.
func Retire(ctx context.Context) {
	mustHaveContext(ctx)
	w, ok := ctx.Value(retireKey{}).(*workerWrapper)
	must(ok, "Retire: ctx does not come from a worker's constructor")
	w.engine.lock()
	defer w.engine.dispatchAndUnlock()
	w.engine.roster.DismissAfterJob(w.member)
}
