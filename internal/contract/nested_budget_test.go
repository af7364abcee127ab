package contract_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

type costedWorker struct{}

func (costedWorker) Process(ctx context.Context, j costedJob) (int, error) { return j.run(ctx) }

// A costedPool has lanes and a budget of 10.
type costedPool struct{ *tunny.PoolOf[costedJob, int] }

var costedKinds = []string{"NewFuncOf", "NewOf"}

func newCostedPool(t *testing.T, kind string, size int, opts ...tunny.Option) costedPool {
	opts = append(opts, quiet(),
		tunny.WithBudget(10, func(j costedJob) int64 { return j.cost }),
		tunny.WithLanes(func(_ context.Context, j costedJob) tunny.Lane { return j.lane }))
	if kind == "NewFuncOf" {
		p := tunny.NewFuncOf(size, costedWorker{}.Process, opts...)
		t.Cleanup(p.Close)
		return costedPool{p}
	}
	p, err := tunny.NewOf(size, func(context.Context) (costedWorker, error) { return costedWorker{}, nil }, opts...)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return costedPool{p}
}

// calling is a job that waits for child.
func (p costedPool) calling(child costedJob) task {
	return func(ctx context.Context) (int, error) { return p.Process(ctx, child) }
}

func TestChildrenDoNotStarveTheJobThatWaitsForRoom(t *testing.T) {
	throughEach(t, costedKinds, func(t *testing.T, kind string) {
		p := newCostedPool(t, kind, 8)
		request := costedJob{cost: 1, run: p.calling(costedJob{cost: 3, run: sleep(time.Second)})}
		var clients sync.WaitGroup
		defer clients.Wait()
		for range 2 {
			clients.Go(func() {
				for range 20 {
					assert.NoError(t, errOf(p.Process(background, request)))
				}
			})
			time.Sleep(time.Second / 2)
		}
		assert.NoError(t, errOf(p.Process(timeout(t, 3*time.Second), costedJob{cost: 8, run: give(1)})))
	})
}

func TestAChildThatFitsPassesAJobThatWaitsForItsParentsRoom(t *testing.T) {
	for name, lanes := range map[string]struct{ parent, child, large tunny.Lane }{
		"in one lane":            {},
		"behind urgent jobs":     {large: tunny.Lane{Priority: 1}},
		"in an ordered lane":     {child: tunny.Lane{Key: "child", Limit: 1}},
		"of a parent with Limit": {parent: tunny.Lane{Key: "parent", Limit: 4}},
	} {
		for where, run := range map[string]func(task) task{"on its goroutine": func(job task) task { return job }, "elsewhere": elsewhere} {
			t.Run(name+","+where, func(t *testing.T) {
				throughEach(t, costedKinds, func(t *testing.T, kind string) {
					p := newCostedPool(t, kind, 8)
					parent := func(ctx context.Context) (int, error) {
						for range 3 {
							require.NoError(t, p.Go(background, costedJob{10, lanes.large, give(1)}))
						}
						return run(p.calling(costedJob{3, lanes.child, give(1)}))(ctx)
					}
					assert.Zero(t, timeTaken(func() {
						assert.NoError(t, errOf(p.Process(timeout(t, time.Hour), costedJob{2, lanes.parent, parent})))
					}))
				})
			})
		}
	}
}

func TestAChildThatIsWrittenOffKeepsTheShareThatItStoodInFor(t *testing.T) {
	for name, j := range map[string]costedJob{"of the budget": {cost: 8}, "of a Limit": {lane: tunny.Lane{Limit: 1}}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newCostedPool(t, "NewFuncOf", 2, tunny.WithStallTimeout(time.Second))
				parent := costedJob{j.cost, j.lane, p.calling(costedJob{j.cost, j.lane, sleep(time.Minute)})}
				assert.Equal(t, time.Minute, timeTaken(func() {
					assert.Error(t, errOf(p.Process(timeout(t, time.Second), parent)))
					assert.NoError(t, errOf(p.Process(background, costedJob{j.cost, j.lane, give(1)})))
				}))
			})
		})
	}
}

func TestAChildKeepsTheOrderOfAnotherKeysOrderedLaneAndStillFinishes(t *testing.T) {
	lenders(1, laneOfCaller()).each(t, func(t *testing.T, r *route) {
		account := tunny.Lane{Key: "account", Limit: 1}
		var order log[string]
		parent := func(ctx context.Context) (int, error) {
			require.NoError(t, r.queue(withCaller(background, account), "Go", note(&order, "earlier")))
			return 0, r.run(withCaller(ctx, account), note(&order, "child"))
		}
		assert.Zero(t, timeTaken(func() { require.NoError(t, r.run(background, parent)) }))
		assert.Equal(t, []string{"earlier", "child"}, order.all())
	})
}

func TestAJobAheadOfAChildInAnOrderedLaneUsesTheParentsShareOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCostedPool(t, "NewFuncOf", 2)
		small := costedJob{1, tunny.Lane{Key: "account", Limit: 1}, give(1)}
		parent := func(ctx context.Context) (int, error) {
			assert.NoError(t, p.Go(background, small))
			return p.Process(ctx, small)
		}
		assert.NoError(t, errOf(p.Process(timeout(t, time.Second), costedJob{cost: 10, run: parent})))
	})
}

func TestASecondChildDoesNotUseTheShareOfOneThatWasWrittenOff(t *testing.T) {
	for name, j := range map[string]costedJob{"of the budget": {cost: 8}, "of a Limit": {lane: tunny.Lane{Limit: 1}}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newCostedPool(t, "NewFuncOf", 2, tunny.WithStallTimeout(time.Second))
				var children meter
				child := costedJob{j.cost, j.lane, children.around(1, sleep(10*time.Second))}
				retry := func(ctx context.Context) (int, error) {
					brief, cancel := context.WithTimeout(ctx, time.Second)
					defer cancel()
					assert.Error(t, errOf(p.Process(brief, child)))
					return p.Process(ctx, child)
				}
				assert.NoError(t, errOf(p.Process(timeout(t, time.Minute), costedJob{j.cost, j.lane, retry})))
				assert.EqualValues(t, 1, children.peak())
			})
		})
	}
}

func TestAJobBehindAChildMayPassAsSoonAsThatIsLentAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCostedPool(t, "NewFuncOf", 8)
		small := newGate(t)
		require.NoError(t, p.Go(background, costedJob{run: p.calling(costedJob{run: sleep(time.Minute)})})) // another that waits
		synctest.Wait()
		parent := func(ctx context.Context) (int, error) {
			assert.NoError(t, p.Go(background, costedJob{cost: 8, run: give(1)}))
			children := p.Group(ctx)
			assert.NoError(t, children.Go(costedJob{cost: 7, run: sleep(time.Minute)}))
			assert.NoError(t, p.Go(background, costedJob{cost: 2, run: small.hold}))
			synctest.Wait()
			return 0, children.Wait()
		}
		require.NoError(t, p.Go(background, costedJob{cost: 7, run: parent}))
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, small.entered.Load())
	})
}

func TestAChildUnderItsParentsLimitIsNotStarvedOfRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newCostedPool(t, "NewFuncOf", 8)
		var clients sync.WaitGroup
		defer clients.Wait()
		for range 4 {
			clients.Go(func() {
				for range 20 {
					assert.NoError(t, errOf(p.Process(background, costedJob{cost: 3, run: sleep(time.Second)})))
				}
			})
			time.Sleep(time.Second / 4)
		}
		account := tunny.Lane{Key: "account", Limit: 1}
		parent := costedJob{1, account, p.calling(costedJob{8, account, give(1)})}
		assert.NoError(t, errOf(p.Process(timeout(t, 5*time.Second), parent)))
	})
}
