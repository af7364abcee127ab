package window_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/window"
)

func TestValuesFilledInAnyOrderAreTakenInOrderWithinTheLimit(t *testing.T) {
	const n = 5000
	for limit, step := range map[uint64]uint64{1: 1, 16: 1, 17: 17, 50: 20} {
		synctest.Test(t, func(t *testing.T) {
			w := window.New[uint64]()
			var handedOut atomic.Uint64
			go func() {
				for i := uint64(0); i < n && w.AwaitRoom(t.Context(), limit, step); i++ {
					slot := w.Peek()
					handedOut.Add(1)
					time.AfterFunc(time.Duration(i*7%13), func() { slot.Fill(i) })
					w.Advance()
				}
			}()
			for want := range uint64(n) {
				got, ok := w.Take()
				for ; !ok; got, ok = w.Take() {
					<-w.Filled()
				}
				require.Equal(t, want, got)
				require.LessOrEqual(t, handedOut.Load()-want, limit)
				w.Release()
			}
		})
	}
}

func TestAProducerWithNoRoomGivesUpWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := window.New[int]()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		handedOut := 0
		for ; w.AwaitRoom(ctx, 32, 1); w.Advance() {
			w.Peek()
			handedOut++
		}
		assert.Equal(t, 32, handedOut)
	})
}

func TestTheLimitGrowsOnlyWhileValuesPassQuickly(t *testing.T) {
	for name, c := range map[string]struct {
		workers, fixed int
		each           []time.Duration // a phase of 10,000 values
		want           uint64
	}{
		"slow":                   {4, 0, []time.Duration{time.Millisecond}, 32},
		"slow on many workers":   {100, 0, []time.Duration{10 * time.Microsecond}, 800},
		"quick":                  {4, 0, []time.Duration{time.Microsecond}, 1024},
		"quick on many workers":  {1000, 0, []time.Duration{0}, 8000},
		"quick and then slow":    {4, 0, []time.Duration{time.Microsecond, time.Millisecond}, 32},
		"fixed, however quick":   {4, 5, []time.Duration{0}, 5},
		"fixed, however slow":    {4, 5000, []time.Duration{time.Second}, 5000},
		"a pool with no workers": {0, 0, []time.Duration{time.Second}, 32},
	} {
		pace, now := window.NewPace(c.workers, c.fixed, 0), time.Duration(0)
		for _, each := range c.each {
			for range 10_000 / window.PaceEvery {
				now += each * window.PaceEvery
				pace.Passed(now)
			}
		}
		limit, _ := pace.Limit()
		assert.Equal(t, c.want, limit, name)
	}
}

func TestAFillThatRacesWithTakeIsNeverMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := window.New[int]()
		var wanted atomic.Pointer[window.Slot[int]]
		const n = 30_000
		go func() {
			for filled := 0; filled < n; {
				if slot := wanted.Swap(nil); slot != nil {
					slot.Fill(filled)
					filled++
				} else {
					runtime.Gosched()
				}
			}
		}()
		for want := range n {
			wanted.Store(w.Peek())
			w.Advance()
			got, ok := w.Take()
			for ; !ok; got, ok = w.Take() {
				<-w.Filled()
			}
			require.Equal(t, want, got)
			w.Release()
		}
	})
}

func TestAWindowThatWasResetKeepsItsLimit(t *testing.T) {
	w := window.New[int]()
	for range 100 {
		w.Peek().Fill(1)
		w.Advance()
		w.Take()
		w.Release()
	}
	w.Reset()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	handedOut := 0
	for ; handedOut < 1000 && w.AwaitRoom(ended, 32, 1); w.Advance() {
		w.Peek().Fill(handedOut)
		handedOut++
	}
	require.Equal(t, 32, handedOut)
	for want := range handedOut {
		got, _ := w.Take()
		require.Equal(t, want, got)
	}
}
