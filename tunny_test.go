package tunny_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny"
)

// These are the basics of the classic calls. The other tests are in internal/contract.

func double(payload any) any { return 2 * payload.(int) }

func TestEachClassicCallGetsItsOwnResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFunc(3, double)
		defer p.Close()
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				assert.Equal(t, 2*i, p.Process(i))
				out, err := p.ProcessTimed(i+1, time.Minute)
				assert.NoError(t, err)
				assert.Equal(t, 2*i+2, out)
				out, err = p.ProcessCtx(t.Context(), i+2)
				assert.NoError(t, err)
				assert.Equal(t, 2*i+4, out)
			})
		}
		callers.Wait()
	})
}

func TestANilPayloadRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFunc(1, func(payload any) any { return payload == nil })
		defer p.Close()
		assert.Equal(t, true, p.Process(nil))
	})
}

func TestACallbackPoolRunsItsPayload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewCallback(1)
		defer p.Close()
		ran := false
		assert.Nil(t, p.Process(func() { ran = true }))
		assert.True(t, ran)
	})
}

func TestTheClassicErrorsKeepTheirTexts(t *testing.T) {
	assert.EqualError(t, tunny.ErrPoolNotRunning, "the pool is not running")
	assert.EqualError(t, tunny.ErrJobNotFunc, "generic worker not given a func()")
	assert.EqualError(t, tunny.ErrWorkerClosed, "worker was closed")
	assert.EqualError(t, tunny.ErrJobTimedOut, "job request timed out")
}

func TestProcessPanicsOnAClosedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := tunny.NewFunc(1, double)
		p.Close()
		assert.PanicsWithValue(t, tunny.ErrPoolNotRunning, func() { p.Process(1) })
	})
}
