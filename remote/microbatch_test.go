package remote_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
	"github.com/tunny/tunny/remote"
)

func TestABatcherGathersTheCallsOfManyClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batches := make(chan []int, 8)
		pool := tunny.NewFuncOf(0, func(ctx context.Context, ins []int) ([]int, error) {
			batches <- ins
			time.Sleep(time.Minute)
			outs, errs := make([]int, len(ins)), make(microbatch.Errors, len(ins))
			for i, in := range ins {
				if outs[i], errs[i] = 10*in, ctx.Err(); in < 0 {
					errs[i] = errors.New("negative")
				}
			}
			return outs, errs
		})
		defer pool.Close()
		cluster := newNetwork(t)
		cluster.start(0, func(s *grpc.Server) { remote.Register(s, "batcher", microbatch.New(pool, 8)) })

		var clients sync.WaitGroup
		call := func(in int, patience time.Duration, check func(out int, err error)) {
			client := remote.NewClient[int, int](cluster.dial(1), "batcher") // on a connection of its own
			clients.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				check(client.Process(ctx, in))
			})
			synctest.Wait()
		}
		gaveUp := func(_ int, err error) { assert.ErrorIs(t, err, context.DeadlineExceeded) }
		call(1, time.Second, gaveUp)    // before the batch starts
		call(2, 30*time.Second, gaveUp) // while it runs
		call(-3, time.Hour, func(_ int, err error) { assert.EqualError(t, err, "negative") })
		call(4, time.Hour, func(out int, err error) {
			assert.NoError(t, err)
			assert.Equal(t, 40, out)
		})
		time.Sleep(2 * time.Second)
		pool.SetSize(1)
		clients.Wait()
		assert.Equal(t, []int{2, -3, 4}, <-batches)
		assert.Empty(t, batches)
	})
}
