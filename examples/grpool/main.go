// Grpool is a program for github.com/ivpusic/grpool, with only the import changed.
package main

import (
	"fmt"
	"strings"

	"github.com/tunny/tunny/grpool"
)

func main() {
	pool := grpool.NewPool(4, 16)
	defer pool.Release()

	words := strings.Fields("each job shouts one word")
	pool.WaitCount(len(words))
	for i, word := range words {
		pool.JobQueue <- func() {
			defer pool.JobDone() // deferred, so that a panic cannot make WaitAll hang
			words[i] = strings.ToUpper(word)
		}
	}
	pool.WaitAll()
	fmt.Println(strings.Join(words, " "))
}
