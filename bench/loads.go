package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const loadsMethod = `On virtual time, with 8 workers, random arrivals, jobs of 5 ms on average (exponential) that ignore
their context, and callers that hang up after 100 ms, unless a row says otherwise. Goodput is the job time
that went into answers in time, as a share of capacity, over 10 s from a cold start. Each limiter stands in
front of the same pool under WithStrictOrder. Its first figure is for the one tuning that does best over all
rows; in brackets is the best that any tuning does on that row. A looping caller that is refused at once
calls again after 1 ms.

`

// tableFromTest runs a test of this package, and returns what it wrote to the file
// that its flag names. Only a test can have virtual time.
func tableFromTest(test, fileFlag string, args ...string) (string, error) {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "table.md")
	args = append([]string{"test", "-run", "^" + test + "$", "github.com/tunny/tunny/bench", fileFlag, path}, args...)
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w: %s", test, err, output)
	}
	table, err := os.ReadFile(path)
	return string(table), err
}

func measureLoads() (string, error) {
	table, err := tableFromTest("TestWriteLoadsTable", "-loads.table")
	return printed(loadsMethod + table), err
}
