// Overload offers a pool more and more calls, and prints how many it answers in
// time: as it comes, and when it is made to serve them in order of arrival.
package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tunny/tunny"
)

const (
	workers  = 8
	jobTime  = 20 * time.Millisecond
	deadline = 100 * time.Millisecond
	runTime  = 2 * time.Second
	capacity = int(runTime / jobTime * workers)
)

// answeredInTime returns the answers as a percentage of the pool's capacity.
func answeredInTime(load float64, opts ...tunny.Option) int {
	pool := tunny.NewFuncOf(workers, func(_ context.Context, n int) (int, error) {
		time.Sleep(jobTime)
		return n, nil
	}, opts...)
	defer pool.Close()

	var answered atomic.Int64
	var callers sync.WaitGroup
	calls, begin := int(load*float64(capacity)), time.Now()
	for i := range calls {
		// Calls arrive on a schedule, whether or not earlier ones were answered.
		time.Sleep(time.Until(begin.Add(runTime * time.Duration(i) / time.Duration(calls))))
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), deadline)
			defer cancel()
			if _, err := pool.Process(ctx, i); err == nil && time.Since(begin) < runTime {
				answered.Add(1)
			}
		})
	}
	callers.Wait()
	return 100 * int(answered.Load()) / capacity
}

func main() {
	fmt.Println("Answers in time, as a share of capacity")
	fmt.Println(" load  no option  WithStrictOrder")
	for _, load := range []float64{0.7, 1, 2, 10} {
		fmt.Printf("%4gx  %8d%%  %14d%%\n", load, answeredInTime(load), answeredInTime(load, tunny.WithStrictOrder()))
	}
}
