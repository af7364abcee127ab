package table_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/table"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMapThatEmptiesKeepsWhatIsLeftAndGivesBackTheRest(t *testing.T) {
	const keys, kept = 200_000, 3
	before := liveBytes()
	var m table.Map[int, int]
	for k := range keys {
		m.Put(k, -k)
	}
	full := liveBytes() - before
	for k := kept; k < keys; k++ {
		m.Delete(k)
	}
	assert.Less(t, liveBytes()-before, full/10)
	assert.Equal(t, []int{-2, -1, 0}, slices.Sorted(m.Values()))
	assert.Equal(t, -2, m.Get(2))
	assert.Zero(t, m.Get(kept))
}
