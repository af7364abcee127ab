//go:build linux

package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/subprocess"
)

func TestMain(m *testing.M) {
	subprocess.Main()
	os.Exit(m.Run())
}

// thumbnailsOf returns the files' paths, and the line printed for each.
func thumbnailsOf(t *testing.T, limit time.Duration, files ...[]byte) (paths, lines []string) {
	*timeout = limit
	for _, data := range files {
		path := filepath.Join(t.TempDir(), "picture")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		paths = append(paths, path)
	}
	var out strings.Builder
	require.NoError(t, writeThumbnails(&out, paths))
	return paths, strings.Split(out.String(), "\n")
}

func TestThumbnailKeepsShapeAndColor(t *testing.T) {
	paths, _ := thumbnailsOf(t, time.Minute, soundPNG())
	data, err := os.ReadFile(paths[0] + ".thumb.png")
	require.NoError(t, err)
	small, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	assert.Equal(t, image.Rect(0, 0, 128, 64), small.Bounds())
	assert.Equal(t, color.RGBA{R: 200, A: 255}, small.At(100, 10))
}

func TestFileThatExhaustsMemoryFailsAlone(t *testing.T) {
	_, lines := thumbnailsOf(t, time.Minute, hugePNG(), []byte("no image"), soundPNG())
	assert.Contains(t, lines[0], "the child died")
	assert.Contains(t, lines[1], "unknown format")
	assert.Contains(t, lines[2], "a thumbnail of")
}

func TestFileThatHangsItsDecoderTimesOut(t *testing.T) {
	paths, lines := thumbnailsOf(t, 300*time.Millisecond, slowJPEG())
	assert.Contains(t, lines[0], "timed out")
	assert.NoFileExists(t, paths[0]+".thumb.png")
}
