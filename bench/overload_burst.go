package main

import (
	"fmt"
	"strings"
	"time"
)

// A burst is requests that arrive at once at an idle service, and that it has time to answer.
type burst struct{ patience time.Duration }

// A queue that is tuned to the usual patience can hold the first, but not the second.
var bursts = []burst{{servicePatience}, {4 * servicePatience}}

// size fills three quarters of the time that the handler's own work leaves. The rest
// is for making the connections.
func (b burst) size(capacity float64) int {
	spare := b.patience - workBefore - workAfter
	return int(0.75 * spare.Seconds() * capacity)
}

// failures returns how many of the burst get no answer in time.
func (b burst) failures(s service, capacity float64) (failed int) {
	calls := requests(capacity, 0, b.patience).Burst(b.size(capacity), 0)
	for _, c := range s.offer(calls, b.patience) {
		if !c.Answered() {
			failed++
		}
	}
	return failed
}

func burstTable(capacity float64) string {
	names := []string{"Requests that fail in a burst"}
	for _, b := range bursts {
		names = append(names, fmt.Sprintf("%d at once, patience %v", b.size(capacity), b.patience))
	}
	var table strings.Builder
	table.WriteString(header(names...))
	for _, backend := range backends {
		cells := []string{backend.name}
		for _, b := range bursts {
			cells = append(cells, fmt.Sprint(b.failures(service{backend: backend}, capacity)))
		}
		table.WriteString(row(cells...))
	}
	return table.String()
}
