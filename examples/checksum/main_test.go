package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesArePrintedInOrderAndAnUnreadableOneIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("dir/sub", 0o700))
	contents := map[string]string{"dir/a": "", "dir/sub/b": strings.Repeat("b", 1<<20), "dir/two\nlines": "c"}
	for path, content := range contents {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	require.NoError(t, os.Symlink("dir/sub", "link"))
	sum := func(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(contents[path]))) }

	var stdout, stderr strings.Builder
	assert.Equal(t, 1, run([]string{"missing", "dir", "link"}, &stdout, &stderr))
	assert.Equal(t, []string{
		sum("dir/a") + "  dir/a",
		sum("dir/sub/b") + "  dir/sub/b",
		`\` + sum("dir/two\nlines") + `  dir/two\nlines`,
		sum("dir/sub/b") + "  link/b",
		"",
	}, strings.Split(stdout.String(), "\n"))
	assert.Contains(t, stderr.String(), "missing")
}
