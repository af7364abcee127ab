package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnAbandonedJobIsListedAndKeepsItsPartOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var jobs jobList
		pool := newPool(4, jobs.track(func(context.Context, request) (string, error) {
			time.Sleep(time.Minute)
			return "", nil
		}))
		ask := func(kib string) int {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/hash?kib="+kib, strings.NewReader("secret"))
			r.Header.Set("X-Tenant", "<b>")
			handler(pool, time.Second)(w, r)
			return w.Code
		}
		page := func() string {
			w := httptest.NewRecorder()
			jobs.ServeHTTP(w, nil)
			assert.Contains(t, w.Header().Get("Content-Type"), "text/plain")
			return w.Body.String()
		}
		assert.Equal(t, http.StatusBadRequest, ask("-1"))
		assert.Equal(t, http.StatusRequestEntityTooLarge, ask("300000"))
		ask("200000")
		ask("200000")
		assert.Equal(t, "tenant\tbytes\tage\tcaller gone\n\"<b>\"\t204800000\t2s\ttrue\n", page())
		pool.Close()
		assert.NotContains(t, page(), "<b>")
	})
}
