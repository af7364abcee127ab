package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

const (
	workers    = 4
	maxWaiting = 8
	jobTime    = 10 * time.Millisecond
)

type request struct {
	N     int
	until <-chan struct{} // for the node's own jobs, which hold their worker until it closes
}

type answer struct {
	Square int
	Node   string
}

// beNode prints its address, and serves until its standard input closes. For each
// line there it fills its pool for a while, and prints how many calls it refused.
func beNode(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	pool := tunny.NewFuncOf(workers, func(_ context.Context, r request) (answer, error) {
		if r.until != nil {
			<-r.until
		}
		time.Sleep(jobTime)
		return answer{r.N * r.N, listener.Addr().String()}, nil
	}, tunny.WithMaxWaiting(maxWaiting))
	defer pool.Close()

	server := grpc.NewServer(remote.ServerOptions()...)
	remote.Register(server, "squares", pool)
	go func() {
		for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
			fmt.Println(fill(pool, 500*time.Millisecond))
		}
		server.GracefulStop()
	}()
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

// fill takes every place in the pool, and returns how many other calls were refused.
func fill(pool *tunny.PoolOf[request, answer], d time.Duration) uint64 {
	until, before := make(chan struct{}), pool.Stats().Rejected
	time.AfterFunc(d, func() { close(until) })
	var callers sync.WaitGroup
	var ownRefusals atomic.Uint64
	for range workers + maxWaiting {
		callers.Go(func() {
			for {
				if _, err := pool.Process(context.Background(), request{until: until}); !errors.Is(err, tunny.ErrOverloaded) {
					return
				}
				ownRefusals.Add(1)
				time.Sleep(time.Millisecond)
			}
		})
	}
	callers.Wait()
	return pool.Stats().Rejected - before - ownRefusals.Load()
}
