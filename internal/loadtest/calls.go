package loadtest

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Calls is a schedule, or its outcome.
type Calls []Call

// Offer makes each call at its time, whatever becomes of earlier ones. It returns
// a copy with the outcomes, once all have returned.
func (calls Calls) Offer(serve Server) Calls {
	calls = slices.Clone(calls)
	slices.SortStableFunc(calls, func(a, b Call) int { return cmp.Compare(a.At, b.At) })
	begin := time.Now()
	var callers sync.WaitGroup
	for i := range calls {
		time.Sleep(time.Until(begin.Add(calls[i].At)))
		callers.Go(func() { calls[i].offer(serve, begin) })
	}
	callers.Wait()
	return calls
}

// Each lets change alter every call, and returns calls.
func (calls Calls) Each(change func(*Call)) Calls {
	for i := range calls {
		change(&calls[i])
	}
	return calls
}

// Where returns the calls that match.
func (calls Calls) Where(match func(Call) bool) Calls {
	return slices.DeleteFunc(slices.Clone(calls), func(c Call) bool { return !match(c) })
}

// Failed returns the share of the calls that were not answered.
func (calls Calls) Failed() float64 {
	return 1 - float64(len(calls.Where(Call.Answered)))/float64(len(calls))
}

// Took returns a quantile of the time that the calls took, answered or not.
func (calls Calls) Took(quantile float64) time.Duration {
	sorted := slices.SortedFunc(slices.Values(calls), func(a, b Call) int { return cmp.Compare(a.Took, b.Took) })
	return sorted[int(quantile*float64(len(sorted)-1))].Took
}
