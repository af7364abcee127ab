package main

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

// Virtual time leaves out the lateness of timers, which in real time adds to every
// figure. With -v it prints its table.
func TestNoLoaderAnswersSoonerThanABatcherAtAnyWait(t *testing.T) {
	latency := func(g gatherer, rate int) (took time.Duration) {
		synctest.Test(t, func(*testing.T) { took = medianLatency(g, rate, 2000*time.Second/time.Duration(rate)) })
		return took
	}
	ours := map[int]time.Duration{}
	for _, rate := range callRates {
		ours[rate] = latency(ourBatcher, rate)
	}
	t.Log("\n" + latencyTable(func(g gatherer, rate int) time.Duration {
		if g.name == ourName {
			return ours[rate]
		}
		took := latency(g, rate)
		assert.LessOrEqual(t, ours[rate], took, "%s, at %d calls a second", g.name, rate)
		return took
	}))
}

func TestARowThatBreaksAConstraintFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLedger("WAL")
		defer l.close()
		pool := tunny.NewFuncOf(0, l.insertAll) // no worker until all are in one batch
		defer pool.Close()
		batcher := microbatch.New(pool, sqliteCallers)
		const taken = 100
		assert.NoError(t, l.insertOne(taken))

		var callers sync.WaitGroup
		for id := range sqliteCallers {
			callers.Go(func() {
				if _, err := batcher.Process(background, id); id == taken {
					assert.True(t, breaksConstraint(err), err)
				} else {
					assert.NoError(t, err)
				}
			})
		}
		synctest.Wait()
		pool.SetSize(1)
		callers.Wait()
		assert.Equal(t, sqliteCallers, l.rows())
	})
}
