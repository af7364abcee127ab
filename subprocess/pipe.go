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

// A pipe gives up on a message that stands still. That is for the parent: the
// child's ends are blocking, and refuse the deadlines.
type pipe struct {
	file       *os.File
	midMessage bool  // between messages, a read waits as long as the job takes
	written    int64 // bytes, in all
}

func (p *pipe) Read(b []byte) (int, error) {
	if !p.midMessage {
		_ = p.file.SetReadDeadline(time.Time{})
		return p.file.Read(b)
	}
	for range patience {
		_ = p.file.SetReadDeadline(time.Now().Add(time.Second))
		n, err := p.file.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, errStoppedWriting
}

func (p *pipe) Write(b []byte) (int, error) {
	total := 0
	for still := 0; still < patience; still++ {
		_ = p.file.SetWriteDeadline(time.Now().Add(time.Second))
		n, err := p.file.Write(b[total:])
		total += n
		p.written += int64(n)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return total, err
		}
		if n > 0 {
			still = 0
		}
	}
	return total, errStoppedReading
}
