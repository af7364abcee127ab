package roster_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/roster"
)

// A crew is a Roster on a clock that the test moves.
type crew struct {
	roster.Roster
	now time.Duration
}

func newCrew(size int, cfg roster.Config) *crew {
	c := new(crew)
	cfg.Now = func() time.Duration { return c.now }
	c.Init(size, cfg)
	return c
}

func all(next func() *roster.Member) (members []*roster.Member) {
	for m := next(); m != nil; m = next() {
		members = append(members, m)
	}
	return members
}

func (c *crew) add(demand int) []*roster.Member {
	return all(func() *roster.Member { return c.Add(demand) })
}

// staffed returns a crew whose members all serve.
func staffed(size int) (*crew, []*roster.Member) {
	c := newCrew(size, roster.Config{})
	members := c.add(0)
	for _, m := range members {
		c.Ready(m)
	}
	return c, members
}

func (c *crew) fail(m *roster.Member) (hopeless bool) {
	defer c.Remove(m)
	return c.Fail(m)
}

func TestHowManyAreAdded(t *testing.T) {
	for name, c := range map[string]struct {
		cfg                roster.Config
		size, demand, want int
	}{
		"all, with no demand":        {roster.Config{}, 5, 0, 5},
		"the floor, with no demand":  {roster.Config{OnDemand: true, Floor: 2}, 5, 0, 2},
		"no floor above the size":    {roster.Config{OnDemand: true, Floor: 9}, 5, 0, 5},
		"one for each job":           {roster.Config{OnDemand: true}, 5, 3, 3},
		"the floor counts toward it": {roster.Config{OnDemand: true, Floor: 2}, 5, 3, 3},
		"no more than the size":      {roster.Config{OnDemand: true}, 5, 100, 5},
		"none at size 0":             {roster.Config{OnDemand: true, Floor: 2}, 0, 100, 0},
	} {
		assert.Len(t, newCrew(c.size, c.cfg).add(c.demand), c.want, name)
	}
}

func TestASeatIsFreeOnlyOnceItsMemberIsRemoved(t *testing.T) {
	c, members := staffed(2)
	c.Replace(members[0])
	require.Empty(t, c.add(0))
	c.Remove(members[0])
	assert.Len(t, c.add(0), 1)
	assert.EqualValues(t, 1, c.Replaced())
}

func TestAShrinkDismissesThoseNotReadyAndReplacesNobody(t *testing.T) {
	c, members := staffed(2)
	c.Resize(4)
	starting := c.add(0)
	c.Resize(1)
	c.DismissStarting()
	assert.ElementsMatch(t, starting, c.Changed())
	require.Equal(t, 1, c.Surplus())
	c.Replace(members[0])
	assert.Zero(t, c.Surplus())
	assert.Zero(t, c.Replaced())
}

func TestCallsHaveHopeWhileAnyMemberLivesOrMakesItsFirstAttempt(t *testing.T) {
	c := newCrew(3, roster.Config{})
	members := c.add(0)
	require.False(t, c.fail(members[0]))
	require.Len(t, c.add(0), 1, "a probe, which is no hope")
	require.False(t, c.fail(members[1]))
	assert.True(t, c.fail(members[2]))
}

func TestInAnOutageOneMemberProbesWithBackoffAndItsSuccessStartsTheRest(t *testing.T) {
	c := newCrew(100, roster.Config{})
	for _, m := range c.add(0) {
		c.fail(m)
	}
	for most := 20 * time.Millisecond; c.now < time.Minute; most = min(2*most, 2*time.Second) {
		probes := c.add(0)
		require.Len(t, probes, 1)
		require.LessOrEqual(t, probes[0].Backoff, most)
		require.GreaterOrEqual(t, probes[0].Backoff, most*3/4)
		c.now += probes[0].Backoff
		c.fail(probes[0])
	}
	c.Ready(c.Add(0))
	assert.Len(t, c.add(0), 99)
}

func TestAnOutageThatNobodyHasTriedForLongIsForgotten(t *testing.T) {
	c := newCrew(4, roster.Config{OnDemand: true})
	c.fail(c.Add(1))
	c.now += time.Minute
	assert.Len(t, c.add(4), 4)
}

func TestJitterStaysWithinAQuarterBelowTheLimit(t *testing.T) {
	var drawn []int
	for range 1000 {
		drawn = append(drawn, roster.Jitter(20))
	}
	slices.Sort(drawn)
	assert.Equal(t, []int{15, 16, 17, 18, 19, 20}, slices.Compact(drawn))
}

func TestOnlyThoseBeyondKeepAreUnneeded(t *testing.T) {
	c := newCrew(10, roster.Config{OnDemand: true, Keep: 2})
	for _, m := range c.add(6) {
		c.Ready(m)
	}
	for idle, want := range map[int]int{0: 0, 3: 3, 6: 4} {
		assert.Equal(t, want, c.Unneeded(idle), idle)
	}
}

func TestAtMostSizeAreWrittenOffAndTheNextWhenOneGoes(t *testing.T) {
	c, members := staffed(1)
	c.Stalled(members[0])
	require.Equal(t, roster.WrittenOff, members[0].Phase())
	second := c.Add(0)
	c.Ready(second)
	c.Stalled(second)
	require.Equal(t, roster.Serving, second.Phase())
	c.Remove(members[0])
	assert.Equal(t, roster.WrittenOff, second.Phase())
}

func TestASuccessorStandsByUntilItsPredecessorLeaves(t *testing.T) {
	c, old := staffed(1)
	successor := c.AddSuccessor(old[0])
	require.False(t, old[0].Dismissed())
	c.Ready(successor)
	require.Equal(t, old, c.Changed())
	require.Equal(t, roster.Standby, successor.Phase())
	c.Replace(old[0])
	assert.Equal(t, roster.Serving, successor.Phase())
	assert.Equal(t, 1, c.Seated())
}

func TestAFailedSuccessorCostsNoMember(t *testing.T) {
	c, old := staffed(2)
	require.False(t, c.fail(c.AddSuccessor(old[0])))
	assert.False(t, slices.ContainsFunc(old, (*roster.Member).Dismissed))
	assert.Nil(t, c.Add(0))
}

func TestAnotherMemberProbesWhenOneHangs(t *testing.T) {
	c := newCrew(2, roster.Config{})
	for _, m := range c.add(0) {
		c.fail(m)
	}
	probe := c.Add(0)
	require.Nil(t, c.Add(0))
	c.Hung(probe)
	assert.True(t, c.fail(c.Add(0)), "and calls do not wait for the one that hangs")
}

func TestAShrinkTakesASuccessorWithItsPredecessor(t *testing.T) {
	c, old := staffed(2)
	successor := c.AddSuccessor(old[0])
	c.Resize(1)
	c.Leave(old[0])
	assert.Equal(t, roster.Leaving, successor.Phase())
}
