package subprocess

import (
	"os"
	"regexp"

	"github.com/tunny/tunny"
)

// CrashError means that a child died, or was killed. It fails one job, and the child is replaced.
type CrashError struct {
	// State has the exit code or the signal. It is nil if something else
	// reaped the child, as happens when the parent ignores SIGCHLD.
	State *os.ProcessState

	// Stderr is what the child wrote there since its last job began. Of more than
	// 64 KiB, it has the start and the end.
	Stderr string
}

// crashLine matches the line with which the Go runtime explains a crash.
var crashLine = regexp.MustCompile(`(?m)^(fatal error|panic|SIG[A-Z]+): .{1,200}`)

// Error prints State and, if the Go runtime gave one, the reason. It leaves out the rest of Stderr.
func (e *CrashError) Error() string {
	text := "the child died: status unknown"
	if e.State != nil {
		text = "the child died: " + e.State.String()
	}
	reason := crashLine.FindString(e.Stderr)
	if reason == "" {
		return text
	}
	return text + ": " + reason
}

// Unwrap returns [tunny.ErrWorkerBroken].
func (e *CrashError) Unwrap() error { return tunny.ErrWorkerBroken }
