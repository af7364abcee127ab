package backlog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/backlog"
)

func TestABatchThatWasAloneKeepsItsPlaceWhenOtherWorkComes(t *testing.T) {
	for name, c := range map[string]struct {
		taken       int // of its items, by workers that are still on them
		later, want string
	}{
		"before a batch":            {0, "m2", "m1.0 m2.0 m1.1 m2.1 m1.2 m2.2"},
		"before a call":             {0, "c1 c2", "m1.0 c1 m1.1 c2 m1.2"},
		"running, beside a batch":   {1, "m2", "m2.0 m2.1 m2.2 m1.2 m1.1"},
		"running, beside the queue": {1, "q1 q2", "q1 q2 m1.2 m1.1"},
		"with nothing left":         {3, "m2 c", "c m2.0 m2.1 m2.2"},
	} {
		d := newDesk(backlog.Config{})
		d.add(lane{}, new(group), "m1")
		held := make([]ticket, c.taken)
		for i := range held {
			d.take(&held[i])
		}
		d.add(lane{}, new(group), c.later)
		assert.Equal(t, c.want, d.drain(), name)
		assert.True(t, d.Drained(), name)
	}
}

func TestABatchThatWasAloneOwesNothingForThatTime(t *testing.T) {
	d := newDesk(backlog.Config{})
	d.add(lane{}, new(group), "m1")
	var held ticket
	d.take(&held)
	d.now += time.Hour
	d.Finish(&held)
	d.add(lane{}, nil, "c1 c2 c3")
	assert.NotContains(t, d.drain(), "c1 c2")
}

func TestABatchThatIsAloneCanBeDropped(t *testing.T) {
	for name, drop := range map[string]func(*desk, *group) []backlog.Dropped[string]{
		"with its group": func(d *desk, g *group) []backlog.Dropped[string] { return d.Drop(g, false) },
		"with all":       func(d *desk, _ *group) []backlog.Dropped[string] { return d.DropAll() },
	} {
		d, g := newDesk(backlog.Config{}), new(group)
		d.add(lane{}, g, "m")
		d.take(new(ticket))
		assert.Equal(t, []backlog.Dropped[string]{{Job: "m", Items: 2, Item: 1}}, drop(d, g), name)
		assert.False(t, d.Runnable(), name)
		assert.True(t, g.Empty(), name)
	}
}

func TestABatchThatComesAloneOwesNothingForEarlierOnes(t *testing.T) {
	d, earlier := newDesk(backlog.Config{}), new(group)
	d.add(lane{}, earlier, "m c")
	var held ticket
	d.take(&held)
	d.now += time.Hour
	d.Finish(&held)
	d.Drop(earlier, false)
	d.drain()

	d.add(lane{}, new(group), "m c1 c2")
	assert.Equal(t, "m.0 c1 m.1 c2 m.2", d.drain())
}
