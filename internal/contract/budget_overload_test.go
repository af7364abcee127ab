package contract_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

var budgetCallWays = []string{"Process", "inline"}

func TestCallsThatWaitForTheBudgetCountTowardsMaxWaiting(t *testing.T) {
	throughEach(t, budgetCallWays, func(t *testing.T, way string) {
		b := newBudgetTrial(t, way, 3, tunny.WithMaxWaiting(1))
		accepted := []*pending[int]{b.add(6, 1), b.add(6, 1), b.add(6, 1), b.add(6, 1)}
		require.ErrorIs(t, b.add(6, 1).wait(), tunny.ErrOverloaded, "though two workers have no job")
		assert.Equal(t, []int{0, 1, 2, 3}, startsOf(t, accepted...))
	})
}

func TestMaxWaitingRefusesNoCallThatCanPassThoseWaitingForTheBudget(t *testing.T) {
	throughEach(t, budgetCallWays, func(t *testing.T, way string) {
		b := newBudgetTrial(t, way, 2, tunny.WithMaxWaiting(0))
		assert.Equal(t, []int{0, 5, 0}, startsOf(t, b.add(5, 5), b.add(8, 1), b.add(2, 1)))
	})
}

func TestACallThatMaxWaitingRefusesKeepsNoTurnForTheBudget(t *testing.T) {
	throughEach(t, budgetCallWays, func(t *testing.T, way string) {
		b := newBudgetTrial(t, way, 2, tunny.WithMaxWaiting(0))
		accepted := []*pending[int]{b.add(5, 5), b.add(8, 1)}
		require.ErrorIs(t, b.offer(background, tunny.Lane{Priority: 1}, 10, 1).wait(), tunny.ErrOverloaded)
		assert.Equal(t, []int{0, 5, 0}, startsOf(t, append(accepted, b.add(2, 1))...))
	})
}

// overloadBudget offers twice what the budget allows, in jobs that cannot run two at a time.
func overloadBudget(b *budgetTrial) loadtest.Calls {
	return overloadOneWorker(loadtest.HasDeadline, func(ctx context.Context, job time.Duration) error {
		return b.enter(ctx, costedJob{cost: 6, run: b.used.around(6, sleep(job))})
	})
}

func TestSheddingRefusesLateCallsWhenItIsTheBudgetThatIsOverloaded(t *testing.T) {
	throughEach(t, budgetCallWays, func(t *testing.T, way string) {
		b := newBudgetTrial(t, way, 4, tunny.WithShedding())
		calls := overloadBudget(b)
		refused := calls.Where(func(c loadtest.Call) bool { return c.Err == tunny.ErrOverloaded }) //nolint:errorlint // it arrives bare
		assert.Greater(t, len(refused), len(calls)/4)
		assert.Less(t, calls.Failed(), 0.6, "of which the budget forces 0.5")
		assert.EqualValues(t, 6, b.used.peak())
	})
}

func TestCallsThatWereShedLeaveTheWholeBudgetFree(t *testing.T) {
	throughEach(t, budgetCallWays, func(t *testing.T, way string) {
		b := newBudgetTrial(t, way, 4, tunny.WithShedding())
		overloadBudget(b)
		require.NotZero(t, b.Stats().Rejected)
		assert.Zero(t, timeTaken(func() {
			assert.NoError(t, b.enter(timeout(t, time.Second), costedJob{cost: 10, run: give(1)}))
		}))
	})
}
