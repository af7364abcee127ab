// Cluster starts three nodes on loopback, each a process with a pool of its own,
// and maps 300 inputs across them. The third node is slow, and gets little work.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

type answer struct {
	Square int
	Node   string
}

// beNode prints its address, and serves until its standard input closes.
func beNode(jobTime time.Duration) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	pool := tunny.NewFuncOf(4, func(_ context.Context, n int) (answer, error) {
		time.Sleep(jobTime)
		return answer{n * n, listener.Addr().String()}, nil
	})
	defer pool.Close()

	server := grpc.NewServer(remote.ServerOptions()...)
	remote.Register(server, "squares", pool)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		server.GracefulStop()
	}()
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

func startNode(jobTime time.Duration) (address string, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	cmd := exec.Command(self, "-node", jobTime.String())
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	address, err = bufio.NewReader(stdout).ReadString('\n')
	return strings.TrimSpace(address), func() {
		stdin.Close()
		_ = cmd.Wait() // a node reports its own failure
	}, err
}

func beClient() error {
	jobTimes := []time.Duration{10 * time.Millisecond, 10 * time.Millisecond, 200 * time.Millisecond}
	var nodes resolver.State
	for _, jobTime := range jobTimes {
		address, stop, err := startNode(jobTime)
		if err != nil {
			return err
		}
		defer stop()
		nodes.Addresses = append(nodes.Addresses, resolver.Address{Addr: address})
	}

	// In production the target is "dns:///name:port", and the credentials are TLS.
	list := manual.NewBuilderWithScheme("cluster")
	list.InitialState(nodes)
	conn, err := grpc.NewClient("cluster:///", append(remote.DialOptions(),
		grpc.WithResolvers(list), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		return err
	}
	defer conn.Close()

	cluster := tunny.NewFuncOf(12, remote.NewClient[int, answer](conn, "squares").Process)
	defer cluster.Close()
	inputs := make([]int, 300)
	for i := range inputs {
		inputs[i] = i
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
	for i, node := range nodes.Addresses {
		fmt.Printf("%s, with jobs of %v, ran %d\n", node.Addr, jobTimes[i], jobs[node.Addr])
	}
	return nil
}

func main() {
	jobTime := flag.Duration("node", 0, "be one node, whose jobs take this long")
	flag.Parse()
	run := beClient
	if *jobTime > 0 {
		run = func() error { return beNode(*jobTime) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
