// Checksum prints the SHA-256 of each file under the paths given, as sha256sum
// would. Each worker reuses one hasher and one buffer. A file that cannot be read
// is named on standard error, and the exit status is then 1.
//
// Links are followed where they are named as a path. Inside a directory, only
// regular files are read, as with find -type f.
package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tunny/tunny"
)

// hasher is a tunny.Worker. Its payload is a path, and its result a line or an error.
type hasher struct {
	hash   hash.Hash
	buffer []byte
}

func newHasher() tunny.Worker { return &hasher{sha256.New(), make([]byte, 128<<10)} }

func (h *hasher) Process(payload any) any {
	path := payload.(string)
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Hiding the file's WriteTo makes CopyBuffer use our buffer.
	if _, err := io.CopyBuffer(h.hash, struct{ io.Reader }{file}, h.buffer); err != nil {
		return err
	}
	if escaped := escaper.Replace(path); escaped != path {
		return fmt.Sprintf(`\%x  %s`, h.hash.Sum(nil), escaped)
	}
	return fmt.Sprintf("%x  %s", h.hash.Sum(nil), path)
}

func (h *hasher) BlockUntilReady() { h.hash.Reset() }
func (h *hasher) Interrupt()       {}
func (h *hasher) Terminate()       {}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// walk calls visit for each file under root, or with what stands in the way.
func walk(root string, visit func(path string, err error)) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		visit(root, err)
		return
	}
	// The trailing separator makes WalkDir follow a root that is a link.
	_ = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type().IsRegular() {
			visit(path, err)
		}
		return nil
	})
}

func run(roots []string, stdout, stderr io.Writer) (status int) {
	size := runtime.GOMAXPROCS(0)
	pool := tunny.New(size, newHasher)
	defer pool.Close()

	// Each file has a caller of its own, and results are printed in walking order.
	results := make(chan chan any, 16*size)
	go func() {
		defer close(results)
		for _, root := range roots {
			walk(root, func(path string, err error) {
				result := make(chan any, 1)
				results <- result
				if err != nil {
					result <- err
				} else {
					go func() { result <- pool.Process(path) }()
				}
			})
		}
	}()

	complain := func(err error) {
		fmt.Fprintln(stderr, "checksum:", err)
		status = 1
	}
	out := bufio.NewWriter(stdout)
	for result := range results {
		line := <-result
		if err, failed := line.(error); failed {
			complain(err)
		} else {
			fmt.Fprintln(out, line)
		}
	}
	if err := out.Flush(); err != nil {
		complain(err)
	}
	return status
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: checksum path...")
		os.Exit(2)
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}
