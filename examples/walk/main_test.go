package main

import (
	"context"
	"go/build"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serially(ctx context.Context, paths []string) (hashes []string, err error) {
	for _, path := range paths {
		hash, err := hashPath(ctx, path, serially)
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, hash)
	}
	return hashes, nil
}

func TestEverySizeAgreesWithASerialRun(t *testing.T) {
	root := filepath.Join(build.Default.GOROOT, "src", "go")
	want, err := hashPath(t.Context(), root, serially)
	require.NoError(t, err)
	for _, size := range []int{1, 2, 8} {
		got, err := hashTree(root, size)
		require.NoError(t, err)
		assert.Equal(t, want, got, "size %d", size)
	}
}

func TestEachChangeDeepInTheTreeChangesTheHash(t *testing.T) {
	t.Chdir(t.TempDir())
	seen := map[string]bool{}
	changed := func(err error) {
		require.NoError(t, err)
		hash, err := hashTree(".", 1)
		require.NoError(t, err)
		assert.NotContains(t, seen, hash)
		seen[hash] = true
	}
	changed(os.MkdirAll("a/b", 0o700))
	changed(os.WriteFile("a/b/c", []byte("1"), 0o600))
	changed(os.WriteFile("a/b/c", []byte("2"), 0o600))
	changed(os.Rename("a/b/c", "a/b/d"))
	changed(os.Symlink("..", "a/b/loop"))
}

func TestAMissingPathIsNamed(t *testing.T) {
	_, err := hashTree("missing", 1)
	assert.ErrorContains(t, err, "missing")
}
