// Sum adds 10,000 random numbers in 100 slices, from 100 goroutines that share
// one classic pool, and checks the total against a plain sum.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tunny/tunny"
)

func sum(numbers []int64) (total int64) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func main() {
	numbers := make([]int64, 10_000)
	for i := range numbers {
		numbers[i] = rand.Int64N(1000)
	}

	pool := tunny.NewFunc(runtime.GOMAXPROCS(0), func(payload any) any {
		return sum(payload.([]int64))
	})
	var total atomic.Int64
	var callers sync.WaitGroup
	for slice := range slices.Chunk(numbers, 100) {
		callers.Go(func() { total.Add(pool.Process(slice).(int64)) })
	}
	callers.Wait()
	pool.Close()

	if want := sum(numbers); total.Load() != want {
		log.Fatalf("the pool says %d, and a plain sum %d", total.Load(), want)
	}
	fmt.Println("the pool and a plain sum agree:", total.Load())
}
