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
	ownWorkers     = "workers from New"
	counting       = "one func that counts"
	cancellable    = "cancellable context"
	asksForDone    = "a deadline each, job asks for Done"
	largeMessages  = "64 KiB messages"
	unbuffered     = "queue of 0"
	withObserver   = "an observer"
	withJobTimeout = "a job timeout"
	withMaxAge     = "WithMaxAge"
	withReady      = "a Ready"
)

var optionsFor = map[string][]tunny.Option{
	unbuffered:     {tunny.WithQueueSize(0)},
	withObserver:   {tunny.WithObserver(observe)},
	withJobTimeout: {tunny.WithJobTimeout(time.Minute)},
	withMaxAge:     {tunny.WithMaxAge(time.Minute)},
}

var observe = func(context.Context, tunny.JobInfo) {}

// workByHand is the shape's job for a peer that lacks the option in its note. It does
// the least that the peer's user would write instead.
func (s shape) workByHand() func(i int) int {
	work := s.work()
	switch epoch := time.Now(); s.note {
	case withObserver:
		return func(i int) int {
			started := time.Since(epoch)
			out := work(i)
			observe(background, tunny.JobInfo{Run: time.Since(epoch) - started})
			return out
		}
	case withJobTimeout:
		return func(i int) int {
			_, cancel := context.WithTimeout(background, time.Minute)
			defer cancel()
			return work(i)
		}
	}
	return work
}

const (
	tinyJob  = 10 * time.Nanosecond
	shortJob = time.Microsecond
	longJob  = 100 * time.Microsecond
)

// headline returns the comparisons that have a goal, with only the contenders that it concerns.
func headline(all []comparison) (kept []comparison) {
	for _, c := range all {
		if c.shape.job == longJob {
			c.peers = c.peers[:1]
		} else {
			c.references = nil
		}
		if c.shape.goal != (goal{}) {
			kept = append(kept, c)
		}
	}
	return kept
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
			shapes[i] = shapes[i].noted(note)
		}
		return shapes
	}

	// busy asks that long jobs keep the cores as busy as they are with no pool.
	busy := func(s shape) shape { return s.taking(longJob).aiming(0.97, 1) }
	uneven := func(s shape) shape {
		s.uneven = true
		return busy(s)
	}

	alone, saturated := shape{callers: 1, workers: 10}, shape{callers: 64, workers: 2}
	wide, spare := shape{callers: 64, workers: 64}, shape{callers: 200, workers: 300}
	calls := func(oneCaller, workersToSpare, callersWaiting goal) []shape {
		shapes := []shape{alone, wide, spare, saturated}
		shapes[0].goal, shapes[1].goal, shapes[2].goal, shapes[3].goal = oneCaller, workersToSpare, workersToSpare, callersWaiting
		return shapes
	}
	classicCalls := calls(goal{1.7, 2}, goal{1.8, 2.3}, goal{1.2, 2})
	add("classic Process", true, slices.Concat(classicCalls, noted(ownWorkers, classicCalls...), []shape{saturated.taking(shortJob), busy(saturated)}),
		ourClassic(callProcess), one(jeffailClassic(callProcess)), pingPong, bareExchange)
	ctxGoal, timedGoal := goal{1.5, 2.3}, goal{1.8, 3}
	add("ProcessCtx", true, append(calls(ctxGoal, ctxGoal, ctxGoal), noted(ownWorkers, alone, spare)...), ourClassic(callProcessCtx), one(jeffailClassic(callProcessCtx)))
	add("ProcessTimed", true, append(calls(timedGoal, timedGoal, timedGoal), noted(ownWorkers, alone, spare)...), ourClassic(callProcessTimed), one(jeffailClassic(callProcessTimed)))

	add("Process", true, calls(goal{1.1, 1.25}, goal{1.35, 2}, goal{1.2, 2}), ourProcess(), roundTripPeers, pingPong, bareExchange)
	add("Process", true, []shape{
		alone.taking(shortJob), wide.taking(shortJob), saturated.taking(shortJob), alone.taking(longJob), busy(wide), uneven(saturated),
		{callers: 1, workers: 16384}, {callers: 16384, workers: 16384, minCalls: 4}, {callers: 10_000, workers: 2, minCalls: 4},
		saturated.onProcs(1), spare.onProcs(16), saturated.onProcs(16),
	}, ourProcess(), roundTripPeers)
	add("Process", true, append(noted("a deadline each", alone, saturated), noted(asksForDone, alone, spare, saturated)...),
		ourProcessWithDeadline, one(jeffailClassic(withFreshDeadline(callProcessCtx))))
	add("Process", true, noted("1 KiB payloads", alone, saturated), ourKibibyte, kibibytePeers)
	add("Process", true, noted("every option but inline", alone, saturated), ourProcess(everyOption()...), one(jeffailClassic(callProcessTimed)))
	add("inline Process", true, append(calls(goal{1.5, 2}, goal{4, 10}, goal{1, 2}), saturated.taking(shortJob), busy(saturated)),
		ourProcess(tunny.WithInline()), one(puddleAcquire), semaphoreAcquire)

	few, three, many := shape{callers: 1, workers: 2}, shape{callers: 1, workers: 3}, shape{callers: 1, workers: 100}
	crowded, both := shape{callers: 64, workers: 2}, shape{callers: 64, workers: 100}
	withEachOption := func(s shape) []shape {
		return []shape{s.noted(withObserver), s.noted(withJobTimeout), s.noted(withMaxAge), s.noted(withReady)}
	}
	tiny := func(s shape) shape { return s.taking(tinyJob).aiming(2, 3) }
	add("Go", false, []shape{tiny(few), tiny(three), tiny(many), tiny(crowded), tiny(both)}, ourGo, goPeers, plainGoroutines, plainChannel)
	counted := three.noted(counting).aiming(2, 3)
	add("Go", false, []shape{counted, counted.inBatchesOf(1000), counted.inBatchesOf(100_000)}, ourGo, goPeers[:1], plainChannel)
	add("Go", false, []shape{few.taking(shortJob), both.taking(shortJob), busy(many), uneven(few), few.onProcs(1), both.onProcs(16), few.noted(unbuffered), crowded.noted(unbuffered)},
		ourGo, goPeers)
	add("Go", false, withEachOption(few), ourGo, goPeers[:1], withoutNote(ourGo), withoutNote(goPeers[0]))
	add("Group", false, []shape{few, many, few.noted(unbuffered)}, ourGroup, goPeers)
	add("Submit", false, []shape{
		few.aiming(2, 4), both.aiming(2, 4), few.noted(cancellable).aiming(1.5, 3), both.noted(cancellable).aiming(1.5, 3), few.taking(shortJob), uneven(few),
	}, ourSubmit, one(pondSubmit))
	add("Process and Go", false, []shape{crowded, both}, ourMixed, one(pondMixed))
	add("grpool", false, []shape{
		few.aiming(5, 10), both.aiming(5, 10), few.noted(unbuffered).aiming(1.2, 2), both.noted(unbuffered).aiming(1.2, 2), few.taking(shortJob), uneven(few),
	}, ourGrpool, one(ivpusicGrpool), plainChannel)

	small := func(items int) shape { return few.inBatchesOf(items).aiming(1, 2) }
	thousand, million := few.inBatchesOf(1000), many.inBatchesOf(1_000_000)
	slowTail := shape{callers: 1, workers: 2, job: longJob, items: 1000, slowTail: true}
	add("Map", false, []shape{
		small(3), small(30), small(100), small(1000), few.inBatchesOf(1_000_000).aiming(2, 4), million.aiming(2, 4),
		many.inBatchesOf(1000), crowded.inBatchesOf(1000), few.inBatchesOf(100).taking(shortJob), thousand.taking(shortJob), uneven(thousand), slowTail, million.onProcs(1), million.onProcs(16),
	}, ourMap, one(concMap))
	add("Map", false, withEachOption(few.inBatchesOf(100_000)), ourMap, one(concMap), withoutNote(ourMap), withoutNote(concMap))
	add("Stream", false, []shape{few.aiming(2, 6), many.aiming(2, 6), few.inBatchesOf(3), few.taking(shortJob), uneven(few), slowTail, few.onProcs(1), few.onProcs(16)},
		ourStream, streamPeers)
	add("pool per request", false, []shape{{callers: 1, workers: 4, items: 8}, many.inBatchesOf(8)}, ourPerRequest, perRequestPeers)

	add("oteltunny", true, []shape{alone, saturated}, ourProcessWithMetrics, one(contender{"no metrics", ourProcess().open}))
	add("remote", true, append([]shape{alone, wide}, noted(largeMessages, alone)...), ourCluster(ourName, 1, 0), one(plainGRPC))
	for _, nodes := range []int{2, 4, 8} {
		const nap = 5 * time.Millisecond
		s := shape{callers: 128, workers: 4, minCalls: 4, note: fmt.Sprintf("%d nodes, sleeping %v", nodes, nap)}
		add("remote nodes", true, []shape{s}, ourCluster(ourName, nodes, nap), one(ourCluster("1 node", 1, nap)))
	}
	return append(all, microbatchComparisons()...)
}
