package overload_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/overload"
)

// The callers of these tests stay for patience, and their jobs take job.
const patience, job = time.Second, 100 * time.Millisecond

// learn shows a detector jobs back to back, each like the sample, and returns when the last ends.
func learn(like overload.Sample) (d *overload.Detector, now time.Duration) {
	d = new(overload.Detector)
	for range 50 {
		shift := func(moment time.Duration) time.Duration { return moment + min(now, overload.Never-moment) }
		d.Learn(overload.Sample{
			Arrived: shift(like.Arrived), Started: shift(like.Started), Ended: shift(like.Ended),
			Left: shift(like.Left), Deadline: shift(like.Deadline),
		})
		now += like.Ended - like.Started
	}
	return d, now + like.Started
}

// wasted is a job whose caller leaves halfway through.
func wasted(deadline time.Duration) overload.Sample {
	return overload.Sample{Started: patience - job/2, Ended: patience + job/2, Left: patience, Deadline: deadline}
}

func TestOnlyJobsThatAnEarlierStartWouldHaveSavedAreWaste(t *testing.T) {
	for name, s := range map[string]overload.Sample{
		"in time after a long wait": {Started: patience - job, Ended: patience, Left: overload.Never, Deadline: patience},
		"never waited":              {Ended: job, Left: job / 2, Deadline: overload.Never},
		"longer than its patience":  {Started: job, Ended: 2 * patience, Left: patience, Deadline: patience},
	} {
		d, _ := learn(s)
		assert.False(t, d.Remembers(), name)
	}
	d, now := learn(wasted(patience))
	assert.True(t, d.Active(now))
	assert.Equal(t, patience, d.Patience())
}

func TestWhatWasLearnedFades(t *testing.T) {
	d, now := learn(wasted(patience))
	assert.False(t, d.Active(now+100*patience))
	assert.False(t, d.Remembers())
}

func TestVerdicts(t *testing.T) {
	const never = overload.Never / 2
	for name, row := range map[string]struct {
		othersDeadline, age, deadline time.Duration
		want                          overload.Verdict
	}{
		"fresh":                       {patience, 0, patience, overload.InTime},
		"near its deadline":           {patience, patience - job, patience, overload.NearDeadline},
		"with a distant deadline":     {patience, patience - job, never, overload.InTime},
		"as old as those who hang up": {never, patience - job, never, overload.Late},
		"far more patient than those": {never, 4 * patience, never, overload.InTime},
	} {
		d, now := learn(wasted(row.othersDeadline))
		arrived := now - row.age
		assert.Equal(t, row.want, d.Judge(overload.Caller{Arrived: arrived, Deadline: arrived + row.deadline}, now), name)
	}
}

type place = overload.Place[string]

// lineOf has a caller for each name. Those whose names begin with "late" are, at now.
func lineOf(now time.Duration, names ...string) (line *overload.Line[string], places []*place) {
	line = new(overload.Line[string])
	for _, name := range names {
		p := &place{Value: name, Cancellable: true, Caller: overload.Caller{Arrived: now}}
		if strings.HasPrefix(name, "late") {
			p.Arrived -= patience - job
		}
		p.Deadline = p.Arrived + patience
		line.Push(p)
		places = append(places, p)
	}
	return line, places
}

func TestALineServesTheEarliestInTimeAndThenTheNewest(t *testing.T) {
	d, now := learn(wasted(patience))
	line, _ := lineOf(now, "late 1", "late 2", "fresh 1", "fresh 2")
	for i, want := range []string{"fresh 1", "fresh 2", "late 2", "late 1"} {
		p, inTime := line.Next(d, now)
		require.Equal(t, want, p.Value)
		require.Equal(t, i < 2, inTime)
		line.Remove(p)
	}
	assert.Zero(t, line.Len())
}

func TestACallerThatIsPassedOverKeepsItsPlaceInTheOrderOfArrival(t *testing.T) {
	d, now := learn(wasted(patience))
	line, _ := lineOf(now, "late", "fresh")
	line.Next(d, now)
	assert.Equal(t, "late", line.Front().Value)
	assert.Equal(t, []string{"late", "fresh"}, slices.Collect(line.All()))
}

func TestACallerThatIsKeptGoesAheadOfThoseThatPassedIt(t *testing.T) {
	d, now := learn(wasted(patience))
	line, places := lineOf(now, "late 1", "late 2", "fresh")
	line.Next(d, now)
	line.Keep(places[1])
	p, _ := line.Next(d, now)
	assert.Equal(t, "late 2", p.Value)
}
