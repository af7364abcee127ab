package main

import (
	"context"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

// A heldServer listens on loopback. The noisy tenant's jobs last until release
// is called, so the tests depend on order and counts, and not on speed.
type heldServer struct {
	url     string
	pool    *hashPool
	started chan request
	release func()
}

func newHeldServer(t *testing.T, size int) *heldServer {
	released := make(chan struct{})
	s := &heldServer{started: make(chan request, 1000), release: sync.OnceFunc(func() { close(released) })}
	s.pool = newPool(size, func(_ context.Context, r request) (string, error) {
		s.started <- r
		if r.tenant == "noisy" {
			<-released
		}
		return "hashed", nil
	})
	server := httptest.NewServer(handler(s.pool, time.Minute))
	s.url = server.URL
	t.Cleanup(func() {
		s.release()
		server.Close()
		s.pool.Close()
	})
	return s
}

func (s *heldServer) await(t *testing.T, state func(tunny.Stats) bool) {
	t.Helper()
	require.Eventually(t, func() bool { return state(s.pool.Stats()) }, time.Minute, time.Millisecond)
}

func TestAQuietTenantWaitsForNoJobOfAFloodWhoseClientsHangUp(t *testing.T) {
	const size, flooders, waves = 4, 20, 3
	s := newHeldServer(t, size)
	for range waves {
		flooding, hangUp := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		for range flooders {
			clients.Go(func() { assert.Error(t, send(flooding, s.url, "noisy", "")) })
		}
		s.await(t, func(now tunny.Stats) bool {
			// A worker is busy a moment before its job starts, and a cancel then abandons nothing.
			return len(s.started) >= size-1 && now.Busy == size-1 && now.Waiting+now.Busy-now.Abandoned == flooders
		})
		assert.NoError(t, send(t.Context(), s.url, "quiet", ""), "while the flood waits")

		hangUp()
		clients.Wait()
		s.await(t, func(now tunny.Stats) bool { return now.Waiting == 0 && now.Abandoned == size-1 })
		assert.NoError(t, send(t.Context(), s.url, "quiet", ""), "while its abandoned jobs run on")
	}

	started := map[string]int{}
	for range len(s.started) {
		started[(<-s.started).tenant]++
	}
	assert.Equal(t, map[string]int{"noisy": size - 1, "quiet": 2 * waves}, started)
	assert.EqualValues(t, flooders*waves, s.pool.Stats().Cancelled)
}

func TestABackgroundRequestWaitsForLaterOnes(t *testing.T) {
	s := newHeldServer(t, 1)
	var clients sync.WaitGroup
	clients.Go(func() { assert.NoError(t, send(t.Context(), s.url, "noisy", "")) })
	<-s.started
	for i, priority := range []string{"background", ""} {
		clients.Go(func() { assert.NoError(t, send(t.Context(), s.url, "quiet", priority)) })
		s.await(t, func(now tunny.Stats) bool { return now.Waiting == i+1 })
	}
	s.release()
	clients.Wait()
	require.Len(t, s.started, 2)
	assert.Equal(t, []int{0, -1}, []int{(<-s.started).priority, (<-s.started).priority})
}
