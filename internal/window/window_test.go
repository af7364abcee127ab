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
	const n, limit = 5000, 50
	synctest.Test(t, func(t *testing.T) {
		var w window.Window[int]
		w.Init(limit)
		var handedOut atomic.Int64
		go func() {
			for i := 0; i < n && w.MakeRoom(t.Context()); i++ {
				slot := w.Peek()
				handedOut.Add(1)
				time.AfterFunc(time.Duration(i*7%13), func() { slot.Fill(i) })
				w.Advance()
			}
		}()
		for want := range n {
			got, ok := w.Take()
			for ; !ok; got, ok = w.Take() {
				<-w.Filled()
			}
			require.Equal(t, want, got)
			require.LessOrEqual(t, int(handedOut.Load())-want-1, limit)
		}
	})
}

func TestAProducerWithNoRoomGivesUpWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w window.Window[int]
		w.Init(32)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		handedOut := 0
		for ; w.MakeRoom(ctx); w.Advance() {
			handedOut++
		}
		assert.Equal(t, 31, handedOut)
	})
}

func TestAFillThatRacesWithTakeIsNeverMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w window.Window[int]
		w.Init(32)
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
			require.True(t, w.MakeRoom(t.Context()))
			wanted.Store(w.Peek())
			w.Advance()
			got, ok := w.Take()
			for ; !ok; got, ok = w.Take() {
				<-w.Filled()
			}
			require.Equal(t, want, got)
		}
	})
}
