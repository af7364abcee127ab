package main

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func post(pool *hashPool, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler(pool, deadline)(w, httptest.NewRequest(http.MethodPost, "/hash", strings.NewReader(body)))
	return w
}

func TestAPasswordIsHashedUnlessItIsMissingOrTooLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tunny.NewFuncOf(1, hasher(iterations))
		defer pool.Close()
		assert.Regexp(t, `^pbkdf2-sha256\$600000\$\w+\$[0-9a-f]{64}\n$`, post(pool, "secret").Body.String())
		assert.Equal(t, http.StatusBadRequest, post(pool, "").Code)
		assert.Equal(t, http.StatusRequestEntityTooLarge, post(pool, strings.Repeat("x", maxPassword+1)).Code)
	})
}

func TestAnUnknownPriorityIsRefused(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/hash", strings.NewReader("secret"))
	r.Header.Set("X-Priority", "urgent")
	handler(nil, deadline)(w, r)
	assert.Equal(t, http.StatusBadRequest, w.Code)
	assert.Contains(t, w.Body.String(), "X-Priority")
}

func TestARequestThatGetsNoWorkerIsToldToRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, maxWaiting := range []int{0, 1} {
			pool := tunny.NewFuncOf(0, hasher(iterations), tunny.WithMaxWaiting(maxWaiting))
			w := post(pool, "secret")
			assert.Equal(t, http.StatusServiceUnavailable, w.Code)
			assert.Equal(t, "1", w.Header().Get("Retry-After"))
			pool.Close()
		}
	})
}

// A watchedListener shows when its server has begun to stop.
type watchedListener struct {
	net.Listener
	closed chan struct{}
}

func (l watchedListener) Close() error {
	defer close(l.closed)
	return l.Listener.Close()
}

func TestStoppingFinishesTheRequestUnderWay(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener := watchedListener{socket, make(chan struct{})}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	pool := tunny.NewFuncOf(1, func(context.Context, request) (string, error) {
		stop()
		<-listener.closed
		return "hashed", nil
	})
	served := make(chan error)
	go func() { served <- serve(ctx, listener, pool, new(jobList)) }()

	response, err := http.Post("http://"+listener.Addr().String()+"/hash", "text/plain", strings.NewReader("secret"))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusOK, response.StatusCode)
	assert.NoError(t, <-served)
}
