package main

import (
	"context"
	"fmt"
	"time"

	"github.com/graph-gophers/dataloader/v7"
	"github.com/vikstrous/dataloadgen"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

const (
	maxBatch          = 64
	loaderDefaultWait = 16 * time.Millisecond
)

// A gatherer turns single calls into batches of up to maxBatch, for a job that
// gives its items back. The loaders' caches are off, since no item repeats.
type gatherer struct {
	name string
	open func(workers int, job func([]int)) (call func(context.Context, int) (int, error), shut func())
}

func batcherOn(name string, opts ...tunny.Option) gatherer {
	return gatherer{name, func(workers int, job func([]int)) (func(context.Context, int) (int, error), func()) {
		pool := tunny.NewFuncOf(workers, func(_ context.Context, items []int) ([]int, error) {
			job(items)
			return items, nil
		}, opts...)
		return microbatch.New(pool, maxBatch).Process, pool.Close
	}}
}

var ourBatcher = batcherOn(ourName)

func dataloadgenWaiting(wait time.Duration) gatherer {
	return gatherer{fmt.Sprint("dataloadgen waiting ", wait), func(_ int, job func([]int)) (func(context.Context, int) (int, error), func()) {
		return dataloadgen.NewLoader(func(_ context.Context, items []int) ([]int, []error) {
			job(items)
			return items, nil
		}, dataloadgen.WithWait(wait), dataloadgen.WithBatchCapacity(maxBatch), dataloadgen.WithoutCache()).Load, func() {}
	}}
}

func dataloaderWaiting(wait time.Duration) gatherer {
	return gatherer{fmt.Sprint("dataloader waiting ", wait), func(_ int, job func([]int)) (func(context.Context, int) (int, error), func()) {
		loader := dataloader.NewBatchedLoader(func(_ context.Context, items []int) []*dataloader.Result[int] {
			job(items)
			results, pointers := make([]dataloader.Result[int], len(items)), make([]*dataloader.Result[int], len(items))
			for i, item := range items {
				results[i].Data, pointers[i] = item, &results[i]
			}
			return pointers
		}, dataloader.WithWait[int, int](wait), dataloader.WithBatchCapacity[int, int](maxBatch),
			dataloader.WithInputCapacity[int, int](maxBatch), dataloader.WithCache(&dataloader.NoCache[int, int]{}))
		return func(ctx context.Context, item int) (int, error) { return loader.Load(ctx, item)() }, func() {}
	}}
}

// withEmptyJob measures g's own cost for an item.
func (g gatherer) withEmptyJob() contender {
	return contender{g.name, func(s shape) (func(int), func()) {
		call, shut := g.open(s.workers, func([]int) {})
		return func(n int) {
			s.share(n, func(first, end int) {
				ctx, cancel := background, func() {}
				if s.note == cancellable {
					ctx, cancel = context.WithCancel(background)
				}
				defer cancel()
				for i := first; i < end; i++ {
					if must(call(ctx, i)) != i {
						panic(g.name + " gave a caller another's result")
					}
				}
			})
		}, shut
	}}
}

// microbatchComparisons gives the loaders no wait, which suits a lone caller, and
// for a crowd also one long enough that their batches fill.
func microbatchComparisons() (all []comparison) {
	lone, crowd := shape{callers: 1, workers: 2}, shape{callers: 1000, workers: 2, minCalls: 16}
	for _, s := range []shape{lone.aiming(2, 2), crowd.aiming(2, 2), lone.noted(cancellable), crowd.noted(cancellable)} {
		peers := []contender{dataloadgenWaiting(0).withEmptyJob(), dataloaderWaiting(0).withEmptyJob()}
		if s.callers > maxBatch {
			peers = append(peers, dataloadgenWaiting(100*time.Microsecond).withEmptyJob(), dataloaderWaiting(100*time.Microsecond).withEmptyJob())
		}
		inline := batcherOn("ours, WithInline", tunny.WithInline()).withEmptyJob()
		all = append(all, comparison{"microbatch Process", s, ourBatcher.withEmptyJob(), peers, []contender{inline}})
	}
	return append(all, manyLanesComparison(crowd))
}

// manyLanesComparison spreads the items over 1,000 lanes. A loader has no lanes, and mixes them.
func manyLanesComparison(crowd shape) comparison {
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = fmt.Sprint("tenant ", i)
	}
	ours := batcherOn(ourName, tunny.WithLanes(func(_ context.Context, items []int) tunny.Lane {
		return tunny.Lane{Key: keys[items[0]%len(keys)]}
	}))
	peers := []contender{dataloadgenWaiting(0).withEmptyJob(), dataloaderWaiting(0).withEmptyJob()}
	return comparison{"microbatch Process", crowd.noted("1,000 lanes"), ours.withEmptyJob(), peers, nil}
}
