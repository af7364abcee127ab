package grpool

import "sync"

// A gate lets limit+1 workers share an unbuffered queue so that limit jobs run, and
// one more is held. The extra worker sleeps for as long as another listens to the
// queue. So quick jobs seldom wake it, and no later job can overtake the one held.
type gate struct {
	limit int

	mu        sync.Mutex
	listening int // workers that wait for a job, or have one that has not started
	running   int
	mayListen sync.Cond
	mayRun    sync.Cond
}

func newGate(limit int) *gate {
	g := &gate{limit: limit}
	g.mayListen.L, g.mayRun.L = &g.mu, &g.mu
	return g
}

// listen waits until the caller's next job would start at once, or be the only one held.
func (g *gate) listen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.listening > 0 && g.listening+g.running >= g.limit {
		g.mayListen.Wait()
	}
	g.listening++
}

// stopListening ends a listen. If that brought a job, it waits until the job may run.
func (g *gate) stopListening(gotJob bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if gotJob {
		g.startLocked()
	}
	if g.listening--; g.listening == 0 {
		g.mayListen.Signal()
	}
}

// start waits until a job that came by no listen may run.
func (g *gate) start() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.startLocked()
}

func (g *gate) startLocked() {
	for g.running == g.limit {
		g.mayRun.Wait()
	}
	g.running++
}

func (g *gate) finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	g.mayRun.Signal()
}
