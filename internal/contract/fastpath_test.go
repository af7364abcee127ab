package contract_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// A call that finds an idle worker takes no lock, and nor does that worker. These
// tests race that path against everything that does. In a bubble, a lost wake-up
// is a deadlock, which fails the test.

// inBothModes runs a test with jobs on the worker's goroutine, and inline.
func inBothModes(t *testing.T, test func(*testing.T, ...tunny.Option)) {
	synctest.Test(t, func(t *testing.T) { test(t) })
	synctest.Test(t, func(t *testing.T) { test(t, tunny.WithInline()) })
}

// raceRounds has a job end just as something else happens, many times over.
// The job returns as soon as rival is about to be called.
func raceRounds(t *testing.T, p *taskPool, rival func()) {
	rounds := 5000
	if raceDetector || runtime.GOMAXPROCS(0) == 1 {
		rounds = 500
	}
	for round := range rounds {
		var stage atomic.Int32
		await := func(want int32) {
			for spins := 1; stage.Load() < want; spins++ {
				if spins%1000 == 0 {
					runtime.Gosched()
				}
			}
		}
		var both sync.WaitGroup
		both.Go(func() {
			await(1)
			stage.Store(2)
			rival()
		})
		require.NoError(t, errOf(p.Process(background, func(context.Context) (int, error) {
			stage.Store(1)
			await(2)
			for range round % 100 { // to sweep the moment across the rival's path
				stage.Load()
				stage.Add(1)
			}
			return 0, nil
		})))
		both.Wait()
	}
}

func TestAWorkerThatOffersJustAsACallBeginsToWaitServesIt(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		raceRounds(t, p, func() { assert.NoError(t, errOf(p.Process(background, give(1)))) })
	})
}

func TestAWorkerThatOffersJustAsAJobIsQueuedRunsIt(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		raceRounds(t, p, func() { assert.NoError(t, errOf(submit(background, t, p, give(1)).Wait(background))) })
	})
}

func TestAWorkerThatOffersJustAsThePoolShrinksLeaves(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		raceRounds(t, p, func() {
			p.SetSize(0)
			p.SetSize(1)
		})
	})
}

// A lifeWorker gives its jobs its constructor's context.
type lifeWorker struct{ life context.Context }

func (w lifeWorker) Process(_ context.Context, t task) (int, error) { return t(w.life) }

func TestAWorkerRetiredInItsJobIsNeverClaimedAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p, err := tunny.NewOf(2, func(ctx context.Context) (lifeWorker, error) { return lifeWorker{ctx}, nil }, opts...)
		require.NoError(t, err)
		defer p.Close()
		var used sync.Map
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 200 {
					assert.NoError(t, errOf(p.Process(background, func(life context.Context) (int, error) {
						_, again := used.Swap(life, true)
						assert.False(t, again)
						tunny.Retire(life)
						return 0, nil
					})))
				}
			})
		}
		callers.Wait()
	})
}

func TestOffersClaimedWhereTheyStandAreNeitherLostNorGivenTwice(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		for _, size := range []int{3, 100} { // within reqChan's buffer, and past it
			p := new(factory).pool(t, size, opts...)
			inUse := make([]atomic.Bool, size+1)
			for range 5 {
				var callers sync.WaitGroup
				for range size {
					callers.Go(func() {
						for i := range 600 / size {
							out, err := p.Process(background, func(ctx context.Context) (int, error) {
								id, _ := workerID(ctx)
								assert.False(t, inUse[id].Swap(true))
								defer inUse[id].Store(false)
								runtime.Gosched()
								return i, nil
							})
							assert.NoError(t, err)
							assert.Equal(t, i, out)
						}
					})
				}
				callers.Wait()

				// A Map has no hints, so it reaches only the offers that are listed.
				jobs, begin := make([]task, size), time.Now()
				for i := range jobs {
					jobs[i] = sleep(time.Second)
				}
				require.NoError(t, errOf(p.Map(background, jobs)))
				require.Equal(t, time.Second, time.Since(begin))
			}
		}
	})
}

func TestACallerInALoopNeverBargesPastOneThatWaits(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		for range 200 {
			var order log[string]
			looping := startFunc(func() {
				assert.NoError(t, errOf(p.Process(background, sleep(time.Second))))
				assert.NoError(t, errOf(p.Process(background, note(&order, "looping"))))
			})
			require.NoError(t, errOf(p.Process(background, note(&order, "waiting"))))
			require.NoError(t, looping.wait())
			require.Equal(t, []string{"waiting", "looping"}, order.all())
		}
	})
}

func TestTheCountsOfAWorkerOutliveIt(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		for range 10 {
			require.NoError(t, errOf(p.Process(background, give(1))))
			require.Error(t, errOf(p.Process(background, fail(errBoom))))
		}
		p.SetSize(0)
		assert.Equal(t, tunny.Stats{Succeeded: 10, Failed: 10}, p.Stats())
	})
}

func TestStatsSeeAWorkerThatWasClaimedSinceTheyLastLooked(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts ...tunny.Option) {
		p := newPool(t, 1, opts...)
		for done := range uint64(20) {
			require.Equal(t, tunny.Stats{Size: 1, Workers: 1, Idle: 1, Succeeded: done}, p.Stats())
			g := occupy(t, p, 1)
			require.Equal(t, tunny.Stats{Size: 1, Workers: 1, Busy: 1, Succeeded: done}, p.Stats())
			g.open()
			synctest.Wait()
		}
	})
}
