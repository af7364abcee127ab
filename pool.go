package tunny

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny/internal/list"
)

// recipe says how a pool gets its workers: from ctor, or by sharing one.
type recipe[In, Out any] struct {
	ctor    func(context.Context) (WorkerOf[In, Out], error)
	shared  WorkerOf[In, Out]
	classic bool            // jobs ignore their context, and ctor runs on the goroutine that asks
	errorIn func(Out) error // finds a failure in a result about to be discarded; may be nil
}

// PoolOf runs jobs from In to Out on a limited number of workers. Blocking
// calls, queued jobs and batches share those workers and that limit. Make one
// with [NewOf] or [NewFuncOf], and Close it to release the workers. The zero
// value is not usable.
//
// Its methods may be called from any goroutine. They panic on a nil context.
type PoolOf[In, Out any] struct {
	recipe    recipe[In, Out]
	cfg       config
	timesJobs bool            // some option needs to know when a job starts
	onDemand  bool            // workers start when there is work for them
	ctx       context.Context // for jobs that have no other; ends when the pool halts or stops
	cancel    context.CancelFunc
	epoch     time.Time
	reqChan   chan *workRequest[In, Out] // offers of idle workers; sent under mu, never blocking
	waiters   *sync.Pool                 // a pointer, or the runtime would keep a closed pool alive
	closing   chan struct{}              // closed when Close begins
	stopped   chan struct{}              // closed when it is complete
	halted    atomic.Bool                // Shutdown ran out of time
	mapRival  atomic.Int32               // what else needs the workers that are on a Map

	_ [64]byte // what is above is read by every job, and what is below written

	// mu guards the rest, and each worker's assignment. No user code runs under
	// it. A section ends with unlock, unless it is plain that it has left nothing
	// to rebalance and nothing in the outbox.
	mu sync.Mutex

	// Two things happen without the lock: a call takes an offer from reqChan, and
	// a worker goes on to the next item of a Map. Each shows as the gap between
	// what the pool last put there and what is there now.
	offered  int64 // sent on reqChan, less those taken under the lock
	mapItems int   // accepted, less those taken or accounted for under the lock

	calls     int64 // blocking calls accepted under the lock, less all those settled
	asyncJobs int64 // other jobs accepted, less those settled
	outcomes  [len(outcomeNames)]uint64

	line     list.List[waiter[In, Out]] // blocking calls that wait for a worker
	queue    queue[In, Out]
	maps     list.List[mapping[In, Out]] // those with items not yet started
	turn     source                      // the next of those three to be served
	outbox   outbox[In, Out]
	settling int // outbox chores not yet finished

	size     int
	closed   bool
	workers  []*workerWrapper[In, Out] // from before the constructor until after Close
	spare    []*workRequest[In, Out]   // offers that are not on reqChan
	census   [phases]int
	built    int
	replaced uint64
	shrinks  []shrink
	shedder  shedder
	reaper   reaper
}

func newPool[In, Out any](n int, r recipe[In, Out], opts []Option) *PoolOf[In, Out] {
	mustBeSize(n)
	p := &PoolOf[In, Out]{
		recipe:  r,
		size:    n,
		epoch:   time.Now(),
		reqChan: make(chan *workRequest[In, Out], min(max(n, minOffers), maxOffers)),
		waiters: new(sync.Pool),
		closing: make(chan struct{}),
		stopped: make(chan struct{}),
	}
	p.cfg.apply(opts)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.timesJobs = p.cfg.observed() || p.cfg.shedding || p.cfg.jobTimeout > 0
	p.onDemand = p.cfg.idleTimeout > 0 || p.recipe.shared != nil
	return p
}

// rebalanceLocked makes these true: a closed pool with nothing left to do has
// size 0; there are as many workers as are wanted; no producer is blocked
// beside room in the queue; and no job waits beside an idle worker unless a
// woken one is on its way, which will wake the next.
func (p *PoolOf[In, Out]) rebalanceLocked() {
	if p.closed {
		p.windDownLocked()
	}
	if p.surplusLocked() > 0 {
		p.dismissSurplusLocked()
	}
	if p.queue.blocked.Len() > 0 && p.queue.waking == 0 && p.makeRoomLocked() {
		p.admitLocked()
	}
	if p.census[woken] == 0 && p.hasBacklogLocked() && p.idleLocked() > 0 {
		p.wakeIdleLocked()
	}
	if len(p.workers) < p.size && p.mayLackWorkersLocked() {
		p.hireLocked()
	}
	if p.maps.Len() > 0 {
		p.updateMapRivalLocked()
	}
}
