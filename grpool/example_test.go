package grpool_test

import (
	"fmt"

	"github.com/tunny/tunny/grpool"
)

func Example() {
	pool := grpool.NewPool(4, 16)
	defer pool.Release()

	squares := make([]int, 5)
	pool.WaitCount(len(squares))
	for i := range squares {
		pool.JobQueue <- func() {
			defer pool.JobDone()
			squares[i] = i * i
		}
	}
	pool.WaitAll()
	fmt.Println(squares)
	// Output: [0 1 4 9 16]
}
