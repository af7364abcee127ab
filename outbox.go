package tunny

// outbox holds what was decided under the pool's lock and is done after it:
// waking a goroutine can take a system call, and settling a job runs user code.
type outbox[In, Out any] struct {
	answered *waiter[In, Out]        // linked through nextAnswered
	woken    *workerWrapper[In, Out] // linked through nextWoken
	chores   *[]func()
}

// unlock restores the pool's invariants, releases mu and empties the outbox.
// Whatever the section changed, it need not work out whom that concerns.
func (p *PoolOf[In, Out]) unlock() { p.unlockAndCollect().send() }

func (p *PoolOf[In, Out]) unlockAndCollect() outbox[In, Out] {
	p.rebalanceLocked()
	mail := p.outbox
	if mail != (outbox[In, Out]{}) {
		p.outbox = outbox[In, Out]{}
	}
	p.mu.Unlock()
	return mail
}

func (o outbox[In, Out]) send() {
	if o != (outbox[In, Out]{}) {
		o.sendAll()
	}
}

func (o outbox[In, Out]) sendAll() {
	for o.woken != nil {
		w := o.woken
		o.woken, w.nextWoken = w.nextWoken, nil
		w.signal(askForWork)
	}
	for o.answered != nil {
		n := o.answered
		o.answered, n.nextAnswered = n.nextAnswered, nil
		n.retChan <- reply[Out]{err: n.refusal.err}
	}
	if o.chores != nil {
		doChores(*o.chores)
	}
}

func doChores(chores []func()) {
	defer func() {
		if len(chores) > 0 { // an observer called runtime.Goexit
			go doChores(chores[1:])
		}
	}()
	for ; len(chores) > 0; chores = chores[1:] {
		chores[0]()
	}
}

// afterUnlockLocked has unlock run chore, and Close wait for it. Until then the
// batch, if there is one, is not over.
func (p *PoolOf[In, Out]) afterUnlockLocked(b *batch, chore func()) {
	p.settling++
	b.holdLocked()
	if p.outbox.chores == nil {
		p.outbox.chores = new([]func())
	}
	*p.outbox.chores = append(*p.outbox.chores, func() {
		defer func() {
			p.mu.Lock()
			p.settling--
			b.releaseLocked()
			p.unlock()
		}()
		chore()
	})
}
