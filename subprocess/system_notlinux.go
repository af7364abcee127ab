//go:build !linux

package subprocess

import (
	"errors"
	"fmt"
	"os"
	"sync"
)

const isLinux = false

// firstBinary is the binary as the first child found it.
var firstBinary = sync.OnceValues(statBinary)

func statBinary() (os.FileInfo, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return os.Stat(path)
}

// executable refuses a binary that has been replaced, whose types may differ from the parent's.
func executable() (string, error) {
	first, err := firstBinary()
	if err != nil {
		return "", err
	}
	now, err := statBinary()
	if err != nil {
		return "", err
	}
	if !os.SameFile(first, now) || !first.ModTime().Equal(now.ModTime()) {
		return "", fmt.Errorf("the binary %s has been replaced on disk", first.Name())
	}
	return os.Executable()
}

// killGroupOnClose is Linux's alone. Here it is left to the child to see its pipes end.
func killGroupOnClose(*os.File, int) error { return nil }

func setCapacity(*os.File, int) {}

func limitData(int64) error { return errors.ErrUnsupported }
