package subprocess

import (
	"io"
	"sync"
)

// keptAtEachEnd serves a Go crash, whose reason comes first, and a log, whose last lines matter.
const keptAtEachEnd = 32 << 10

// A stderrLog passes a child's stderr on, and keeps some for a [CrashError].
type stderrLog struct {
	to io.Writer

	mu         sync.Mutex
	head, tail []byte
	total      int64
}

// Write never fails, since the child would block if its pipe were no longer read.
func (l *stderrLog) Write(b []byte) (int, error) {
	l.keep(b)
	_, _ = l.to.Write(b)
	return len(b), nil
}

func (l *stderrLog) keep(b []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total += int64(len(b))
	n := min(len(b), keptAtEachEnd-len(l.head))
	l.head = append(l.head, b[:n]...)
	l.tail = append(l.tail, b[n:]...)
	l.tail = l.tail[max(0, len(l.tail)-keptAtEachEnd):]
}

func (l *stderrLog) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head, l.tail, l.total = nil, nil, 0
}

func (l *stderrLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total > 2*keptAtEachEnd {
		return string(l.head) + "\n[...]\n" + string(l.tail)
	}
	return string(l.head) + string(l.tail)
}
