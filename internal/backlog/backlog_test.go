package backlog_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/backlog"
)

type (
	ticket = backlog.Ticket[string, struct{}]
	waiter = backlog.Waiter[string, struct{}]
	group  = backlog.Group[string, struct{}]
	lane   = backlog.Lane
)

// A desk is a Backlog on a clock that the test moves. Its jobs are names.
type desk struct {
	backlog.Backlog[string, struct{}]
	now   time.Duration
	reads int
}

func newDesk(cfg backlog.Config) *desk {
	d := new(desk)
	cfg.Now = func() time.Duration {
		d.reads++
		return d.now
	}
	d.Init(cfg)
	return d
}

// add gives l the work named by each word. A name that begins with c is a call, with q a
// queued job, and with m a batch of three items.
func (d *desk) add(l lane, g *group, names string) {
	for name := range strings.FieldsSeq(names) {
		switch name[0] {
		case 'c':
			d.PushCall(&waiter{Job: name}, l, false, 0, backlog.Never)
		case 'q':
			d.Enqueue(&name, l, g)
		default:
			d.PushBatch(&backlog.Batch[string, struct{}]{Job: name}, 3, l, g, false, 0, backlog.Never)
		}
	}
}

// take finishes t, and returns its next job or "".
func (d *desk) take(t *ticket) (name string) {
	if _, ok := d.Next(t, &name); ok && t.OfBatch() {
		name += fmt.Sprint(".", t.Item)
	}
	return name
}

// drain runs all that may start on one worker. A name with a + takes 3 s, and others 1 s.
func (d *desk) drain() string {
	var t ticket
	var order []string
	for name := d.take(&t); name != ""; name = d.take(&t) {
		order = append(order, name)
		d.now += time.Duration(1+2*strings.Count(name, "+")) * time.Second
	}
	return strings.Join(order, " ")
}

func TestWhoRunsNextOnOneWorker(t *testing.T) {
	type work struct {
		lane  lane
		names string
	}
	a, b := lane{Key: "a"}, lane{Key: "b"}
	for name, c := range map[string]struct {
		work []work
		want string
	}{
		"calls in order":       {[]work{{a, "c1 c2 c3"}}, "c1 c2 c3"},
		"queued jobs in order": {[]work{{a, "q1 q2 q3"}}, "q1 q2 q3"},
		"classes in turn":      {[]work{{a, "c1 c2 q1 q2 m"}}, "c1 q1 m.0 c2 q2 m.1 m.2"},
		"classes by time":      {[]work{{a, "q1+ q2+ c1 c2 c3 c4"}}, "q1+ c1 c2 c3 q2+ c4"},
		"batches by time":      {[]work{{a, "m+ m"}}, "m+.0 m.0 m.1 m+.1 m.2 m+.2"},
		"keys in turn":         {[]work{{a, "q1 q2 q3"}, {b, "c1 c2"}}, "q1 c1 q2 c2 q3"},
		"keys by time":         {[]work{{a, "q1+ q2+"}, {b, "c1 c2 c3 c4"}}, "q1+ c1 c2 c3 q2+ c4"},
		"priority first": {
			[]work{{a, "c1"}, {lane{Key: "a", Priority: -1}, "c2"}, {lane{Key: "b", Priority: 7}, "q1 q2"}},
			"q1 q2 c1 c2",
		},
		"order of acceptance under a limit of 1": {[]work{{lane{Limit: 1}, "q1 c1 q2 m1 c2 m2 q3"}}, "q1 c1 q2 m1.0 m1.1 m1.2 c2 m2.0 m2.1 m2.2 q3"},
	} {
		d := newDesk(backlog.Config{Lanes: true})
		for _, w := range c.work {
			d.add(w.lane, new(group), w.names)
		}
		assert.Equal(t, c.want, d.drain(), name)
		assert.True(t, d.Drained(), name)
	}
}

func TestAKeyThatWasIdleHasSavedUpNothing(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true})
	d.add(lane{Key: "busy"}, nil, strings.Repeat("q ", 103))
	var held ticket
	for range 100 {
		d.take(&held)
		d.now += time.Second
	}
	d.Finish(&held)
	d.add(lane{Key: "idle"}, nil, "c c c c")
	assert.NotContains(t, d.drain(), "c c c")
}

func TestAnEndlessSupplyOfNewKeysStarvesNoOldOne(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true})
	d.add(lane{Key: "old"}, nil, "q q q")
	var held ticket
	served := 0
	for i := range 100 {
		d.add(lane{Key: fmt.Sprint(i)}, nil, "c")
		served += strings.Count(d.take(&held), "q")
		d.now += time.Second
	}
	assert.Equal(t, 3, served)
}

func TestALimitHoldsBackItsKeyAtEveryPriorityAndNoOther(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true})
	d.add(lane{Key: "a", Limit: 2}, nil, "q1 q2")
	d.add(lane{Key: "a", Limit: 2, Priority: 1}, nil, "q3")
	d.add(lane{Key: "b", Priority: -1}, nil, "q4")
	require.Equal(t, 3, d.Demand())
	var held [4]ticket
	for i, want := range []string{"q3", "q1", "q4", ""} {
		require.Equal(t, want, d.take(&held[i]))
	}
	assert.Equal(t, "q2", d.take(&held[0]))
}

func TestWhatAStrandedJobHoldsBackDoesNotKeepTheBacklogFromDraining(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true})
	d.add(lane{Limit: 1}, nil, "q1 q2")
	var held ticket
	d.take(&held)
	require.False(t, d.Drained())
	d.Strand(&held)
	assert.True(t, d.Drained())
}

func TestEachFloodLeavesRoomForTheNextLane(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true, QueueSize: 16})
	var got []int
	for i := range 7 {
		l, n := lane{Key: fmt.Sprint(i)}, 0
		for ; d.HasRoom(l, 0); n++ {
			d.add(l, nil, "q")
		}
		got = append(got, n)
	}
	assert.Equal(t, []int{16, 8, 4, 2, 1, 1, 0}, got)
}

func TestBlockedProducersAreAdmittedInOrderEachWhenTheLastHasResumed(t *testing.T) {
	d := newDesk(backlog.Config{QueueSize: 2})
	d.add(lane{}, nil, "q1 q2")
	first, second := &waiter{Job: "q3"}, &waiter{Job: "q4"}
	d.Block(first, lane{}, nil)
	d.Block(second, lane{}, nil)
	require.Nil(t, d.Released())
	var held ticket
	d.take(&held)
	d.take(&held)
	require.Same(t, first, d.Released())
	require.True(t, first.MustResume())
	require.Nil(t, d.Released())
	d.Resume()
	require.Same(t, second, d.Released())
	assert.Equal(t, "q3 q4", d.drain())
}

func TestAStreakEndsAtARivalAndAtAnotherGroup(t *testing.T) {
	for name, c := range map[string]struct {
		rival func(*desk)
		want  int
	}{
		"none":             {func(*desk) {}, 3},
		"a call":           {func(d *desk) { d.add(lane{}, nil, "c") }, 0},
		"a batch":          {func(d *desk) { d.add(lane{}, new(group), "m") }, 0},
		"a full queue":     {func(d *desk) { d.Block(new(waiter), lane{}, nil) }, 0},
		"a later group's":  {func(d *desk) { d.add(lane{}, new(group), "q") }, 3},
		"another's streak": {func(d *desk) { d.take(new(ticket)) }, 2},
	} {
		d := newDesk(backlog.Config{})
		d.add(lane{}, nil, "q0 q1 q2 q3 q4")
		var held ticket
		d.take(&held) // a group's first run has room for one job
		d.take(&held)
		c.rival(d)
		taken := 0
		for job := ""; held.Continue(&job); {
			taken++
		}
		assert.Equal(t, c.want, taken, name)
	}
}

func TestANewKeyGoesBeforeOneThatHadTheWorkersToItself(t *testing.T) {
	d := newDesk(backlog.Config{Lanes: true})
	d.add(lane{Key: "old"}, nil, "q1 q2")
	require.Equal(t, "q1", d.take(new(ticket)))
	d.add(lane{Key: "new"}, nil, "q3")
	assert.Equal(t, "q3", d.take(new(ticket)))
}

func TestABatchsTurnEndsSoonAfterItsItemsGetSlow(t *testing.T) {
	d := newDesk(backlog.Config{})
	for range 2 {
		d.PushBatch(new(backlog.Batch[string, struct{}]), 10_000, lane{}, new(group), false, 0, backlog.Never)
	}
	var held ticket
	for _, c := range []struct{ quick, mostSlow int }{{1000, 32}, {0, 1}, {3, 8}} {
		d.take(&held)
		for range c.quick {
			require.True(t, held.Continue(nil))
		}
		slow := 1
		for d.now += time.Second; held.Continue(nil); d.now += time.Second {
			slow++
		}
		assert.LessOrEqual(t, slow, c.mostSlow, "after %d quick items", c.quick)
	}
}

func TestAProducerThatAWorkerTookHoldsUpNoOther(t *testing.T) {
	d := newDesk(backlog.Config{})
	producer := &waiter{Job: "q"}
	d.Block(producer, lane{}, nil)
	require.Equal(t, "q", d.take(new(ticket)))
	require.Same(t, producer, d.Released())
	assert.False(t, producer.MustResume())
}

func TestTheRunsOfAnotherBacklogHoldNoneOfItsJobs(t *testing.T) {
	for _, prefix := range []string{"qa", "qb", "qc"} {
		d := newDesk(backlog.Config{})
		names := make([]string, 500)
		for i := range names {
			names[i] = fmt.Sprint(prefix, i)
		}
		d.add(lane{}, nil, strings.Join(names, " "))
		assert.Equal(t, strings.Join(names, " "), d.drain())
		d.ReleaseSpares()
	}
}

func TestWorkWithNoRivalReadsNoClock(t *testing.T) {
	for _, names := range []string{"c c c", "q q q", "m"} {
		d := newDesk(backlog.Config{})
		d.add(lane{}, new(group), names)
		require.NotEmpty(t, d.drain())
		assert.Zero(t, d.reads, names)
	}
}

func TestDropTakesOnlyWhatItsGroupStillHasWaiting(t *testing.T) {
	d := newDesk(backlog.Config{})
	var g group
	d.add(lane{}, &g, "q1 q2")
	d.add(lane{}, nil, "q3")
	d.add(lane{}, &g, "q4 m")
	var held ticket
	require.Equal(t, "q1", d.take(&held))
	assert.Equal(t, []backlog.Dropped[string]{{Job: "m", Items: 3}, {Job: "q2"}, {Job: "q4"}}, d.Drop(&g, false))
	assert.True(t, g.Empty())
	assert.Equal(t, "q3", d.drain())
}

func TestEveryJobIsTakenOrDroppedOnceWhateverIsDone(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		sparse := seed >= 200 // so that a batch is often solo, which other work or a count would end
		d := newDesk(backlog.Config{Lanes: !sparse && seed%2 == 0})
		var groups [3]group
		var held [4]ticket
		left := 0
		drop := func(dropped []backlog.Dropped[string]) {
			for _, one := range dropped {
				left -= max(1, one.Items)
			}
		}
		for range 500 {
			t1, g, key := &held[r.IntN(len(held))], &groups[r.IntN(len(groups))], r.IntN(4)
			d.now += time.Duration(r.IntN(1000))
			switch op := r.IntN(12); {
			case op < 4 && sparse && r.IntN(4) > 0:
			case op < 4:
				d.add(lane{Key: fmt.Sprint(key), Priority: r.IntN(2), Limit: key}, g, []string{"c", "q", "q q q", "m"}[op])
				left += []int{1, 1, 3, 3}[op]
			case op < 8 && d.take(t1) != "", op == 8 && t1.Continue(new(string)):
				left--
			case op == 9:
				d.Finish(t1)
			case op == 10:
				drop(d.Drop(g, true))
			case op == 11 && r.IntN(10) == 0:
				drop(d.DropAll())
			}
			if !sparse || r.IntN(4) == 0 {
				require.Equal(t, left, d.Waiting()+d.Queued(), "seed %d", seed)
			}
		}
		for i := range held {
			d.Finish(&held[i])
		}
		require.Len(t, strings.Fields(d.drain()), left, "seed %d", seed)
	}
}
