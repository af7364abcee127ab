package remote

import (
	"reflect"
	"sync/atomic"

	"github.com/tunny/tunny"
)

// startWitness tells a pool's refusal from the same error after a job began: a job
// may return an inner pool's ErrOverloaded, and Shutdown ends running jobs with
// ErrPoolNotRunning. A pool counts such a job as failed or cancelled before its
// call returns. So if those counts have not moved since before a call, it was
// refused. If another job moved them, the call is merely not retried.
type startWitness struct {
	stats  func() tunny.Stats
	latest atomic.Pointer[endedJobs] // read again only after an error, so a success costs no Stats
}

type endedJobs struct{ failed, cancelled uint64 }

// newStartWitness returns nil, which proves nothing, for a worker that is no pool.
// Even one that embeds a pool may have done work of its own before the refusal.
func newStartWitness(worker any) *startWitness {
	// To name *tunny.PoolOf[In, Out] would compile a whole pool for every worker's types.
	pool, ok := worker.(interface{ Stats() tunny.Stats })
	t := reflect.TypeOf(worker)
	if !ok || t.Kind() != reflect.Pointer || t.Elem().PkgPath() != reflect.TypeFor[tunny.Stats]().PkgPath() {
		return nil
	}
	witness := &startWitness{stats: pool.Stats}
	witness.recount()
	return witness
}

func (w *startWitness) recount() *endedJobs {
	stats := w.stats()
	now := &endedJobs{stats.Failed, stats.Cancelled}
	w.latest.Store(now)
	return now
}

// before returns the counts at some moment before a call.
func (w *startWitness) before() *endedJobs {
	if w == nil {
		return nil
	}
	return w.latest.Load()
}

// neverStarted reports whether the call that failed with err surely ran no job.
//
//nolint:errorlint // a pool's refusal is bare
func (w *startWitness) neverStarted(before *endedJobs, err error) bool {
	if w == nil {
		return false
	}
	now := w.recount()
	return err == tunny.ErrOverloaded && now.failed == before.failed ||
		err == tunny.ErrPoolNotRunning && *now == *before
}
