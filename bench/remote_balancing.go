package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer/leastrequest"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

const (
	balancedJob     = time.Millisecond
	balancingRounds = 3
	balancingSample = 350 * time.Millisecond
)

// A firstNode is how one node of four runs its jobs.
type firstNode struct {
	name string
	nap  time.Duration
	err  error
}

var firstNodes = []firstNode{
	{"even nodes", balancedJob, nil},
	{"one slow", 50 * balancedJob, nil},
	{"one failing", 0, errors.New("broken")},
}

// least_request runs twice, since more choices suit a slow node and fewer a failing one.
var balancers = []struct{ name, config string }{
	{ourName, ""},
	{"round_robin", `{"round_robin": {}}`},
	{"least_request of 2", `{"` + leastrequest.Name + `": {"choiceCount": 2}}`},
	{"least_request of 10", `{"` + leastrequest.Name + `": {"choiceCount": 10}}`},
}

// openBalanced starts four nodes. Only the balancer differs between contenders.
func openBalanced(config string, first firstNode, callers int) (*remote.Client[int, int], func()) {
	opts := remote.DialOptions()
	if config != "" {
		opts = append(opts, grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [`+config+`]}`))
	}
	var pools []*tunny.PoolOf[int, int]
	conn, stop := startCluster(4, func(server *grpc.Server) {
		node := firstNode{nap: balancedJob}
		if len(pools) == 0 {
			node = first
		}
		pool := tunny.NewFuncOf(callers, func(_ context.Context, in int) (int, error) {
			time.Sleep(node.nap)
			return in, node.err
		})
		remote.Register(server, "echo", pool)
		pools = append(pools, pool)
	}, opts)
	return remote.NewClient[int, int](conn, "echo"), func() {
		stop()
		for _, pool := range pools {
			pool.Close()
		}
	}
}

// balancingFigures has one value of each figure for each round.
type balancingFigures struct{ failedPercent, successRate, p99Millis []float64 }

func (f *balancingFigures) sample(client *remote.Client[int, int], callers int) {
	var (
		running   sync.WaitGroup
		mu        sync.Mutex
		failures  int
		successes []time.Duration
	)
	begin := time.Now()
	for range callers {
		running.Go(func() {
			for time.Since(begin) < balancingSample {
				sent := time.Now()
				_, err := client.Process(background, 0)
				took := time.Since(sent)
				mu.Lock()
				if err != nil {
					failures++
				} else {
					successes = append(successes, took)
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	f.successRate = append(f.successRate, float64(len(successes))/time.Since(begin).Seconds())
	f.failedPercent = append(f.failedPercent, 100*float64(failures)/float64(failures+len(successes)))
	slices.Sort(successes)
	f.p99Millis = append(f.p99Millis, 1000*successes[len(successes)*99/100].Seconds())
}

// measureBalancers has the balancers take turns, after one round to warm up.
func measureBalancers(first firstNode, callers int) []balancingFigures {
	var clients []*remote.Client[int, int]
	for _, b := range balancers {
		client, shut := openBalanced(b.config, first, callers)
		defer shut()
		new(balancingFigures).sample(client, callers)
		clients = append(clients, client)
	}
	figures := make([]balancingFigures, len(clients))
	for range balancingRounds {
		for i, client := range clients {
			figures[i].sample(client, callers)
		}
	}
	return figures
}

// balancingTable measures the rows that match, and is empty if none does.
func balancingTable(pattern *regexp.Regexp) string {
	var lines strings.Builder
	for _, first := range firstNodes {
		for _, callers := range []int{1, 64} {
			if !pattern.MatchString(fmt.Sprintf("remote balancing, %s, %d", first.name, callers)) {
				continue
			}
			for i, f := range measureBalancers(first, callers) {
				lines.WriteString(row(first.name, fmt.Sprint(callers), balancers[i].name, fmt.Sprintf("%.2f%%", median(f.failedPercent)),
					fmt.Sprintf("%.0f", median(f.successRate)), fmt.Sprintf("%.1f", median(f.p99Millis))))
			}
		}
	}
	if lines.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("\nFour `remote` nodes whose jobs sleep for %v. A slow node takes 50 times as long, and a failing one fails at once.\n\n", balancedJob) +
		header("Nodes", "Callers", "Balancer", "Failed", "Successes a second", "Their p99, ms") + lines.String()
}
