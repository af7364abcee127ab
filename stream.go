package tunny

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/tunny/tunny/internal/window"
)

const minReadAhead = 1024

var errSourceExited = errors.New("tunny: the source of a Stream called runtime.Goexit")

// stream is one run of a Stream. The source's goroutine queues each job with a
// slot of the window for its result, and the consumer reads the slots in order.
type stream[In, Out any] struct {
	pool   *PoolOf[In, Out]
	batch  batch
	window window.Window[streamed[Out]]
}

// streamed is a job's result, or the end of the source with the reason, if any.
type streamed[Out any] struct {
	reply[Out]
	end bool
}

// streamSlot is the recipient of a streamed job.
type streamSlot[Out any] window.Slot[streamed[Out]]

func (s *streamSlot[Out]) deliver(out Out, err error) {
	(*window.Slot[streamed[Out]])(s).Fill(streamed[Out]{reply: reply[Out]{out, err}})
}

// Stream runs a job for each input that source yields, and yields the results
// in the same order. It reads at most max(1024, 2 × size) inputs ahead, so its
// memory does not grow with the input.
//
// A job's failure is yielded in its place as a [*JobError], and the stream goes
// on. If ctx ends or the pool closes first, a bare ctx.Err() or
// [ErrPoolNotRunning] is yielded last. Breaking out cancels the remaining jobs.
//
// source runs on a goroutine of its own, so results arrive even while it blocks.
// Nothing waits for that goroutine: it stops at its next yield. If source
// panics, the panic is raised again in the consumer, after the earlier results.
func (p *PoolOf[In, Out]) Stream(ctx context.Context, source iter.Seq[In]) iter.Seq2[Out, error] {
	mustHaveContext(ctx)
	must(source != nil, "source is a nil function")
	return func(yield func(Out, error) bool) {
		if err := p.stream(ctx, source, yield); err != nil {
			var none Out
			yield(none, err)
		}
	}
}

// stream yields the results, and returns the reason if they end early.
func (p *PoolOf[In, Out]) stream(ctx context.Context, source iter.Seq[In], yield func(Out, error) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if isClosed(p.closing) {
		return ErrPoolNotRunning
	}
	s := &stream[In, Out]{pool: p}
	s.window.Init(max(minReadAhead, 2*p.GetSize()) - 1) // the consumer holds one more
	p.openBatch(ctx, &s.batch)
	defer s.batch.abort(context.Canceled)
	go s.read(source)

	for taken := uint64(0); ; taken++ {
		item, ok := s.next(ctx, taken)
		_, failedAlone := item.err.(*JobError) //nolint:errorlint // ours, unwrapped
		switch {
		case item.end:
			if panicked, ok := errors.AsType[*PanicError](item.err); ok {
				panic(panicked.Value)
			}
			return cmp.Or(item.err, ctx.Err()) // a source may end because ctx did
		case ctx.Err() != nil:
			return ctx.Err()
		case !ok || item.err != nil && !failedAlone:
			return ErrPoolNotRunning // with ctx alive, nothing else stops a stream
		case !yield(item.out, item.err):
			return nil
		}
	}
}

// next waits for the item after those taken. It gives up when ctx ends, or when
// the pool has closed without accepting that item.
func (s *stream[In, Out]) next(ctx context.Context, taken uint64) (streamed[Out], bool) {
	p := s.pool
	for closing := p.closing; ; {
		if item, ok := s.window.Take(); ok {
			return item, true
		}
		select {
		case <-s.window.Filled():
		case <-ctx.Done():
			return streamed[Out]{}, false
		case <-closing:
			p.mu.Lock()
			accepted := s.batch.accepted
			p.mu.Unlock()
			if taken == accepted {
				return s.window.Take()
			}
			closing = nil
		}
	}
}

// read is the source's goroutine. The slot that it holds is always the next to
// be filled, by a job or with the end.
func (s *stream[In, Out]) read(source iter.Seq[In]) {
	ctx := s.batch.ctx
	end := streamed[Out]{end: true}
	defer func() { s.window.Peek().Fill(end) }()
	guard(func() error {
		for in := range source {
			if !s.window.MakeRoom(ctx) {
				end = streamed[Out]{reply: reply[Out]{err: ctx.Err()}}
				break
			}
			j := job[In, Out]{ctx: ctx, in: in, to: (*streamSlot[Out])(s.window.Peek()), batch: &s.batch, kind: streamJob}
			if err := s.pool.enqueue(ctx, &j, waitForRoom); err != nil {
				end = streamed[Out]{reply: reply[Out]{err: err}}
				break
			}
			s.window.Advance()
		}
		return nil
	}, func(err error) {
		end.end, end.err = true, errSourceExited
		if isPanic(err) {
			end.err = err
			s.pool.cfg.reportFrom("Stream source", err)
		}
	})
}
