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

// wasteJobs has r's pool of one see jobs wasted on callers who come by r's way in.
func (r *route) wasteJobs() {
	overloadOneWorker(loadtest.HasDeadline, func(ctx context.Context, job time.Duration) error { return r.run(ctx, sleep(job)) })
}

// awaitingBehindASibling is a job whose child has the usual patience, and finds the lent
// place held for nearly all of that by a sibling that the job gave up on.
func (r *route) awaitingBehindASibling(child task) task {
	return func(ctx context.Context) (int, error) {
		brief, cancel := context.WithTimeout(ctx, time.Nanosecond)
		defer cancel()
		_ = r.enter(brief, "Submit", sleep(nearlyAllPatience))
		patient, cancel := context.WithTimeout(ctx, overloadPatience)
		defer cancel()
		return 0, r.run(patient, child)
	}
}

func TestALateChildGetsTheLentPlaceAheadOfAFreshCallUnderOverload(t *testing.T) {
	lenders(1, tunny.WithShedding()).each(t, func(t *testing.T, r *route) {
		r.wasteJobs()
		var order log[string]
		parent := r.start(background, r.awaitingBehindASibling(note(&order, "child")))
		advance(nearlyAllPatience - time.Microsecond)
		fresh := r.start(timeout(t, overloadPatience), note(&order, "fresh"))
		require.NoError(t, parent.wait())
		require.NoError(t, fresh.wait())
		assert.Equal(t, []string{"child", "fresh"}, order.all())
	})
}

func TestAWorkerThatComesFreeNeitherShedsNorPassesOverALateChild(t *testing.T) {
	lenders(1, tunny.WithShedding()).each(t, func(t *testing.T, r *route) {
		r.wasteJobs()
		var order log[string]
		parent := r.start(background, r.awaitingBehindASibling(note(&order, "child")))
		advance(nearlyAllPatience - time.Microsecond)
		fresh := r.start(timeout(t, overloadPatience), note(&order, "fresh"))
		r.SetSize(2)
		require.NoError(t, parent.wait())
		require.NoError(t, fresh.wait())
		assert.Equal(t, []string{"child", "fresh"}, order.all())
	})
}

func TestAChildWaitsForTheLentPlaceThoughOthersHaveTakenAllTheRoom(t *testing.T) {
	rs := lenders(1, tunny.WithMaxWaiting(1), tunny.WithQueueSize(1))
	rs.except = []string{"Go", "TrySubmit"}
	rs.each(t, func(t *testing.T, r *route) {
		parent := r.start(background, after(time.Second, r.awaitingBehindASibling(give(1))))
		var others []*pending[int]
		for _, way := range []string{"Process", "TrySubmit"} {
			for range 3 {
				others = append(others, start(func() (int, error) { return 0, r.enter(background, way, give(1)) }))
			}
			require.ErrorIs(t, others[len(others)-1].wait(), tunny.ErrOverloaded, way)
		}
		assert.NoError(t, parent.wait())
		for _, other := range others {
			_ = other.wait()
		}
	})
}
