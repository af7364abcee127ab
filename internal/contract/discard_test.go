package contract_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// discarding runs test on each route, with a log of what WithDiscard gets.
func discarding(t *testing.T, rs routes, test func(*testing.T, *route, *log[int])) {
	var discarded log[int]
	for _, kind := range allKinds {
		option := tunny.WithDiscard(discarded.add)
		if slices.Contains(kind.ways, "ProcessCtx") {
			option = tunny.WithDiscard(func(out any) { discarded.add(out.(int)) })
		}
		one := rs
		one.kinds, one.opts = []poolKind{kind}, append(slices.Clone(rs.opts), option)
		one.each(t, func(t *testing.T, r *route) {
			discarded = log[int]{}
			test(t, r, &discarded)
		})
	}
}

func newDiscardingPool(t *testing.T, n int, opts ...tunny.Option) (*taskPool, *log[int]) {
	discarded := new(log[int])
	return newPool(t, n, append(opts, tunny.WithDiscard(discarded.add))...), discarded
}

func TestEachResultThatComesTooLateIsDiscardedOnce(t *testing.T) {
	fourLate := func(ctx context.Context, t *testing.T, r *route, discarded *log[int]) {
		for i := range 4 {
			r.start(ctx, after(2*time.Second, give(i)))
		}
		r.Close()
		assert.ElementsMatch(t, numbers(4), discarded.all())
	}
	t.Run("deadline", func(t *testing.T) {
		discarding(t, routes{size: 4, except: []string{"classic Process"}}, func(t *testing.T, r *route, discarded *log[int]) {
			fourLate(timeout(t, time.Second), t, r, discarded)
		})
	})
	t.Run("job timeout", func(t *testing.T) {
		rs := timingOut()
		rs.size = 4
		discarding(t, rs, func(t *testing.T, r *route, discarded *log[int]) { fourLate(background, t, r, discarded) })
	})
	t.Run("Shutdown", func(t *testing.T) {
		discarding(t, routes{size: 4, except: []string{"classic Process"}}, func(t *testing.T, r *route, discarded *log[int]) {
			time.AfterFunc(time.Second, func() { assert.Error(t, r.Shutdown(cancelled())) })
			fourLate(background, t, r, discarded)
		})
	})
}

func TestAResultInTimeIsDiscardedOnlyByGoAndGroup(t *testing.T) {
	discarding(t, routes{}, func(t *testing.T, r *route, discarded *log[int]) {
		require.NoError(t, r.run(t.Context(), give(7)))
		r.Close()
		if r.way == "Go" || r.way == "Group" {
			assert.Equal(t, []int{7}, discarded.all())
		} else {
			assert.Empty(t, discarded.all())
		}
	})
}

func TestAResultAtTheInstantOfTheDeadlineIsDeliveredOrDiscardedButNotBoth(t *testing.T) {
	discarding(t, routes{except: []string{"Go", "Group"}}, func(t *testing.T, r *route, discarded *log[int]) {
		var undelivered []int
		for i := range 50 {
			if r.run(timeout(t, time.Second), after(time.Second, give(i))) != nil {
				undelivered = append(undelivered, i)
			}
			synctest.Wait()
		}
		assert.Equal(t, undelivered, discarded.all())
	})
}

func TestWhatComesWithAnErrorIsNotDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, discarded := newDiscardingPool(t, 1, quiet())
		partial := after(2*time.Second, func(context.Context) (int, error) { return 7, errBoom })
		require.Error(t, errOf(p.Process(timeout(t, time.Second), partial)))
		require.NoError(t, errors.Join(p.Go(background, partial), p.Go(background, explode)))
		p.Close()
		assert.Empty(t, discarded.all())
	})
}

func TestAFuturesResultIsNotDiscardedThoughNobodyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, discarded := newDiscardingPool(t, 1)
		future := submit(background, t, p, after(time.Minute, give(7)))
		require.Error(t, errOf(future.Wait(timeout(t, time.Second))))
		p.Close()
		assert.Empty(t, discarded.all())
		out, err := future.Wait(background)
		require.NoError(t, err)
		assert.Equal(t, 7, out)
	})
}

func TestAMapThatFailsHasDiscardedEachOfItsResultsWhenItReturns(t *testing.T) {
	for name, c := range map[string]struct {
		third    task
		patience time.Duration
	}{
		"error":    {after(time.Second, fail(errBoom)), time.Hour},
		"panic":    {after(time.Second, explode), time.Hour},
		"deadline": {obeyContext, time.Second},
	} {
		inBubble(t, name, func(t *testing.T) {
			p, discarded := newDiscardingPool(t, 4, quiet())
			outs, err := p.Map(timeout(t, c.patience), []task{give(0), give(1), c.third, after(2*time.Second, give(3))})
			require.Error(t, err)
			assert.Nil(t, outs)
			assert.ElementsMatch(t, []int{0, 1, 3}, discarded.all())
		})
	}
}

func TestALongMapThatFailsDiscardsExactlyWhatRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, discarded := newDiscardingPool(t, 4)
		var runs atomic.Int64
		jobs := slices.Repeat([]task{count(&runs)}, 5000)
		jobs[3000] = fail(errBoom)
		require.ErrorIs(t, errOf(p.Map(background, jobs)), errBoom)
		assert.Equal(t, numbers(int(runs.Load()) + 1)[1:], slices.Sorted(slices.Values(discarded.all())))
	})
}

func TestAStreamThatEndsEarlyDiscardsItsUnreadResults(t *testing.T) {
	jobs := []task{give(0), give(1), fail(errBoom), give(3), after(time.Minute, give(4)), give(5)}
	for name, leave := range map[string]func(cancel func()) (stop bool){
		"break":  func(func()) bool { return true },
		"cancel": func(cancel func()) bool { cancel(); return false },
		"panic":  func(func()) bool { panic(errBoom) },
	} {
		inBubble(t, name, func(t *testing.T) {
			p, discarded := newDiscardingPool(t, 2)
			ctx, cancel := context.WithCancel(background)
			defer cancel()
			var read []int
			func() {
				defer func() { _ = recover() }()
				for out, err := range p.Stream(ctx, thenBlock(t, jobs...)) {
					if err == nil {
						read = append(read, out)
					}
					if advance(time.Second); leave(cancel) {
						break
					}
				}
			}()
			assert.ElementsMatch(t, []int{0, 1, 3, 4, 5}, append(read, discarded.all()...))
		})
	}
}

func TestADiscardThatPanicsIsReportedAndTheOtherResultsAreStillDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var discarded log[int]
		var once sync.Once
		errs, handler := handled()
		p := newPool(t, 4, handler, tunny.WithDiscard(func(out int) {
			discarded.add(out)
			once.Do(func() { panic(errBoom) })
		}))
		require.ErrorIs(t, errOf(p.Map(background, []task{give(0), give(1), give(2), after(time.Second, fail(context.Canceled))})), context.Canceled)
		assert.ElementsMatch(t, numbers(3), discarded.all())
		requireOnlyReport(t, p, errs)
	})
}

func TestADiscardOfTheWrongTypePanicsInTheConstructorNamingBothTypes(t *testing.T) {
	wrong := tunny.WithDiscard(func(time.Month) {})
	for want, construct := range map[string]func(){
		"int":       func() { _, _ = tunny.NewOf(1, new(factory).build, wrong) },
		"struct {}": func() { tunny.NewTasks(1, wrong) },
		"interface": func() { tunny.NewCallback(1, wrong) },
	} {
		err := panicOf(t, construct)
		assert.ErrorContains(t, err, "WithDiscard")
		assert.ErrorContains(t, err, "time.Month")
		assert.ErrorContains(t, err, want)
	}
}
