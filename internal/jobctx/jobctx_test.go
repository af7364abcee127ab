package jobctx_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/jobctx"
)

var (
	background = context.Background()
	errCause   = errors.New("the cause")
)

type key struct{}

func newOwner() *jobctx.Owner { return &jobctx.Owner{Table: jobctx.NewTable(), Worker: "worker"} }

func childOf(parent context.Context, o *jobctx.Owner) *jobctx.Context {
	return o.New(jobctx.Inherit(parent, jobctx.AsGiven), nil)
}

// spyContext counts the calls of Done.
type spyContext struct {
	context.Context
	asked *int
}

func (c spyContext) Done() <-chan struct{} {
	*c.asked++
	return c.Context.Done()
}

func TestAContextHasItsCallersValuesAndCause(t *testing.T) {
	caller, cancel := context.WithCancelCause(context.WithValue(background, key{}, 1))
	c := newOwner().New(caller, nil)
	assert.Equal(t, 1, c.Value(key{}))
	require.NoError(t, c.Err())
	cancel(errCause)
	assert.Equal(t, context.Canceled, c.Err())
	assert.Equal(t, errCause, context.Cause(c))
}

func TestAContextDoesNotAttachItselfUntilItIsAskedForDone(t *testing.T) {
	var asked int
	c := newOwner().New(spyContext{t.Context(), &asked}, nil)
	require.NoError(t, c.Err())
	require.Zero(t, asked)
	c.Done()
	assert.NotZero(t, asked)
}

func TestTheDeadlineIsTheEarlierOfTheCallersAndTheJobsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, cancel := context.WithTimeout(background, time.Minute)
		defer cancel()
		for _, own := range []time.Duration{time.Second, time.Hour} {
			deadline, _ := newOwner().New(caller, jobctx.NewLifeWithTimeout(caller, own, errCause)).Deadline()
			assert.Equal(t, min(own, time.Minute), time.Until(deadline))
		}
	})
}

func TestCallersWithOneDoneChannelShareALifeButNoValues(t *testing.T) {
	o := newOwner()
	first, second := o.New(context.WithValue(t.Context(), key{}, 1), nil), o.New(t.Context(), nil)
	assert.Equal(t, first.Done(), second.Done())
	assert.Nil(t, second.Value(key{}))
}

func TestALifeKeepsItsFirstCauseWhetherOrNotItWasAttached(t *testing.T) {
	for _, attached := range []bool{false, true} {
		life := jobctx.NewLife(t.Context())
		if attached {
			life.Context()
		}
		life.End(errCause)
		life.Finish()
		assert.Equal(t, errCause, context.Cause(life.Context()))
	}
}

func TestCloseEndsOnlyTheContextsOfCallersThatCanLeave(t *testing.T) {
	o := newOwner()
	attached, unattached, endless := o.New(t.Context(), nil), o.New(t.Context(), nil), o.New(background, nil)
	attached.Done()
	o.Table.Close(errCause)
	assert.Equal(t, errCause, context.Cause(attached))
	assert.Error(t, unattached.Err())
	assert.NoError(t, endless.Err())
}

func TestHaltEndsEveryContext(t *testing.T) {
	o := newOwner()
	contexts := []context.Context{o.New(t.Context(), nil), o.New(background, nil)}
	o.Table.Halt(errCause)
	for _, c := range contexts {
		<-c.Done()
		assert.Equal(t, errCause, context.Cause(c))
	}
}

func TestOnlyARunningJobAdopts(t *testing.T) {
	o := newOwner()
	parent, childless := o.New(background, nil), o.New(background, nil)
	assert.Equal(t, o.Worker, parent.Adopt())
	assert.True(t, parent.Returned())
	assert.False(t, childless.Returned())
	assert.Nil(t, parent.Adopt())
}

func TestTheAncestorIsTheNearestRunningJobOfThatTable(t *testing.T) {
	ours, theirs := newOwner(), newOwner()
	top := ours.New(background, nil)
	middle := childOf(top, ours)
	origin := childOf(middle, theirs)
	for _, want := range []*jobctx.Context{middle, top, nil} {
		got, descends := origin.Ancestor(ours.Table)
		require.Same(t, want, got)
		require.True(t, descends)
		if got != nil {
			got.Returned()
		}
	}
	_, descends := origin.Ancestor(jobctx.NewTable())
	assert.False(t, descends)
}

func TestWhatEndsTheWorkThatAJobOffers(t *testing.T) {
	caller, cancel := context.WithCancel(background)
	life := jobctx.NewLife(caller)
	job := newOwner().New(caller, life)
	asGiven, byFirstCaller := jobctx.Inherit(job, jobctx.AsGiven), jobctx.Inherit(job, jobctx.FirstCaller)
	detached := jobctx.Detach(byFirstCaller)
	life.Finish()
	assert.Error(t, asGiven.Err())
	assert.NoError(t, byFirstCaller.Err())
	cancel()
	assert.Error(t, byFirstCaller.Err())
	assert.NoError(t, detached.Err())
	assert.Same(t, job, jobctx.Origin(detached))
}

// opaqueContext hides its canceller, so its children end a moment after it does.
type opaqueContext struct{ context.Context }

func (opaqueContext) Value(any) any { return nil }

func TestErrIsNeverBehindTheCallers(t *testing.T) {
	for range 100 {
		caller, cancel := context.WithCancel(background)
		c := newOwner().New(opaqueContext{caller}, nil)
		c.Done()
		cancel()
		require.Equal(t, context.Canceled, c.Err())
	}
}
