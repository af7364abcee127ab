package subprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess/internal/codec"
)

type readier interface{ Ready(context.Context) error }

// A server answers the parent's requests, in the child, on the goroutine that called Main.
type server[In, Out any] struct {
	*Program[In, Out]
	conn    *conn
	request header // the one being served
	worker  tunny.WorkerOf[In, Out]
	garbage *collector // nil without a memory limit

	life    context.Context // for the constructor and Ready
	endLife context.CancelFunc
}

func (p *Program[In, Out]) serve() {
	s := &server[In, Out]{Program: p, conn: newConn(parent.pipes[requestPipe], parent.pipes[replyPipe])}
	s.life, s.endLife = context.WithCancel(context.Background())
	s.serveRequests()
}

// serveRequests never returns.
func (s *server[In, Out]) serveRequests() {
	defer s.answerUnwinding()
	for {
		s.serveOne()
		if s.garbage != nil {
			s.garbage.collectIfLarge()
		}
	}
}

// answerUnwinding answers for user's code that panicked or called runtime.Goexit.
// The latter cannot be stopped, so the Close that follows is served from here.
func (s *server[In, Out]) answerUnwinding() {
	err := tunny.ErrWorkerClosed
	value := recover()
	if value != nil {
		err = &tunny.PanicError{Value: value, Stack: debug.Stack()}
	}
	s.answer(kindUnwound, err)
	s.serveRequests()
}

func (s *server[In, Out]) serveOne() {
	request, body, err := s.conn.receive(s.request.number + 1)
	if err != nil {
		lostParent(err)
	}
	s.request = request
	switch request.kind {
	case kindHello:
		ceiling, err := s.limitMemory()
		answerWith(s, memoryCodec, &ceiling, err)
	case kindBuild:
		parent.begin(request.number, s.endLife)
		err := s.buildWorker()
		_, hasReady := s.worker.(readier)
		answerWith(s, boolCodec, &hasReady, err)
	case kindReady:
		parent.begin(request.number, s.endLife)
		s.answer(kindDone, s.worker.(readier).Ready(s.life))
	case kindJob:
		out, err := s.runJob(body)
		answerWith(s, s.out, &out, err)
	case kindClose:
		s.endLife()
		s.answer(kindDone, s.closeWorker())
	}
}

func (s *server[In, Out]) limitMemory() (memoryUse, error) {
	if s.memoryLimit == 0 {
		return memoryUse{}, nil
	}
	s.garbage = newCollector(s.memoryLimit)
	return limitOwnMemory(s.memoryLimit)
}

func (s *server[In, Out]) buildWorker() error {
	worker, err := s.build(s.life)
	if err != nil {
		return err
	}
	value := reflect.ValueOf(worker)
	if !value.IsValid() || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil() {
		return s.named(errors.New("the constructor returned a nil worker"))
	}
	// The parent has checked W, but an interface hides the worker's methods until now.
	switch worker.(type) {
	case interface{ Close(context.Context) error }, interface{ Close(context.Context) },
		interface{ Ready() error }, interface{ Ready(context.Context) }:
		return s.named(fmt.Errorf("%T has a Ready or Close that would never be called: see tunny.WorkerOf", worker))
	}
	s.worker = worker
	return nil
}

func (s *server[In, Out]) runJob(body *codec.Decoder) (out Out, err error) {
	var in In
	err = s.in.Decode(body, &in)
	if err != nil {
		return out, s.named(fmt.Errorf("the input cannot be received: %w", err))
	}
	ctx, cancel := jobContext(s.request.deadline)
	defer cancel()
	parent.begin(s.request.number, cancel)
	return s.worker.Process(ctx, in)
}

func jobContext(deadline int64) (context.Context, context.CancelFunc) {
	if deadline == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithDeadline(context.Background(), time.Unix(0, deadline))
}

func (s *server[In, Out]) closeWorker() error {
	switch worker := s.worker.(type) {
	case io.Closer:
		return worker.Close()
	case interface{ Close() }:
		worker.Close()
	}
	return nil
}

// answerWith replies with a value and an error, as a function returns them.
func answerWith[T, In, Out any](s *server[In, Out], result codec.Codec[T], value *T, err error) {
	// The zero value beside an error is left out, since a type may refuse to marshal it.
	if err != nil && reflect.ValueOf(value).Elem().IsZero() {
		s.answer(kindDone, err)
		return
	}
	s.beginReply(err)
	refusal := result.Encode(&s.conn.body, value)
	if refusal != nil {
		s.answer(kindDone, errors.Join(err, s.named(fmt.Errorf("the result cannot be sent: %w", refusal))))
		return
	}
	s.sendReply(kindResult)
}

// answer replies with no value.
func (s *server[In, Out]) answer(k kind, err error) {
	s.beginReply(err)
	s.sendReply(k)
}

func (s *server[In, Out]) beginReply(err error) {
	s.conn.body.Reset()
	f := s.sentinels.describe(err)
	refusal := failureCodec.Encode(&s.conn.body, &f)
	if refusal != nil {
		s.beginReply(s.named(fmt.Errorf("the error cannot be sent: %w", refusal)))
	}
}

// sendReply ends the process after the reply to a Close.
func (s *server[In, Out]) sendReply(k kind) {
	err := s.conn.send(header{kind: k, number: s.request.number})
	if err != nil {
		lostParent(err)
	}
	s.conn.body.Reset()
	if s.request.kind == kindClose {
		os.Exit(0)
	}
}

// lostParent ends a child whose pipe has failed.
func lostParent(err error) {
	parentDied := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EPIPE)
	if parentDied {
		dieWithGroup()
	}
	fatal(fmt.Errorf("something in the child closed or used a descriptor of the pool's: %w", err))
}
