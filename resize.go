package tunny

import "slices"

// GetSize returns the limit on jobs running at once, which is 0 after Close.
func (p *PoolOf[In, Out]) GetSize() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

// SetSize changes the number of workers. At 0, jobs wait. It panics if n is
// negative, and does nothing once Close has begun.
//
// Growing runs a classic constructor before SetSize returns, and a typed one in
// the background; one that fails is reported and tried again. Shrinking removes
// idle workers first, lets running jobs end, and returns when the removed
// workers are closed.
func (p *PoolOf[In, Out]) SetSize(n int) {
	mustBeSize(n)
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return
	}
	p.size = n
	added, done := p.addUpToFloorLocked(), make(chan struct{})
	p.shrinks = append(p.shrinks, shrink{n, done})
	p.endShrinksLocked()
	p.unlock()

	p.launch(added)
	<-done
}

// shrink is a call of SetSize that waits for workers to leave.
type shrink struct {
	to   int
	done chan struct{}
}

// endShrinksLocked releases those that are complete, or overruled by a larger size.
func (p *PoolOf[In, Out]) endShrinksLocked() {
	p.shrinks = slices.DeleteFunc(p.shrinks, func(s shrink) bool {
		over := len(p.workers) <= max(s.to, p.size)
		if over {
			close(s.done)
		}
		return over
	})
}

// start fills a new pool of functions, which cannot fail.
func (p *PoolOf[In, Out]) start() *PoolOf[In, Out] {
	p.mu.Lock()
	p.hireLocked() // only those that WithIdleTimeout keeps; the rest start with work
	p.unlock()
	return p
}

// startAndWait fills a new pool, or closes it and returns the first error from
// a constructor.
func (p *PoolOf[In, Out]) startAndWait() error {
	p.mu.Lock()
	added := p.addUpToFloorLocked()
	p.unlock()

	founded := make(chan error, len(added))
	for _, w := range added {
		w.founded = founded
	}
	p.launch(added)
	for range added {
		if err := <-founded; err != nil {
			p.Close() // which ends the contexts of the constructors still running
			return err
		}
	}
	return nil
}

// launch starts the goroutines of workers just added, after running a classic
// constructor for each here.
func (p *PoolOf[In, Out]) launch(added []*workerWrapper[In, Out]) {
	defer func() { // even if a constructor calls runtime.Goexit
		if len(added) > 0 && added[0].failure != nil && added[0].founded != nil {
			p.beginClose() // New has failed, so build no more
		}
		for _, w := range added {
			go w.run()
		}
	}()
	for ; p.recipe.classic && p.recipe.ctor != nil && len(added) > 0; added = added[1:] {
		w := added[0]
		if w.waitToBuild() {
			w.build()
		}
		if w.founded != nil {
			return
		}
		go w.run()
	}
}
