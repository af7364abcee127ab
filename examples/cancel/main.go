// Cancel makes ten calls through ProcessCtx, and cancels every other one before
// its job can end. Those return at once, and the rest get their results.
package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tunny/tunny"
)

func main() {
	pool := tunny.NewFunc(4, func(payload any) any {
		time.Sleep(200 * time.Millisecond)
		return payload.(int) * payload.(int)
	})
	defer pool.Close()

	lines := make([]string, 10)
	var callers sync.WaitGroup
	for i := range lines {
		callers.Go(func() {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			if i%2 == 1 {
				time.AfterFunc(10*time.Millisecond, cancel)
			}
			result, err := pool.ProcessCtx(ctx, i)
			if err != nil {
				result = err
			}
			lines[i] = fmt.Sprintf("%d squared: %v", i, result)
		})
	}
	callers.Wait()
	for _, line := range lines {
		fmt.Println(line)
	}
}
