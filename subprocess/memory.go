package subprocess

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"
)

// The memory limit has three parts.
//
//   - The parent watches what the child holds, and kills it. RLIMIT_DATA alone
//     would not do: Go maps its heap over space that it has reserved, which Linux
//     counts as no growth, so one allocation of any size gets through.
//   - The child sets RLIMIT_DATA well above the limit, for when the parent is slow
//     to look. At the limit itself it would kill healthy children, since it counts
//     the unused part of each thread's stack, and heap that Go has given back.
//   - The child collects its garbage before that can count against a job.

// memoryUse is what a process holds, in bytes.
type memoryUse struct {
	Resident int64 // in RAM, and backed by no file
	Mapped   int64 // writable and private, as RLIMIT_DATA counts
}

// readMemoryUse reads a /proc/PID/statm.
func readMemoryUse(statm *os.File) (memoryUse, error) {
	var buffer [160]byte
	n, err := statm.ReadAt(buffer[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return memoryUse{}, err
	}
	var sizes [7]int64
	fields := bytes.Fields(buffer[:n])
	if len(fields) < len(sizes) {
		return memoryUse{}, fmt.Errorf("%s has too few fields", statm.Name())
	}
	for i, field := range fields[:len(sizes)] {
		pages, err := strconv.ParseInt(string(field), 10, 64)
		if err != nil {
			return memoryUse{}, err
		}
		sizes[i] = pages * int64(os.Getpagesize())
	}
	const resident, shared, data = 1, 2, 5
	return memoryUse{Resident: sizes[resident] - sizes[shared], Mapped: sizes[data]}, nil
}

// limitOwnMemory runs in the child, and returns the most that it may hold.
func limitOwnMemory(limit int64) (memoryUse, error) {
	statm, err := os.Open("/proc/self/statm")
	if err != nil {
		return memoryUse{}, err
	}
	defer statm.Close()
	start, err := readMemoryUse(statm)
	if err != nil {
		return memoryUse{}, err
	}
	// With cgo, each thread maps a stack, by default of 8 MiB.
	stacks := int64(runtime.NumCPU()+32) * (8 << 20)
	ceiling := memoryUse{Resident: start.Resident + limit, Mapped: start.Mapped + 2*limit + stacks}
	return ceiling, limitData(ceiling.Mapped)
}

// A memoryWatch runs in the parent, and kills a child that passes its ceiling.
type memoryWatch struct {
	process *process
	statm   *os.File
	ceiling memoryUse
	limit   int64
	stopped chan struct{}
}

func watchMemory(p *process, ceiling memoryUse, limit int64) (*memoryWatch, error) {
	statm, err := os.Open(fmt.Sprintf("/proc/%d/statm", p.pid))
	if err != nil {
		return nil, err
	}
	m := &memoryWatch{p, statm, ceiling, limit, make(chan struct{})}
	go m.run()
	return m, nil
}

// run looks again before the child could have filled the room that it has left.
func (m *memoryWatch) run() {
	const bytesPerMillisecond = 4 << 20
	defer close(m.stopped)
	for dead := false; !dead; {
		milliseconds := min(max(m.check()/bytesPerMillisecond, 5), 1000)
		dead = closedWithin(m.process.dead, time.Duration(milliseconds)*time.Millisecond)
	}
}

// check returns the room that is left.
func (m *memoryWatch) check() int64 {
	use, err := readMemoryUse(m.statm)
	if err != nil { // the child has died
		return 0
	}
	if use.Resident > m.ceiling.Resident || use.Mapped > m.ceiling.Mapped {
		m.process.kill(fmt.Errorf("it ran out of memory: its limit is %d bytes", m.limit))
	}
	return m.ceiling.Resident - use.Resident
}

// stop waits for the child to die.
func (m *memoryWatch) stop() {
	<-m.stopped
	_ = m.statm.Close()
}

const heapMetric = "/memory/classes/heap/objects:bytes"

// A collector runs in the child. Go collects after a large allocation and not
// before, so without it one job's garbage would count against the next.
type collector struct {
	step   int64 // growth of the heap that calls for a collection
	floor  int64 // the heap after the last
	sample [1]metrics.Sample
}

// newCollector also has the runtime aim below limit, unless GOMEMLIMIT is lower.
func newCollector(limit int64) *collector {
	c := &collector{step: limit / 8}
	c.floor = c.read(heapMetric)
	held := c.read("/memory/classes/total:bytes") - c.read("/memory/classes/heap/released:bytes")
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), held+limit/4*3))
	return c
}

func (c *collector) collectIfLarge() {
	if c.read(heapMetric) > c.floor+c.step {
		runtime.GC()
		c.floor = c.read(heapMetric)
	}
}

func (c *collector) read(metric string) int64 {
	c.sample[0].Name = metric
	metrics.Read(c.sample[:])
	return int64(c.sample[0].Value.Uint64())
}
