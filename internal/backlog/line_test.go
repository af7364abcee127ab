package backlog_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/backlog"
)

const (
	never          = backlog.Never
	present        = time.Minute
	callerPatience = 100 * time.Millisecond
)

type (
	namedLine = backlog.Line[string]
	namedCall = backlog.Call[string]
)

// lateEnding is a job that started when its caller had a millisecond left, and took five.
func lateEnding(ended time.Duration, hasDeadline bool) backlog.Ending {
	left := ended - 4*time.Millisecond
	e := backlog.Ending{Arrived: left - callerPatience, Started: left - time.Millisecond, Ended: ended, Left: left, Deadline: never}
	if hasDeadline {
		e.Deadline = left
	}
	return e
}

// learnLately has l learn one ending every 5 ms, for the 60 ms before the present.
func learnLately(l *namedLine, ending func(ended time.Duration) backlog.Ending) {
	for ended := present - 60*time.Millisecond; ended <= present; ended += 5 * time.Millisecond {
		l.Learn(ending(ended))
	}
}

// overloadedLine asks, at present, for a margin of about a quarter of callerPatience.
func overloadedLine(deadlines bool) *namedLine {
	l := new(namedLine)
	learnLately(l, func(ended time.Duration) backlog.Ending { return lateEnding(ended, deadlines) })
	return l
}

func TestLineServesTheEarliestCallThatIsNotTooLate(t *testing.T) {
	call := func(name string, ageMs, patienceMs int) namedCall {
		c := namedCall{Value: name, Arrived: present - time.Duration(ageMs)*time.Millisecond, Deadline: never, Cancellable: true}
		if patienceMs > 0 {
			c.Deadline = c.Arrived + time.Duration(patienceMs)*time.Millisecond
		}
		return c
	}
	for name, row := range map[string]struct {
		line            *namedLine
		calls           []namedCall
		served, refused []string
	}{
		"nothing wasted":         {new(namedLine), []namedCall{call("a", 99, 100), call("b", 0, 100)}, []string{"a", "b"}, nil},
		"near their deadlines":   {overloadedLine(true), []namedCall{call("a", 99, 100), call("b", 90, 100), call("c", 50, 100), call("d", 0, 100)}, []string{"c", "d", "b", "a"}, []string{"a", "b"}},
		"all too late":           {overloadedLine(true), []namedCall{call("a", 99, 100), call("b", 98, 100)}, []string{"b", "a"}, []string{"a"}},
		"other deadlines":        {overloadedLine(true), []namedCall{call("a", 900, 1000), call("b", 99, 0), call("c", 5, 10), call("d", 0, 100)}, []string{"a", "b", "c", "d"}, nil},
		"likely to hang up":      {overloadedLine(false), []namedCall{call("a", 200, 0), call("b", 90, 1000), call("c", 50, 0)}, []string{"c", "b", "a"}, nil},
		"has outwaited the rest": {overloadedLine(false), []namedCall{call("a", 400, 0), call("b", 90, 0), call("c", 50, 0)}, []string{"a", "c", "b"}, nil},
		"uncancellable":          {overloadedLine(false), []namedCall{call("a", 95, 0), {Value: "b"}, call("c", 90, 0), call("d", 0, 0)}, []string{"b", "d", "c", "a"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			drain := func(shedding bool) (served, refused []string) {
				for i := range row.calls {
					row.line.Push(&row.calls[i])
				}
				for row.line.Len() > 0 {
					if shedding {
						if c := row.line.PassedOver(present); c != nil {
							refused = append(refused, c.Value)
							continue
						}
					}
					served = append(served, row.line.Pop(present).Value)
				}
				return served, refused
			}
			served, _ := drain(false)
			assert.Equal(t, row.served, served)
			_, refused := drain(true)
			assert.Equal(t, row.refused, refused)
		})
	}
}

func TestLineIsOverloadedOnlyByJobsThatStartedTooLate(t *testing.T) {
	for name, row := range map[string]struct {
		change     func(*backlog.Ending)
		overloaded bool
	}{
		"the caller hung up":                   {func(*backlog.Ending) {}, true},
		"its deadline passed unnoticed":        {func(e *backlog.Ending) { e.Deadline, e.Left = e.Left, never }, true},
		"the job ended with its context":       {func(e *backlog.Ending) { e.Left = e.Ended }, true},
		"it cost only the worker's rebuilding": {func(e *backlog.Ending) { e.Started, e.Left, e.Lost = e.Ended, e.Ended, time.Second }, true},
		"the caller stayed":                    {func(e *backlog.Ending) { e.Left = never }, false},
		"the call had not waited":              {func(e *backlog.Ending) { e.Arrived, e.Left = e.Started, e.Ended+1 }, false},
		"the job outlasted all its patience":   {func(e *backlog.Ending) { e.Arrived = e.Started - time.Millisecond }, false},
	} {
		var l namedLine
		learnLately(&l, func(ended time.Duration) backlog.Ending {
			e := lateEnding(ended, false)
			row.change(&e)
			return e
		})
		assert.Equal(t, row.overloaded, l.Overloaded(present), name)
	}
}

func TestLineToleratesAStrayWastedJob(t *testing.T) {
	var l namedLine
	for i := range 10000 {
		e := lateEnding(present+time.Duration(i)*time.Millisecond/2, true)
		if i%2000 != 0 {
			e.Left, e.Deadline = never, never
		}
		l.Learn(e)
		require.False(t, l.Overloaded(e.Ended))
	}
}

func TestLineNeedsTheTimeOnlyForCancellableCallsWhileItRemembersWaste(t *testing.T) {
	l := overloadedLine(true)
	l.Push(&namedCall{})
	assert.False(t, l.NeedsTime())
	l.Push(&namedCall{Cancellable: true, Deadline: never})
	assert.True(t, l.NeedsTime())
	assert.True(t, l.Overloaded(present+10*callerPatience))
	assert.False(t, l.Overloaded(present+50*callerPatience))
	assert.False(t, l.NeedsTime())
}

func TestLineLosesNoCallWhateverItLearns(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	var l namedLine
	var waiting []*namedCall
	var now time.Duration
	leave := func(c *namedCall) {
		i := slices.Index(waiting, c)
		require.GreaterOrEqual(t, i, 0)
		require.False(t, c.Waiting())
		waiting = slices.Delete(waiting, i, i+1)
	}
	for range 20000 {
		now += upTo(5 * time.Millisecond)
		switch step := r.IntN(8); {
		case step < 3 || len(waiting) == 0:
			c := &namedCall{Arrived: now, Deadline: []time.Duration{never, now + upTo(callerPatience)}[r.IntN(2)], Cancellable: r.IntN(8) > 0}
			l.Push(c)
			waiting = append(waiting, c)
		case step == 3:
			c := waiting[r.IntN(len(waiting))]
			l.Remove(c)
			leave(c)
		case step == 4:
			if c := l.PassedOver(now); c != nil {
				require.True(t, c.Cancellable && c.Deadline != never && l.Len() > 0)
				leave(c)
			}
		case step == 5:
			l.Learn(lateEnding(now, r.IntN(2) == 0))
		default:
			c := l.Pop(now)
			for _, earlier := range waiting[:slices.Index(waiting, c)] {
				require.True(t, earlier.Cancellable, "an uncancellable call keeps its place")
			}
			leave(c)
		}
		require.Len(t, waiting, l.Len())
		if len(waiting) > 0 {
			require.Same(t, waiting[0], l.Front())
		}
	}
}

func BenchmarkLine(b *testing.B) {
	for name, l := range map[string]*namedLine{"in order": new(namedLine), "behind 100,000 passed over": overloadedLine(false)} {
		for range 100_000 {
			l.Push(&namedCall{Arrived: present - callerPatience, Deadline: never, Cancellable: true})
		}
		b.Run(name, func(b *testing.B) {
			c := &namedCall{Arrived: present, Deadline: never, Cancellable: true}
			for b.Loop() {
				l.Push(c)
				c = l.Pop(present)
				c.Arrived = present
				l.Learn(backlog.Ending{Arrived: present, Started: present, Ended: present, Left: never, Deadline: never})
			}
		})
	}
}
