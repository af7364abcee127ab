package tunny

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"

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
	switch {
	case isClosed(p.closing):
		return ErrPoolNotRunning
	case p.recipe.ctor == nil:
		return nil
	}
	p.mu.Lock()
	if p.renewalTurn == nil {
		p.renewalTurn = semaphore.NewWeighted(1)
	}
	generation, turn := p.roster.NewGeneration(), p.renewalTurn
	p.mu.Unlock()

	renew := func(ctx context.Context) error {
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer turn.Release(1)
		return p.renew(ctx, generation)
	}
	if p.hooks.builders.HasCurrent() {
		p.hooks.spawn(func() { _ = renew(context.Background()) }) // a failed attempt is reported anyway
		return nil
	}
	return renew(ctx)
}

func (p *PoolOf[In, Out]) renew(ctx context.Context, generation uint64) error {
	renewed := make(chan error, 1)
	p.mu.Lock()
	p.renewed = renewed
	p.roster.Renew(generation, func(yield func(*roster.Member) bool) {
		for i := 0; i < len(p.workers) && yield(p.workers[i].member); i++ {
		}
	})
	p.unlock()

	select {
	case err := <-renewed:
		return err
	case <-ctx.Done():
	}
	reason := ctx.Err()
	p.mu.Lock()
	if p.roster.Renewing() {
		p.endRenewalLocked(reason)
	}
	p.unlock()
	return <-renewed
}

func (p *PoolOf[In, Out]) advanceRenewalLocked() {
	if p.closed {
		p.endRenewalLocked(ErrPoolNotRunning)
		return
	}
	for m := p.roster.HireSuccessor(); m != nil; m = p.roster.HireSuccessor() {
		p.startWorkerLocked(m)
	}
	if over, err := p.roster.Renewed(); over {
		p.endRenewalLocked(err)
	}
}

func (p *PoolOf[In, Out]) endRenewalLocked(err error) {
	p.roster.EndRenewal()
	p.renewed <- err
	p.renewed = nil
}

type (
	retireKey struct{}
	retiree   interface{ condemn() }
)

var errRetiredAtBirth = errors.New("tunny: the worker called Retire before it was ready")

// Retire replaces the worker whose constructor was given ctx, or an ancestor of
// it: at once if the worker is idle, and otherwise after its job. It is for a worker
// that learns between jobs that it is no good, as when its child process dies.
// It does not wait, reports nothing, and does nothing for a worker that has gone.
// It panics on any other context.
func Retire(ctx context.Context) {
	mustHaveContext(ctx)
	w, ok := ctx.Value(retireKey{}).(retiree)
	must(ok, "Retire: ctx does not come from a worker's constructor")
	w.condemn()
}

func (w *workerWrapper[In, Out]) condemn() {
	w.pool.mu.Lock()
	defer w.pool.unlock()
	w.pool.roster.Condemn(w.member)
}
