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
	withReady      = "a Ready"
)

var optionsFor = map[string][]tunny.Option{
	unbuffered:     {tunny.WithQueueSize(0)},
	withObserver:   {tunny.WithObserver(observe)},
	withJobTimeout: {tunny.WithJobTimeout(time.Minute)},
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

// rowsFor makes a row for each shape. Long jobs have one reference: the cores with no pool.
func rowsFor(path string, blocking bool, shapes []shape, ours contender, peers []contender, references ...contender) (rows []comparison) {
	for _, s := range shapes {
		c := comparison{path, s, ours, peers, references}
		if s.job == longJob {
			c.references = []contender{allCores(blocking)}
		}
		rows = append(rows, c)
	}
	return rows
}

func one(c contender) []contender { return []contender{c} }

// withShortJobs asks that jobs of 1 µs keep up with the best peer.
func (s shape) withShortJobs() shape { return s.taking(shortJob).aiming(0.9, 1) }

// withLongJobs asks that jobs of 100 µs keep the cores as busy as they are with no pool.
func (s shape) withLongJobs() shape { return s.taking(longJob).aiming(0.97, 0.99) }

func (s shape) withUnevenJobs() shape {
	s.uneven = true
	return s.withLongJobs()
}

// The shapes of blocking calls.
var (
	oneCaller      = shape{callers: 1, workers: 10}
	workersToSpare = shape{callers: 200, workers: 300}
	callersWaiting = shape{callers: 64, workers: 2}
)

// threeShapes gives the shapes of blocking calls a note, and each its goal.
func threeShapes(note string, alone, spare, waiting goal) []shape {
	return []shape{
		oneCaller.noted(note).aiming(alone.floor, alone.target),
		workersToSpare.noted(note).aiming(spare.floor, spare.target),
		callersWaiting.noted(note).aiming(waiting.floor, waiting.target),
	}
}

// The shapes of queued jobs and batches.
var (
	fewWorkers    = shape{callers: 1, workers: 2}
	manyWorkers   = shape{callers: 1, workers: 100}
	manyProducers = shape{callers: 64, workers: 2}
	manyOfBoth    = shape{callers: 64, workers: 100}
)

func comparisons() []comparison {
	return slices.Concat(classicComparisons(), typedComparisons(), queueComparisons(), batchComparisons(), moduleComparisons(), microbatchComparisons())
}

func classicComparisons() []comparison {
	beside := func(path string, call classicCall, shapes []shape, references ...contender) []comparison {
		return rowsFor(path, true, shapes, ourClassic(call), one(jeffailClassic(call)), references...)
	}
	plain := threeShapes("", goal{1.7, 2.2}, goal{2, 2.7}, goal{1.8, 2.4})
	ctxGoal, timedGoal := goal{1.5, 2.3}, goal{2, 3}
	return slices.Concat(
		beside("classic Process", callProcess, plain, pingPong),
		beside("classic Process", callProcess, []shape{
			plain[0].noted(ownWorkers), plain[2].noted(ownWorkers), callersWaiting.withShortJobs(), callersWaiting.withLongJobs(),
		}),
		beside("ProcessCtx", callProcessCtx, threeShapes("", ctxGoal, ctxGoal, ctxGoal)),
		beside("ProcessTimed", callProcessTimed, threeShapes("", timedGoal, timedGoal, timedGoal)),
	)
}

func typedComparisons() []comparison {
	doneGoal := goal{0.7, 1.2}
	return slices.Concat(
		rowsFor("Process", true, append(threeShapes("", goal{1.05, 1.4}, goal{1.5, 2.3}, goal{1.5, 2.5}),
			oneCaller.withShortJobs(), workersToSpare.withShortJobs(), callersWaiting.withShortJobs(), callersWaiting.withUnevenJobs(),
			shape{callers: 16384, workers: 16384, minCalls: 4}, shape{callers: 10_000, workers: 2, minCalls: 4},
			callersWaiting.onProcs(1), workersToSpare.onProcs(16),
		), ourProcess(), roundTripPeers),
		rowsFor("Process", true, threeShapes(asksForDone, doneGoal, doneGoal, doneGoal),
			ourProcessWithDeadline, one(jeffailClassic(withFreshDeadline(callProcessCtx)))),
		rowsFor("Process", true, threeShapes(underRequest, goal{}, goal{}, goal{}), ourRequest, requestPeers),
		rowsFor("Process", true, []shape{oneCaller.noted("1 KiB payloads")}, ourKibibyte, kibibytePeers),
		rowsFor("Process", true, []shape{callersWaiting.noted("every option but inline")}, ourProcess(everyOption()...), one(jeffailClassic(callProcessTimed))),
		rowsFor("inline Process", true, append(threeShapes("", goal{1, 2}, goal{4, 20}, goal{1, 10}), callersWaiting.withShortJobs(), callersWaiting.withLongJobs()),
			ourProcess(tunny.WithInline()), one(puddleAcquire), semaphoreAcquire),
	)
}

func queueComparisons() []comparison {
	tiny := func(s shape) shape { return s.taking(tinyJob).aiming(0.9, 2) }
	pondAlone := goPeers[:1]
	return slices.Concat(
		rowsFor("Go", false, []shape{tiny(fewWorkers), tiny(manyWorkers), tiny(manyProducers), tiny(manyOfBoth)}, ourGo, goPeers, plainChannel),
		rowsFor("Go", false, []shape{fewWorkers.withShortJobs(), manyOfBoth.withShortJobs(), fewWorkers.noted(unbuffered), manyProducers.noted(unbuffered)}, ourGo, goPeers),
		rowsFor("Go", false, []shape{
			fewWorkers.noted(counting).inBatchesOf(1000).aiming(0.9, 2), fewWorkers.withUnevenJobs(),
			fewWorkers.noted(withObserver), fewWorkers.noted(withJobTimeout), fewWorkers.noted(withReady),
		}, ourGo, pondAlone),
		rowsFor("Group", false, []shape{fewWorkers, fewWorkers.noted(unbuffered)}, ourGroup, goPeers),
		rowsFor("Submit", false, []shape{
			fewWorkers.aiming(3, 6), manyOfBoth.aiming(3, 6), fewWorkers.noted(cancellable).aiming(1.2, 3), manyOfBoth.noted(cancellable).aiming(1.2, 3),
			fewWorkers.withShortJobs(), fewWorkers.withUnevenJobs(),
		}, ourSubmit, one(pondSubmit)),
		rowsFor("Process and Go", false, []shape{manyProducers}, ourMixed, one(pondMixed)),
		rowsFor("grpool", false, []shape{
			fewWorkers.aiming(5, 10), manyOfBoth.aiming(5, 10), fewWorkers.noted(unbuffered), fewWorkers.withShortJobs(), fewWorkers.withUnevenJobs(),
		}, ourGrpool, one(ivpusicGrpool)),
	)
}

func batchComparisons() []comparison {
	small := func(items int) shape { return fewWorkers.inBatchesOf(items).aiming(0.8, 1.5) }
	thousand, long := fewWorkers.inBatchesOf(1000), fewWorkers.inBatchesOf(100_000)
	million := manyWorkers.inBatchesOf(1_000_000)
	slowTail := shape{callers: 1, workers: 2, job: longJob, items: 1000, slowTail: true}
	return slices.Concat(
		rowsFor("Map", false, []shape{
			small(3), small(100), small(1000), fewWorkers.inBatchesOf(1_000_000).aiming(2, 6), million.aiming(2, 6),
			fewWorkers.inBatchesOf(100).withShortJobs(), thousand.withUnevenJobs(), slowTail,
			manyProducers.inBatchesOf(1000), million.onProcs(1), long.noted(withObserver), long.noted(withReady),
		}, ourMap, one(concMap)),
		rowsFor("recursive sum by Map", false, []shape{sumShape().aiming(0.7, 1), sumShape().taking(0)}, ourSum, one(goroutineSum)),
		rowsFor("Stream", false, []shape{
			fewWorkers.aiming(1.8, 4), manyWorkers.aiming(1.8, 4), fewWorkers.inBatchesOf(3), fewWorkers.withShortJobs(), fewWorkers.withUnevenJobs(),
		}, ourStream, streamPeers),
		rowsFor("pool per request", false, []shape{{callers: 1, workers: 4, items: 8}}, ourPerRequest, perRequestPeers),
	)
}

// moduleComparisons have no pool for a peer, but the same call without the module.
func moduleComparisons() []comparison {
	const nodes, nap = 8, 5 * time.Millisecond
	spread := shape{callers: 128, workers: 4, minCalls: 4, note: fmt.Sprintf("%d nodes, sleeping %v", nodes, nap)}
	return slices.Concat(
		rowsFor("oteltunny", true, []shape{oneCaller, callersWaiting}, ourProcessWithMetrics, one(contender{"no metrics", ourProcess().open})),
		rowsFor("remote", true, []shape{oneCaller, {callers: 64, workers: 64}, oneCaller.noted(largeMessages)}, ourCluster(ourName, 1, 0), one(plainGRPC)),
		rowsFor("remote nodes", true, []shape{spread}, ourCluster(ourName, nodes, nap), one(ourCluster("1 node", 1, nap))),
	)
}
