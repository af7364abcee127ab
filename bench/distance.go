package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A distance says how long a cache line takes from one core to another. The host
// of a virtual machine changes it as it moves the cores, and every time with it.
type distance int

const (
	near distance = iota
	far
	unknown // other programs held the cores, or there is only one
)

var distances = []distance{near, far}

func (d distance) String() string { return [...]string{"near", "far", "unknown"}[d] }

// distanceOf classifies the time of one pass: about 35 ns near, and 230 far.
func distanceOf(pass time.Duration) distance {
	switch {
	case pass < 100*time.Nanosecond:
		return near
	case pass < time.Microsecond:
		return far
	}
	return unknown // the goroutines took turns on one core
}

// A paddedCounter shares its cache line with nothing.
type paddedCounter struct {
	_ [128]byte
	atomic.Int64
	_ [128]byte
}

// timePass returns how long an atomic counter takes to pass from one goroutine to
// another. It is the median of several bursts, as an interrupt spoils a burst.
func timePass() time.Duration {
	const bursts, passes, patience = 15, 200, 50 * time.Millisecond
	if runtime.GOMAXPROCS(0) == 1 {
		return patience
	}
	var counter paddedCounter
	var partner sync.WaitGroup
	partner.Go(func() {
		for n := int64(0); n >= 0; n = counter.Load() {
			if n%2 == 1 {
				counter.Add(1)
			}
		}
	})
	defer partner.Wait()
	defer counter.Store(-1 << 62)

	var times []float64
	giveUp := time.Now().Add(patience)
	for len(times) < bursts {
		begin := time.Now()
		for range passes / 2 {
			answer := counter.Add(1) + 1
			for spins := 1; counter.Load() != answer; spins++ {
				if spins%(1<<16) == 0 && time.Now().After(giveUp) {
					return patience
				}
			}
		}
		times = append(times, float64(time.Since(begin))/passes)
	}
	return time.Duration(median(times))
}
