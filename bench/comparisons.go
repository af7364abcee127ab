package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tunny/tunny"
)

// Notes that also change what a contender does.
const (
	cancellable   = "cancellable context"
	largeMessages = "64 KiB messages"
	unbuffered    = "queue of 0"
)

const longJob = 100 * time.Microsecond

// withJobs returns each shape with jobs of 0, 1 µs and 100 µs.
func withJobs(shapes ...shape) (all []shape) {
	for _, job := range []time.Duration{0, time.Microsecond, longJob} {
		for _, s := range shapes {
			s.job = job
			all = append(all, s)
		}
	}
	return all
}

// withProcs returns each shape with GOMAXPROCS 1 and 16.
func withProcs(shapes ...shape) (all []shape) {
	for _, procs := range []int{1, 16} {
		for _, s := range shapes {
			s.procs = procs
			all = append(all, s)
		}
	}
	return all
}

func everyOption() []tunny.Option {
	return []tunny.Option{
		tunny.WithQueueSize(64), tunny.WithMaxWaiting(1000), tunny.WithShedding(), tunny.WithJobTimeout(time.Minute),
		tunny.WithIdleTimeout(time.Minute, 1), tunny.WithMaxJobs(100_000), tunny.WithMaxAge(time.Minute),
		tunny.WithErrorHandler(check), tunny.WithObserver(func(context.Context, tunny.JobInfo) {}),
	}
}

func comparisons() (all []comparison) {
	add := func(path string, blocking bool, shapes []shape, ours contender, peers []contender, references ...contender) {
		for _, s := range shapes {
			c := comparison{path, s, ours, peers, references}
			if s.job == longJob {
				c.references = []contender{allCores(blocking)}
			}
			all = append(all, c)
		}
	}
	one := func(c contender) []contender { return []contender{c} }
	noted := func(note string, shapes ...shape) []shape {
		shapes = slices.Clone(shapes)
		for i := range shapes {
			shapes[i].note = note
		}
		return shapes
	}

	alone, saturated, wide := shape{callers: 1, workers: 10}, shape{callers: 64, workers: 2}, shape{callers: 64, workers: 64}
	calls := append(withJobs(alone, saturated, wide), shape{callers: 64, workers: 2, job: longJob, uneven: true})
	add("classic Process", true, calls, ourClassic(callProcess), one(jeffailClassic(callProcess)), pingPong, bareExchange)
	add("ProcessCtx", true, calls, ourClassic(callProcessCtx), one(jeffailClassic(callProcessCtx)), pingPong, bareExchange)
	add("ProcessTimed", true, calls, ourClassic(callProcessTimed), one(jeffailClassic(callProcessTimed)), pingPong, bareExchange)

	sizes := []shape{{callers: 1, workers: 16384}, {callers: 16384, workers: 16384}, {callers: 10_000, workers: 2}, {callers: 100_000, workers: 2}}
	add("Process", true, slices.Concat(calls, sizes, withProcs(alone, saturated)), ourProcess(), roundTripPeers, pingPong, bareExchange)
	add("Process", true, noted("a deadline each", alone, saturated), ourProcessWithDeadline, one(jeffailClassic(withFreshDeadline(callProcessCtx))))
	add("Process", true, noted("1 KiB payloads", alone, saturated), ourKibibyte, kibibytePeers)
	add("Process", true, noted("every option but inline", alone, saturated), ourProcess(everyOption()...), one(jeffailClassic(callProcessTimed)))
	add("inline Process", true, calls, ourProcess(tunny.WithInline()), append(one(puddleAcquire), roundTripPeers...), semaphoreAcquire)

	few, many := shape{callers: 1, workers: 2}, shape{callers: 1, workers: 100}
	crowded, both := shape{callers: 64, workers: 2}, shape{callers: 64, workers: 100}
	unevenly := shape{callers: 1, workers: 2, job: longJob, uneven: true}
	queued := append(withJobs(few, many, crowded, both), unevenly)
	add("Go", false, slices.Concat(queued, withProcs(few, both)), ourGo, goPeers, plainGoroutines, plainChannel)
	add("Group", false, []shape{few, many}, ourGroup, goPeers)
	add("Submit", false, append(queued, noted(cancellable, few)...), ourSubmit, one(pondSubmit))
	add("Process and Go", false, []shape{crowded, both}, ourMixed, one(pondMixed))
	add("grpool", false, append(queued, noted(unbuffered, few)...), ourGrpool, one(ivpusicGrpool), plainChannel)

	batch := func(s shape, items int) shape {
		s.items = items
		return s
	}
	slowTail := shape{callers: 1, workers: 2, job: longJob, items: 1000, slowTail: true}
	add("Map", false, slices.Concat(withJobs(batch(few, 1000), batch(many, 1000)), []shape{
		batch(unevenly, 1000), slowTail, batch(few, 3), batch(few, 1_000_000), batch(many, 1_000_000), batch(few, 10_000_000), batch(crowded, 1000),
	}, withProcs(batch(many, 1_000_000))), ourMap, one(concMap))
	add("Stream", false, slices.Concat(withJobs(few, many), []shape{unevenly, slowTail, batch(few, 3)}, withProcs(few)), ourStream, streamPeers)
	add("pool per request", false, []shape{{callers: 1, workers: 4, items: 8}, {callers: 1, workers: 100, items: 8}}, ourPerRequest, perRequestPeers)

	add("oteltunny", true, []shape{alone, saturated}, ourProcessWithMetrics, one(contender{"no metrics", ourProcess().open}))
	add("remote", true, append([]shape{alone, wide}, noted(largeMessages, alone)...), ourCluster(ourName, 1, 0), one(plainGRPC))
	for _, nodes := range []int{2, 4, 8} {
		const nap = 5 * time.Millisecond
		s := shape{callers: 128, workers: 4, minCalls: 4, note: fmt.Sprintf("%d nodes, sleeping %v", nodes, nap)}
		add("remote nodes", true, []shape{s}, ourCluster(ourName, nodes, nap), one(ourCluster("1 node", 1, nap)))
	}
	return all
}
