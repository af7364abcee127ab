// Subprocess makes thumbnails of GIF, JPEG and PNG files, each in a child process, so
// that a file which hangs its decoder or exhausts memory fails alone. It needs Linux.
//
//	go run ./examples/subprocess *.jpg
//
// writes NAME.thumb.png beside each file. Given none, it tries three of its own.
// A child that crashes prints its stack on stderr.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

var thumbnail = subprocess.Func("thumbnail", makeThumbnail, subprocess.WithMemoryLimit(256<<20))

var timeout = flag.Duration("timeout", 2*time.Second, "the most time for one file")

func main() {
	subprocess.Main()
	flag.Parse()
	if *timeout <= 0 {
		log.Fatal("-timeout must be positive")
	}
	var err error
	if flag.NArg() == 0 {
		err = trySamples(os.Stdout)
	} else {
		err = writeThumbnails(os.Stdout, flag.Args())
	}
	if err != nil {
		log.Fatal(err)
	}
}

// writeThumbnails prints a line for each file, and goes on past those that fail.
func writeThumbnails(out io.Writer, paths []string) error {
	pool, err := thumbnail.NewPool(min(len(paths), runtime.GOMAXPROCS(0)), tunny.WithJobTimeout(*timeout))
	if err != nil {
		return err
	}
	defer pool.Close()

	next := 0
	for data, err := range pool.Stream(context.Background(), slices.Values(paths)) {
		path := paths[next]
		next++
		if err != nil {
			fmt.Fprintf(out, "%s: %v\n", filepath.Base(path), err)
			continue
		}
		// The parent writes, so that a killed child leaves no partial file.
		err = os.WriteFile(path+".thumb.png", data, 0o644)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: a thumbnail of %d bytes\n", filepath.Base(path), len(data))
	}
	return nil
}
