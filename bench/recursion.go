package main

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/tunny/tunny"
)

// sumShape is a binary tree with an item at each leaf, on a worker for each core.
func sumShape() shape {
	return shape{callers: 1, workers: runtime.GOMAXPROCS(0), items: 512, job: 50 * time.Microsecond}
}

// A span is the items from first up to end.
type span struct{ first, end int }

func (s span) isLeaf() bool { return s.end-s.first == 1 }

func (s span) halves() (left, right span) {
	middle := (s.first + s.end) / 2
	return span{s.first, middle}, span{middle, s.end}
}

// eachSum has the callers add up s.items inputs at a time, and checks the totals.
func (s shape) eachSum(sum func(span) int) func(n int) {
	return s.eachBatch(func(ins []int) {
		n := len(ins)
		if sum(span{0, n}) != n*(n-1)/2 {
			panic("a recursive sum is wrong")
		}
	})
}

var ourSum = contender{ourName, func(s shape) (func(int), func()) {
	work := s.work()
	var p *tunny.PoolOf[span, int]
	p = tunny.NewFuncOf(s.workers, func(ctx context.Context, items span) (int, error) {
		if items.isLeaf() {
			return work(items.first), nil
		}
		left, right := items.halves()
		sums := must(p.Map(ctx, []span{left, right}))
		return sums[0] + sums[1], nil
	})
	return s.eachSum(func(all span) int { return must(p.Process(background, all)) }), p.Close
}}

// goroutineSum starts a goroutine for one half, and does the other itself.
var goroutineSum = contender{"goroutines with no limit", func(s shape) (func(int), func()) {
	work := s.work()
	var sum func(span) int
	sum = func(items span) int {
		if items.isLeaf() {
			return work(items.first)
		}
		left, right := items.halves()
		var leftSum int
		var other sync.WaitGroup
		other.Go(func() { leftSum = sum(left) })
		rightSum := sum(right)
		other.Wait()
		return leftSum + rightSum
	}
	return s.eachSum(sum), func() {}
}}
