package contract_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tunny/tunny"
)

// A laneJob sleeps, whatever becomes of its context, and gives its name.
type laneJob struct {
	name  string
	lane  tunny.Lane
	takes time.Duration
	first func(context.Context) // may be nil
}

func laneOfJob(_ context.Context, in any) tunny.Lane { return in.(laneJob).lane }

// jobsIn returns n jobs that are named for their lane's key.
func jobsIn(lane tunny.Lane, n int, takes time.Duration) []laneJob {
	return slices.Repeat([]laneJob{{name: lane.Key, lane: lane, takes: takes}}, n)
}

// A laneRun is a job's time on a worker, counted from the pool's creation.
type laneRun struct {
	name       string
	start, end time.Duration
}

// A laneTrial is a pool with lanes, and a record of what it ran.
type laneTrial struct {
	way     string
	pool    *tunny.PoolOf[any, any]
	classic *tunny.Pool // nil for a typed pool
	begin   time.Time

	callers  sync.WaitGroup
	runs     log[laneRun]
	failures log[error] // of callers, and from the error handler
}

// The ways in, by what they wait in. Those that say so use a classic pool.
var (
	callWays  = []string{"Process", "inline", "classic Process", "classic ProcessTimed", "classic ProcessCtx"}
	queueWays = []string{"Submit", "TrySubmit", "Go", "Group", "Stream", "Stream2", "classic Go"}
	laneWays  = slices.Concat(callWays, queueWays, []string{"Map", "classic Map"})
)

// newLaneTrial puts each job in the lane that it names.
func newLaneTrial(t *testing.T, way string, size int, opts ...tunny.Option) *laneTrial {
	return newTimedTrial(t, way, size, append(opts, tunny.WithLanes(laneOfJob))...)
}

func newTimedTrial(t *testing.T, way string, size int, opts ...tunny.Option) *laneTrial {
	tr := &laneTrial{way: way, begin: time.Now()}
	opts = append(opts, tunny.WithErrorHandler(tr.failures.add), tunny.WithReadAhead(1000))
	if way == "inline" {
		opts = append(opts, tunny.WithInline())
	}
	if strings.HasPrefix(way, "classic") {
		tr.classic = tunny.NewFunc(size, func(in any) any { return tr.run(background, in.(laneJob)) }, opts...)
		tr.pool = tr.classic.PoolOf
	} else {
		tr.pool = tunny.NewFuncOf(size, func(ctx context.Context, in any) (any, error) { return tr.run(ctx, in.(laneJob)), nil }, opts...)
	}
	t.Cleanup(tr.pool.Close)
	return tr
}

// throughEach runs test on virtual time, once for each way in.
func throughEach(t *testing.T, ways []string, test func(t *testing.T, way string)) {
	for _, way := range ways {
		t.Run(way, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, way) }) })
	}
}

func (tr *laneTrial) run(ctx context.Context, j laneJob) string {
	start := time.Since(tr.begin)
	tr.runs.add(laneRun{j.name, start, start + j.takes})
	if j.first != nil {
		j.first(ctx)
	}
	time.Sleep(j.takes)
	return j.name
}

// offer gives the pool jobs in order, and returns when it has taken all it will
// for now. A Group, Map or Stream gets them as one batch.
func (tr *laneTrial) offer(jobs ...laneJob) { tr.offerBy(background, tr.way, jobs...) }

func (tr *laneTrial) offerBy(ctx context.Context, way string, jobs ...laneJob) {
	ins := make([]any, len(jobs))
	for i, j := range jobs {
		ins[i] = j
	}
	perCaller := max(1, len(ins))
	if slices.Contains(callWays, way) {
		perCaller = 1
	}
	for share := range slices.Chunk(ins, perCaller) {
		tr.callers.Go(func() { tr.enter(ctx, way, share) })
		synctest.Wait()
	}
}

func (tr *laneTrial) enter(ctx context.Context, way string, ins []any) {
	p := tr.pool
	switch strings.TrimPrefix(way, "classic ") {
	case "Process", "inline":
		if way == "classic Process" {
			tr.classic.Process(ins[0])
			return
		}
		tr.note(errOf(p.Process(ctx, ins[0])))
	case "ProcessTimed":
		limit := 24 * time.Hour
		if deadline, ok := ctx.Deadline(); ok {
			limit = time.Until(deadline)
		}
		tr.note(errOf(tr.classic.ProcessTimed(ins[0], limit)))
	case "ProcessCtx":
		tr.note(errOf(tr.classic.ProcessCtx(ctx, ins[0])))
	case "Submit":
		tr.submitAll(ctx, p.Submit, ins)
	case "TrySubmit":
		tr.submitAll(ctx, p.TrySubmit, ins)
	case "Go":
		for _, in := range ins {
			tr.note(p.Go(ctx, in))
		}
	case "Group":
		g := p.Group(ctx)
		for _, in := range ins {
			_ = g.Go(in)
		}
		tr.note(g.Wait())
	case "Map":
		tr.note(errOf(p.Map(ctx, ins)))
	case "Stream":
		for _, err := range p.Stream(ctx, slices.Values(ins)) {
			tr.note(err)
		}
	case "Stream2":
		for _, err := range p.Stream2(ctx, func(yield func(any, error) bool) {
			for i := 0; i < len(ins) && yield(ins[i], nil); i++ {
			}
		}) {
			tr.note(err)
		}
	default:
		panic("no such way: " + way)
	}
}

func (tr *laneTrial) submitAll(ctx context.Context, submit func(context.Context, any) (*tunny.Future[any], error), ins []any) {
	for _, in := range ins {
		if f, err := submit(ctx, in); err != nil {
			tr.note(err)
		} else {
			tr.callers.Go(func() { tr.note(errOf(f.Wait(background))) })
		}
	}
}

func (tr *laneTrial) note(err error) {
	if err != nil {
		tr.failures.add(err)
	}
}

// finish waits for all that was offered, and returns the jobs' names in the
// order they started.
func (tr *laneTrial) finish() (names []string) {
	tr.callers.Wait()
	tr.pool.Close()
	for _, r := range tr.runs.all() {
		names = append(names, r.name)
	}
	return names
}

func (tr *laneTrial) runsOf(name string) []laneRun {
	return slices.DeleteFunc(tr.runs.all(), func(r laneRun) bool { return r.name != name })
}

func (tr *laneTrial) startsOf(name string) (starts []time.Duration) {
	for _, r := range tr.runsOf(name) {
		starts = append(starts, r.start)
	}
	return starts
}

// shareOf returns the part of the workers' time, in a period, that went to the named jobs.
func (tr *laneTrial) shareOf(name string, from, until time.Duration) float64 {
	var own, total time.Duration
	for _, r := range tr.runs.all() {
		within := max(0, min(r.end, until)-max(r.start, from))
		if total += within; r.name == name {
			own += within
		}
	}
	return float64(own) / float64(total)
}

// mostAtOnce returns the largest number of the named jobs that ran together.
func (tr *laneTrial) mostAtOnce(name string) (most int) {
	runs := tr.runsOf(name)
	for _, r := range runs {
		together := 0
		for _, other := range runs {
			if other.start <= r.start && r.start < other.end {
				together++
			}
		}
		most = max(most, together)
	}
	return most
}
