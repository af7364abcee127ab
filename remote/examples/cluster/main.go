// Cluster starts three nodes on loopback, each a process with a pool of its own,
// and maps 300 inputs across them. Then, under load, one node fills up, one is
// killed, and all restart in turn. Only the calls on the killed node fail.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

const inFlight = 12

func main() {
	address := flag.String("node", "", "be one node, which listens here")
	flag.Parse()
	run := beClient
	if *address != "" {
		run = func() error { return beNode(*address) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func beClient() error {
	var nodes []*process
	var addresses resolver.State
	for range 3 {
		node := &process{address: "127.0.0.1:0"}
		if err := node.start(); err != nil {
			return err
		}
		defer node.stop()
		nodes = append(nodes, node)
		addresses.Addresses = append(addresses.Addresses, resolver.Address{Addr: node.address})
	}

	// In production the target is "dns:///name:port", and the credentials are TLS.
	list := manual.NewBuilderWithScheme("cluster")
	list.InitialState(addresses)
	conn, err := grpc.NewClient("cluster:///", append(remote.DialOptions(), grpc.WithResolvers(list),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithChainUnaryInterceptor(nameTheNode))...)
	if err != nil {
		return err
	}
	defer conn.Close()

	client := remote.NewClient[request, answer](conn, "squares")
	for _, step := range []func(*remote.Client[request, answer], []*process) error{sumSquares, fillOne, killOne, restartAll} {
		if err := step(client, nodes); err != nil {
			return err
		}
	}
	return nil
}

func sumSquares(client *remote.Client[request, answer], nodes []*process) error {
	cluster := tunny.NewFuncOf(inFlight, client.Process)
	defer cluster.Close()
	inputs := make([]request, 300)
	for i := range inputs {
		inputs[i].N = i
	}
	answers, err := cluster.Map(context.Background(), inputs)
	if err != nil {
		return err
	}
	sum, jobs := 0, map[string]int{}
	for _, a := range answers {
		sum += a.Square
		jobs[a.Node]++
	}
	fmt.Println("sum of squares:", sum)
	for _, node := range nodes {
		fmt.Printf("  %s ran %d\n", node.address, jobs[node.address])
	}
	return nil
}

func fillOne(client *remote.Client[request, answer], nodes []*process) error {
	var refused string
	calls, failures, err := underLoad(client, func() (err error) {
		refused, err = nodes[0].fill()
		return err
	})
	fmt.Printf("a node fills up: %d calls, %s refused there, %d failed\n", calls, refused, len(failures))
	return errors.Join(append(failures, err)...)
}

func killOne(client *remote.Client[request, answer], nodes []*process) error {
	victim := nodes[1]
	calls, failures, err := underLoad(client, func() error {
		victim.kill()
		time.Sleep(200 * time.Millisecond)
		return victim.start()
	})
	var elsewhere []error
	for _, failure := range failures {
		if e, ok := errors.AsType[nodeError](failure); !ok || e.address != victim.address {
			elsewhere = append(elsewhere, failure)
		}
	}
	fmt.Printf("a node is killed: %d calls, %d failed there, %d elsewhere\n", calls, len(failures)-len(elsewhere), len(elsewhere))
	return errors.Join(append(elsewhere, err)...)
}

func restartAll(client *remote.Client[request, answer], nodes []*process) error {
	calls, failures, err := underLoad(client, func() error {
		for _, node := range nodes {
			node.stop()
			time.Sleep(100 * time.Millisecond)
			if err := node.start(); err != nil {
				return err
			}
			time.Sleep(200 * time.Millisecond)
		}
		return nil
	})
	fmt.Printf("all restart in turn: %d calls, %d failed\n", calls, len(failures))
	return errors.Join(append(failures, err)...)
}
