package subprocess

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// patience is the seconds that a message may stand still. Its sender has it all
// ready and its receiver has nothing else to do, so only a broken child takes that long.
// They are counted singly, so that a pause of the whole machine costs only one.
const patience = 5

var (
	errStoppedReading = fmt.Errorf("it read nothing of its request for %d seconds", patience)
	errStoppedWriting = fmt.Errorf("it sent part of a reply, and then nothing for %d seconds", patience)
)

// These are the bytes that an empty pipe takes at once. A long message crosses faster in a
// wide pipe, but all of a user's pipes share a quota, so one is widened only for that message.
const (
	leastCapacity = 4 << 10
	usualCapacity = 64 << 10
	wideCapacity  = 1 << 20
)

// A pipe gives up on a message that stands still. That is for the parent: the
// child's ends are blocking, and refuse the deadlines. The parent's would answer a lone
// caller sooner if they were too, but each job would keep one of its Ps from other work.
type pipe struct {
	file    *os.File
	timed   bool  // false between messages, when a read waits as long as the job takes
	written int64 // bytes, in all
}

func (p *pipe) Read(b []byte) (int, error) {
	if !p.timed {
		return p.file.Read(b)
	}
	defer p.clearDeadline()
	for range patience {
		_ = p.file.SetDeadline(time.Now().Add(time.Second))
		n, err := p.file.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errStoppedWriting
}

func (p *pipe) Write(b []byte) (n int, err error) {
	if p.timed {
		n, err = p.writeTimed(b)
	} else {
		n, err = p.file.Write(b)
	}
	p.written += int64(n)
	return n, err
}

func (p *pipe) writeTimed(b []byte) (int, error) {
	defer p.clearDeadline()
	total := 0
	for still := 0; still < patience; still++ {
		_ = p.file.SetDeadline(time.Now().Add(time.Second))
		n, err := p.file.Write(b[total:])
		total += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return total, err
		}
		if n > 0 {
			still = 0
		}
	}
	return total, errStoppedReading
}

func (p *pipe) clearDeadline() { _ = p.file.SetDeadline(time.Time{}) }
