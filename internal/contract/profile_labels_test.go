package contract_test

import (
	"context"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

var tenantLabel = regexp.MustCompile(`"tenant": ?"(\w+)"`)

// profiledTenant returns the label under which a profile shows this goroutine.
func profiledTenant(t *testing.T) string {
	var profile strings.Builder
	assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if match := tenantLabel.FindStringSubmatch(record); match != nil && strings.Contains(record, "profiledTenant") {
			return match[1]
		}
	}
	return ""
}

func TestAJobIsProfiledAsItsOwnCallerAndNotAsTheOneThatStartedItsWorker(t *testing.T) {
	routes{opts: []tunny.Option{tunny.WithIdleTimeout(time.Hour, 0)}}.each(t, func(t *testing.T, r *route) {
		var seen []string
		job := doing(func(context.Context) { seen = append(seen, profiledTenant(t)) })
		for _, tenant := range []string{"first", "second"} {
			pprof.Do(background, pprof.Labels("tenant", tenant), func(ctx context.Context) { require.NoError(t, r.run(ctx, job)) })
			require.NoError(t, r.run(background, job))
		}
		want := []string{"first", "", "second", ""}
		if r.way == "classic Process" || r.way == "ProcessTimed" { // which have no context
			want = make([]string, 4)
		}
		assert.Equal(t, want, seen)
	})
}

func TestAWorkerDoesNotKeepTheLabelsOfTheGoroutineThatStartedIt(t *testing.T) {
	routes{except: notInline}.each(t, func(t *testing.T, r *route) {
		r.SetSize(0)
		pprof.Do(background, pprof.Labels("tenant", "starter"), func(context.Context) {
			r.SetSize(1)
			require.NoError(t, r.run(background, give(1)))
		})
		require.NoError(t, r.run(background, doing(func(context.Context) { assert.Empty(t, profiledTenant(t)) })))
	})
}

func TestQueuedJobsThatRunBackToBackAreEachProfiledAsTheirCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1)
		g := occupy(t, p, 1)
		var seen log[string]
		tenants := []string{"a", "a", "b", "", "", "a", ""}
		for _, tenant := range tenants {
			ctx := background
			if tenant != "" {
				ctx = pprof.WithLabels(ctx, pprof.Labels("tenant", tenant))
			}
			require.NoError(t, p.Go(ctx, doing(func(context.Context) { seen.add(profiledTenant(t)) })))
		}
		g.open()
		p.Close()
		assert.Equal(t, tenants, seen.all())
	})
}

func TestAnInlineJobLeavesItsGoroutinesLabelsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, 1, tunny.WithInline())
		pprof.Do(background, pprof.Labels("tenant", "goroutine"), func(ctx context.Context) {
			ctx = pprof.WithLabels(ctx, pprof.Labels("tenant", "context"))
			require.NoError(t, errOf(p.Process(ctx, doing(func(context.Context) { assert.Equal(t, "goroutine", profiledTenant(t)) }))))
			assert.Equal(t, "goroutine", profiledTenant(t))
		})
	})
}
