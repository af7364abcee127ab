package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/tunny/tunny/subprocess"
)

// An echoer starts one child process that sends back what it gets.
type echoer struct {
	name  string
	start func() (call func([]byte) []byte, stop func())
}

var echoProgram = subprocess.Func("echo", func(_ context.Context, data []byte) ([]byte, error) { return echoed(data), nil })

// Every child is this binary. They are served from init, so that main need not know of them.
func init() {
	subprocess.Main()
	servePeerChild()
}

var ourEchoer = echoer{ourName, func() (func([]byte) []byte, func()) {
	pool := must(echoProgram.NewPool(1))
	return func(data []byte) []byte { return must(pool.Process(background, data)) }, pool.Close
}}

const askForPeak = "peak"

// echoed is every child's job. One message asks for its peak memory instead, in kB.
func echoed(data []byte) []byte {
	if string(data) != askForPeak {
		return data
	}
	return regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
}

func (e echoer) calls(size int) contender {
	return contender{e.name, func(s shape) (func(int), func()) {
		call, stop := e.start()
		data := []byte(strings.Repeat("x", size))
		return s.each(func(int) {
			if len(call(data)) != size {
				check(fmt.Errorf("%s sent back the wrong message", e.name))
			}
		}), stop
	}}
}

// startTime runs from nothing to a first answer.
func (e echoer) startTime() time.Duration {
	begin := time.Now()
	call, stop := e.start()
	defer stop()
	call(nil)
	return time.Since(begin)
}

// memory returns what one call takes in each process, in multiples of its size.
func (e echoer) memory(size int) (parentAllocates, childGrows float64) {
	call, stop := e.start()
	defer stop()
	peak := func() float64 { return 1024 * must(strconv.ParseFloat(string(call([]byte(askForPeak))), 64)) }
	data, peakBefore := make([]byte, size), peak()
	var before, after runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties each sync.Pool
	runtime.ReadMemStats(&before)
	call(data)
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / float64(size), (peak() - peakBefore) / float64(size)
}

var echoers = []echoer{ourEchoer, pluginOverNetRPC, pluginOverGRPC, barePipe}

func echoHeader(first string, last ...string) string {
	cells := []string{first}
	for _, e := range echoers {
		cells = append(cells, e.name)
	}
	return header(append(cells, last...)...)
}

func echoTable() string {
	var all []comparison
	for _, m := range []struct {
		name string
		size int
	}{{"empty", 0}, {"1 kB", 1000}, {"1 MiB", 1 << 20}, {"64 MiB", 64 << 20}} {
		all = append(all, comparison{
			path: m.name, shape: shape{callers: 1}, ours: ourEchoer.calls(m.size),
			peers:      []contender{pluginOverNetRPC.calls(m.size), pluginOverGRPC.calls(m.size)},
			references: []contender{barePipe.calls(m.size)},
		})
	}
	var table strings.Builder
	table.WriteString(echoHeader("A message each way, µs", "Ratio to the better go-plugin"))
	for _, o := range measure(all, *rounds, *sample) {
		cells := []string{o.path}
		for i := range echoers {
			cells = append(cells, fmt.Sprintf("%.1f", o.nanos(i)/1e3))
		}
		table.WriteString(row(append(cells, fmt.Sprintf("%.2f", o.ratio()))...))
	}
	return table.String()
}

func childCostTable() string {
	starts := make([][]float64, len(echoers))
	for range *rounds {
		for i, e := range echoers {
			starts[i] = append(starts[i], e.startTime().Seconds()*1e3)
		}
	}
	start := []string{"From start to first answer, ms"}
	parent := []string{"Allocated in the parent for 64 MiB, in messages"}
	child := []string{"Peak growth of the child for 64 MiB, in messages"}
	for i, e := range echoers {
		allocates, grows := e.memory(64 << 20)
		start = append(start, fmt.Sprintf("%.1f", median(starts[i])))
		parent = append(parent, fmt.Sprintf("%.1f", allocates))
		child = append(child, fmt.Sprintf("%.1f", grows))
	}
	return echoHeader("Cost") + row(start...) + row(parent...) + row(child...)
}

func measureSubprocess() (string, error) {
	if runtime.GOOS != "linux" {
		return printed("This part reads /proc, so it runs only on Linux.\n"), nil
	}
	const about = "One caller sends bytes to one child, which sends them back. Every child is the bench binary, " +
		"so each start includes its packages' initialization. The bare pipe has no cancels, errors or types.\n\n"
	return printed(about + echoTable() + "\n" + childCostTable()), nil
}
