// Walk is a parallel du: it prints the bytes in the regular files under each path
// given. Each job reads one directory, and adds a job to its own Group for each
// directory that it finds. What cannot be read is named on standard error, and the
// exit status is then 1.
//
// Links are followed only where they are named as a path.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tunny/tunny"
)

// A walk adds up one tree.
type walk struct {
	group *tunny.Group[func(context.Context) error]
	bytes atomic.Int64

	mu         sync.Mutex
	unreadable []error
}

// skip notes a failure. A job that returned it would stop the whole group.
func (w *walk) skip(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unreadable = append(w.unreadable, err)
}

// add counts a file, or queues a directory. From a job it never blocks, however
// full the queue is, so a wide tree cannot deadlock the pool.
func (w *walk) add(path string, entry fs.DirEntry) error {
	switch {
	case entry.IsDir():
		return w.group.Go(func(context.Context) error { return w.readDir(path) })
	case entry.Type().IsRegular():
		if info, err := entry.Info(); err != nil {
			w.skip(err)
		} else {
			w.bytes.Add(info.Size())
		}
	}
	return nil
}

func (w *walk) readDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		w.skip(err) // and go on with the entries that it did read
	}
	for _, entry := range entries {
		if err := w.add(filepath.Join(dir, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

// diskUsage returns the total of what it could read, and an error for the rest.
func diskUsage(pool *tunny.PoolOf[func(context.Context) error, struct{}], root string) (int64, error) {
	// With a link left in it, filepath.Join would clean "link/.." into another directory.
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(root)
	if err != nil {
		return 0, err
	}
	w := &walk{group: pool.Group(context.Background())}
	_ = w.add(root, fs.FileInfoToDirEntry(info)) // Wait returns a refusal too
	err = w.group.Wait()
	return w.bytes.Load(), errors.Join(append(w.unreadable, err)...)
}

func run(roots []string, stdout, stderr io.Writer) (status int) {
	pool := tunny.NewTasks(4 * runtime.GOMAXPROCS(0)) // the jobs also wait for the disk
	defer pool.Close()
	for _, root := range roots {
		total, err := diskUsage(pool, root)
		_, printErr := fmt.Fprintf(stdout, "%d\t%s\n", total, root)
		if err := errors.Join(err, printErr); err != nil {
			fmt.Fprintln(stderr, "walk:", err)
			status = 1
		}
	}
	return status
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: walk path...")
		os.Exit(2)
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}
