package subprocess

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/tunny/tunny/subprocess/internal/codec"
)

// The parent sends a request and the child sends one reply, in turn.
type kind uint8

const (
	// Requests. Only a job has a body: its input.
	kindHello kind = iota // is answered with a memoryUse: the most that the child may hold
	kindBuild             // is answered with whether the worker has a Ready
	kindReady
	kindJob
	kindClose

	// Replies. The body is a *failure and then, for kindResult, a value.
	kindResult
	kindDone
	kindUnwound // the user's code panicked or called runtime.Goexit
)

// A message is a header, a body, and the mark again. The marks and the number
// keep anything else that gets into the pipe from passing for a message.
type header struct {
	kind     kind
	number   uint64 // of the request
	deadline int64  // of a job, in Unix nanoseconds; 0 for none
}

const (
	mark       = "\xf5tun"
	headerSize = len(mark) + 1 + 8 + 8 + 4
	bufferSize = 16 << 10
)

var errRubbish = errors.New("it sent bytes that are not a reply")

// A conn sends and receives messages on a pair of pipes. One goroutine uses it at a time.
type conn struct {
	in, out pipe
	reader  *bufio.Reader
	writer  *bufio.Writer
	body    codec.Encoder // of the next message to send
}

func newConn(in, out *os.File) *conn {
	c := &conn{in: pipe{file: in}, out: pipe{file: out}}
	c.reader = bufio.NewReaderSize(&c.in, bufferSize)
	c.writer = bufio.NewWriterSize(&c.out, bufferSize)
	return c
}

// send leaves c.body as it is.
func (c *conn) send(h header) error {
	// The last message has been read, so a short one cannot block, and is spared a timer.
	c.out.timed = headerSize+c.body.Size()+len(mark) > leastCapacity
	if c.body.Size() > usualCapacity {
		setCapacity(c.out.file, wideCapacity)
	}

	b := append(c.writer.AvailableBuffer(), mark...)
	b = append(b, byte(h.kind))
	b = binary.LittleEndian.AppendUint64(b, h.number)
	b = binary.LittleEndian.AppendUint64(b, uint64(h.deadline))
	b = binary.LittleEndian.AppendUint32(b, uint32(c.body.Size()))

	// The writer keeps its first error, for Flush.
	_, _ = c.writer.Write(b)
	for part := range c.body.Parts {
		_, _ = c.writer.Write(part)
	}
	_, _ = c.writer.WriteString(mark)
	return c.writer.Flush()
}

// receive waits for the message with a number. It gives io.EOF if the pipe ends
// before the message, and io.ErrUnexpectedEOF if it ends inside.
func (c *conn) receive(number uint64) (header, *codec.Decoder, error) {
	c.in.timed = false
	_, err := c.reader.Peek(1)
	if err != nil {
		return header{}, nil, err
	}
	c.in.timed = true
	h, body, err := c.readMessage(number)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if len(body) > usualCapacity {
		setCapacity(c.in.file, usualCapacity)
	}
	return h, codec.NewDecoder(body), err
}

func (c *conn) readMessage(number uint64) (h header, body []byte, err error) {
	err = c.readMark()
	if err != nil {
		return h, nil, err
	}
	b, err := c.next(headerSize - len(mark))
	if err != nil {
		return h, nil, err
	}
	h = header{kind(b[0]), binary.LittleEndian.Uint64(b[1:]), int64(binary.LittleEndian.Uint64(b[9:]))}
	size := binary.LittleEndian.Uint32(b[17:])
	if h.number != number || size > codec.MaxSize {
		return h, nil, errRubbish
	}
	body = make([]byte, size)
	_, err = io.ReadFull(c.reader, body)
	if err != nil {
		return h, nil, err
	}
	return h, body, c.readMark()
}

func (c *conn) readMark() error {
	b, err := c.next(len(mark))
	if err == nil && string(b) != mark {
		return errRubbish
	}
	return err
}

// next returns n bytes, which last until the next read.
func (c *conn) next(n int) ([]byte, error) {
	b, err := c.reader.Peek(n)
	if err != nil {
		return nil, err
	}
	_, err = c.reader.Discard(n)
	return b, err
}
