// Walk prints a Merkle hash of each path given. A directory's job calls Map on its
// own pool for its entries, which finishes at any depth on a pool of any size.
//
// The hash covers names, contents and the targets of links, which are not followed.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tunny/tunny"
)

// A mapper hashes paths, and returns the hashes in order.
type mapper func(context.Context, []string) ([]string, error)

func hashPath(ctx context.Context, path string, hashAll mapper) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	h := sha256.New()
	fmt.Fprintln(h, info.Mode().Type())
	switch {
	case info.IsDir():
		err = writeDir(ctx, h, path, hashAll)
	case info.Mode().IsRegular():
		err = writeFile(h, path)
	case info.Mode()&os.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(path)
		fmt.Fprint(h, target)
	}
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

func writeDir(ctx context.Context, w io.Writer, dir string, hashAll mapper) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = dir + string(filepath.Separator) + entry.Name() // Join would clean "link/.." away
	}
	hashes, err := hashAll(ctx, paths) // the job's context marks these as its children
	for i, hash := range hashes {
		fmt.Fprintf(w, "%s %q\n", hash, entries[i].Name())
	}
	return err
}

func writeFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

func hashTree(root string, size int) (string, error) {
	var pool *tunny.PoolOf[string, string]
	pool = tunny.NewFuncOf(size, func(ctx context.Context, path string) (string, error) {
		return hashPath(ctx, path, pool.Map)
	})
	defer pool.Close()
	return pool.Process(context.Background(), root)
}

func main() {
	log.SetFlags(0)
	size := flag.Int("size", runtime.GOMAXPROCS(0), "the number of workers, at least 1")
	flag.Parse()
	if *size < 1 || flag.NArg() == 0 {
		log.Fatal("usage: walk [-size n] path..., where n is at least 1")
	}
	for _, root := range flag.Args() {
		hash, err := hashTree(root, *size)
		if err != nil {
			log.Fatal("walk: ", err)
		}
		fmt.Printf("%s\t%s\n", hash, root)
	}
}
