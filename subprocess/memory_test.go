//go:build linux

package subprocess_test

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/subprocess"
)

var limited = subprocess.Func("limited", act, subprocess.WithMemoryLimit(128<<20))

func touch(memory []byte) []byte {
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return memory
}

// hoard takes 1 GiB in pieces, and would succeed with no limit.
func hoard(allocate func(size int) ([]byte, error), pieces int) func(string) order {
	return action(func(context.Context, string) (string, error) {
		var held [][]byte
		for range pieces {
			memory, err := allocate(1 << 30 / pieces)
			if err != nil {
				os.Exit(5) // as C does, when malloc fails
			}
			held = append(held, touch(memory))
		}
		return strconv.Itoa(len(held)), nil
	})
}

func fromHeap(size int) ([]byte, error) { return make([]byte, size), nil }

func asMallocDoes(size int) ([]byte, error) {
	return syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
}

var (
	hoards = map[string]func(string) order{
		"in small pieces":  hoard(fromHeap, 1024),
		"all at once":      hoard(fromHeap, 1),
		"outside the heap": hoard(asMallocDoes, 64),
	}
	useSome = action(func(context.Context, string) (string, error) {
		return strconv.Itoa(len(touch(make([]byte, 16<<20)))), nil
	})
	useThreads = action(func(context.Context, string) (string, error) {
		var locked, ended sync.WaitGroup
		locked.Add(16)
		for range 16 {
			ended.Go(func() {
				runtime.LockOSThread()
				locked.Done()
				locked.Wait()
			})
		}
		ended.Wait()
		return "", nil
	})
)

func TestMemoryLimitCostsOneJob(t *testing.T) {
	muteStderr(t)
	pool := open(t, limited, 1)
	for name, hoard := range hoards {
		t.Run(name, func(t *testing.T) {
			err := costsOneChild(t, pool, hoard(""))
			assert.ErrorAs(t, err, new(*subprocess.CrashError))
			assert.ErrorContains(t, err, "out of memory: its limit is 134217728 bytes")
		})
	}
}

func TestGarbageDoesNotCountAgainstTheLimit(t *testing.T) {
	pool := open(t, limited, 1)
	pid := childPID(t, pool)
	for range 30 {
		_, err := pool.Process(t.Context(), useSome(""))
		require.NoError(t, err)
	}
	assert.Equal(t, pid, childPID(t, pool))
}

func TestThreadsDoNotCountAgainstTheLimit(t *testing.T) {
	_, err := open(t, limited, 1).Process(t.Context(), useThreads(""))
	assert.NoError(t, err)
}
