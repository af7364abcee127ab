package main

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestTheTotalForTheGoSourceTreeAgreesWithWalkDir(t *testing.T) {
	root, err := filepath.EvalSymlinks(filepath.Join(build.Default.GOROOT, "src"))
	require.NoError(t, err)
	var want int64
	require.NoError(t, filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			want += info.Size()
		}
		return err
	}))
	require.Greater(t, want, int64(10<<20))

	pool := tunny.NewTasks(4, tunny.WithQueueSize(1)) // a queue that is always full
	defer pool.Close()
	total, err := diskUsage(pool, root)
	require.NoError(t, err)
	assert.Equal(t, want, total)
}

func makeTree(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("dir/sub", 0o700))
	require.NoError(t, os.WriteFile("dir/a", make([]byte, 1), 0o600))
	require.NoError(t, os.WriteFile("dir/sub/b", make([]byte, 20), 0o600))
}

func TestLinksAreFollowedOnlyWhereNamedAndAMissingPathIsNamed(t *testing.T) {
	makeTree(t)
	require.NoError(t, os.Symlink("dir/sub", "link"))
	require.NoError(t, os.Symlink("..", "dir/sub/loop"))
	var stdout, stderr strings.Builder
	assert.Equal(t, 1, run([]string{"missing", "dir", "link", "link/..", "dir/a"}, &stdout, &stderr))
	assert.Equal(t, "0\tmissing\n21\tdir\n20\tlink\n21\tlink/..\n1\tdir/a\n", stdout.String())
	assert.Contains(t, stderr.String(), "missing")
}

func TestAnUnreadableDirectoryIsNamedAndTheRestIsCounted(t *testing.T) {
	makeTree(t)
	require.NoError(t, os.Mkdir("dir/locked", 0))
	if _, err := os.ReadDir("dir/locked"); err == nil {
		t.Skip("this user may read anything")
	}
	var stdout, stderr strings.Builder
	assert.Equal(t, 1, run([]string{"dir"}, &stdout, &stderr))
	assert.Equal(t, "21\tdir\n", stdout.String())
	assert.Contains(t, stderr.String(), "locked")
}
