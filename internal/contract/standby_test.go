package contract_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// renewedDuringAJob returns a pool of one, whose second worker stands by for a minute.
func renewedDuringAJob(t *testing.T, f *factory) *taskPool {
	p := f.pool(t, 1, quiet())
	process(background, p, sleep(time.Minute))
	require.NoError(t, p.Renew(background))
	return p
}

func TestARenewThatFailsKeepsTheWorkerThatStandsBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		p := renewedDuringAJob(t, &factory{onBuild: func(context.Context, int) error {
			if down.Load() {
				return errBoom
			}
			return nil
		}})
		down.Store(true)
		require.ErrorIs(t, p.Renew(background), errBoom)
		id, err := p.Process(background, workerID)
		require.NoError(t, err)
		assert.Equal(t, 2, id)
	})
}

func TestAShrinkWaitsForTheCloseOfAWorkerThatStoodBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closed atomic.Int64
		p := renewedDuringAJob(t, &factory{onClose: func(id int) error {
			time.Sleep(time.Duration(id) * time.Second)
			closed.Add(1)
			return nil
		}})
		p.SetSize(0)
		assert.EqualValues(t, 2, closed.Load())
	})
}
