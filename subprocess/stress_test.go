//go:build linux

package subprocess_test

import (
	"context"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

// killSome kills whichever child a number picks, at whatever step it is.
func killSome(number int) {
	pids := children()
	if len(pids) == 0 {
		return
	}
	pid := pids[number%len(pids)]
	process, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer process.Release() //nolint:errcheck // it cannot fail on Unix
	_ = process.Kill()
}

func TestRandomKillsLeaveNoProcessDescriptorOrGoroutine(t *testing.T) {
	open(t, limited, 1).Close() // the runtime opens its poller
	descriptorsBefore, goroutinesBefore := descriptors(t), runtime.NumGoroutine()
	pool := open(t, limited, 4, tunny.WithErrorHandler(func(error) {}))

	var kills, casualties atomic.Int64
	var callers sync.WaitGroup
	for seed := range uint64(8) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 1250 {
				switch random.IntN(500) {
				case 0, 1, 2:
					kills.Add(1)
					killSome(random.IntN(100))
				case 3:
					assert.Error(t, errorOf(pool.Process(t.Context(), exit(""))))
				case 4:
					ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
					assert.Error(t, errorOf(pool.Process(ctx, hang(""))))
					cancel()
				}
				sent := strconv.Itoa(random.Int())
				got, err := pool.Process(t.Context(), echo(sent))
				if err == nil {
					assert.Equal(t, sent, got)
				} else {
					assert.ErrorIs(t, err, tunny.ErrWorkerBroken)
					casualties.Add(1)
				}
			}
		})
	}
	callers.Wait()
	pool.Close()

	assert.Greater(t, kills.Load(), int64(30))
	// A kill costs one job, unless it fails the start of the only child, and so the calls that wait.
	assert.LessOrEqual(t, casualties.Load(), 2*kills.Load())
	assert.Empty(t, children())
	assert.LessOrEqual(t, descriptors(t), descriptorsBefore) // an earlier test's may have closed since
	eventually(t, func() bool { return runtime.NumGoroutine() <= goroutinesBefore }, "a goroutine is left")
}
