//go:build linux

package subprocess_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkEcho is for profiling. The comparison with peers is in the bench module.
func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{0, 1 << 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			pool, err := byteEcho.NewPool(1)
			require.NoError(b, err)
			defer pool.Close()
			data := make([]byte, size)
			for b.Loop() {
				_, err = pool.Process(context.Background(), data)
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
