package tunny

import (
	"slices"

	"github.com/tunny/tunny/internal/roster"
)

// GetSize returns the limit on jobs running at once, which is 0 after Close.
func (p *PoolOf[In, Out]) GetSize() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roster.Size()
}

// SetSize changes the number of workers. At 0, jobs wait. It panics if n is
// negative or would build over 2^20 workers, and does nothing once Close has begun.
//
// Growing runs a classic constructor before SetSize returns, and a typed one in
// the background; one that fails is reported and tried again. Shrinking removes
// idle workers first, lets running jobs end, and returns when the removed
// workers are closed. From the pool's own job or hook, it does not wait for that.
func (p *PoolOf[In, Out]) SetSize(n int) {
	mustBeSize(n, p.roster.Floor(n))
	buildsHere := p.recipe.turn != nil && !p.hooks.builders.HasCurrent()
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return
	}
	p.resizeLocked(n)
	var added []*workerWrapper[In, Out]
	if buildsHere {
		added = p.addUpToFloorLocked()
	}
	shrunk := p.shrunkLocked(n)
	p.unlock()

	p.launch(added)
	if !isClosed(shrunk) && !p.hooks.insiders.HasCurrent() {
		<-shrunk
	}
}

// resizeLocked sets the size. A shrink removes idle workers, then those that are
// not ready. If that is not enough, the first to end their jobs leave by themselves.
func (p *PoolOf[In, Out]) resizeLocked(n int) {
	p.roster.Resize(n)
	p.updateAlertsLocked() // first, so that a worker which this misses comes to the lock
	p.dismissIdleLocked(p.roster.Surplus())
	if p.roster.Surplus() > 0 && p.scout != nil {
		p.scout.leaveLocked(p.roster.Leave)
		p.scout = nil
	}
	p.roster.DismissStarting()
	for i := len(p.workers) - 1; i >= 0 && p.roster.Surplus() > 0; i-- {
		w := p.workers[i]
		if w.member.Phase() == roster.Serving && w.state.activity() == readying && w.summonLocked() == readying {
			p.roster.Dismiss(w.member)
		}
	}
	p.takeNoticesLocked()
}

// A shrink waits for workers to leave.
type shrink struct {
	to   int
	done chan struct{}
}

// shrunkLocked returns a channel that is closed once at most n workers hold seats.
func (p *PoolOf[In, Out]) shrunkLocked(n int) <-chan struct{} {
	done := make(chan struct{})
	p.shrinks = append(p.shrinks, shrink{n, done})
	p.endShrinksLocked()
	return done
}

// endShrinksLocked releases those that are complete, or overruled by a larger size.
func (p *PoolOf[In, Out]) endShrinksLocked() {
	p.shrinks = slices.DeleteFunc(p.shrinks, func(s shrink) bool {
		over := p.roster.Seated() <= max(s.to, p.roster.Size())
		if over {
			close(s.done)
		}
		return over
	})
}

// start fills a new pool of functions, which cannot fail.
func (p *PoolOf[In, Out]) start() *PoolOf[In, Out] {
	p.mu.Lock()
	p.unlock() // starts those that WithIdleTimeout keeps; the rest start with work
	return p
}

// startAndWait fills a new pool, or closes its workers and returns the first
// error from a constructor.
func (p *PoolOf[In, Out]) startAndWait() error {
	p.mu.Lock()
	added := p.addUpToFloorLocked()
	p.mu.Unlock()

	firstBuild := make(chan error, len(added))
	for _, w := range added {
		w.firstBuild = firstBuild
	}
	p.launch(added)
	for range added {
		if err := <-firstBuild; err != nil {
			p.beginClose() // which ends the contexts of the constructors still running
			p.mu.Lock()
			emptied := p.shrunkLocked(0)
			p.mu.Unlock()
			<-emptied
			return err
		}
	}
	return nil
}

// addUpToFloorLocked adds the workers that are missing, for the caller to launch.
func (p *PoolOf[In, Out]) addUpToFloorLocked() (added []*workerWrapper[In, Out]) {
	for m := p.roster.Hire(0); m != nil; m = p.roster.Hire(0) {
		added = append(added, p.addWorkerLocked(m))
	}
	return added
}

// launch starts the goroutines of workers just added, after running a classic
// constructor for each here.
func (p *PoolOf[In, Out]) launch(added []*workerWrapper[In, Out]) {
	defer func() { // even if a constructor calls runtime.Goexit
		if len(added) > 0 && added[0].failure != nil && added[0].firstBuild != nil {
			p.beginClose() // New has failed, so build no more
		}
		for _, w := range added {
			go w.run()
		}
	}()
	if p.recipe.turn == nil || len(added) == 0 {
		return
	}
	p.hooks.insiders.Run(func() {
		p.hooks.builders.Run(func() {
			for ; len(added) > 0; added = added[1:] {
				w := added[0]
				if w.build(); w.failure != nil && w.firstBuild != nil {
					return
				}
				go w.run()
			}
		})
	})
}
