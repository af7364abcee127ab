package tunny

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/tunny/tunny/internal/goroutine"
	"github.com/tunny/tunny/internal/window"
)

var errSourceExited = errors.New("tunny: the source of a Stream called runtime.Goexit")

// stream is one run of a Stream. The source's goroutine queues each job with a
// slot of the window for its result, and the consumer reads the slots in order.
type stream[In, Out any] struct {
	batch[In, Out]
	window *window.Window[streamed[Out]]

	// These belong to the source's goroutine.
	pace    window.Pace
	refused error
}

// streamed is what the consumer finds in a slot.
type streamed[Out any] struct {
	reply[Out]
	kind streamedKind
}

type streamedKind uint8

const (
	jobResult     streamedKind = iota
	sourceError                // in an input's place
	streamRefusal              // of a job, which ends the stream
	sourceEnd                  // with the reason, if it crashed
)

// streamSlot is the owner of a streamed job. No failure stops the others: the
// consumer sees to that, when it comes to one that is not the job's own.
type streamSlot[In, Out any] window.Slot[streamed[Out]]

func (*streamSlot[In, Out]) fail(in In, f failure) (bool, error) { return true, batchError(in, f) }

func (s *streamSlot[In, Out]) deliver(_ int, r reply[Out]) {
	(*window.Slot[streamed[Out]])(s).Fill(streamed[Out]{reply: r})
}

// Stream runs a job for each input that source yields, and yields the results
// in the same order. It holds at most max(32, 8 × size) inputs and results, or up
// to 1024 while they pass in well under a millisecond. See [WithReadAhead].
//
// A job's failure is yielded in its place as a [*JobError], and the stream goes
// on. If ctx ends or the pool closes first, a bare ctx.Err() or
// [ErrPoolNotRunning] is yielded last. Breaking out cancels the remaining jobs.
// However the loop ends, it ends only when the stream's jobs have. A cancel or a
// break drops the results not yet yielded; to stop without that, close the pool.
//
// source runs on a goroutine of its own, so results arrive even while it blocks.
// Nothing waits for that goroutine: it stops at its next yield. If source
// panics, the panic is raised again in the consumer, after the earlier results.
func (p *PoolOf[In, Out]) Stream(ctx context.Context, source iter.Seq[In]) iter.Seq2[Out, error] {
	must(source != nil, "source is a nil function")
	return p.streamFrom(ctx, func(s *stream[In, Out]) {
		for in := range source {
			if !s.put(in, nil) {
				return
			}
		}
	})
}

// Stream2 is Stream for a source that can fail, such as another stream. An error
// from source is yielded in its place, unchanged, and the stream goes on for as
// long as source does.
func (p *PoolOf[In, Out]) Stream2(ctx context.Context, source iter.Seq2[In, error]) iter.Seq2[Out, error] {
	must(source != nil, "source is a nil function")
	return p.streamFrom(ctx, func(s *stream[In, Out]) {
		for in, err := range source {
			if !s.put(in, err) {
				return
			}
		}
	})
}

func (p *PoolOf[In, Out]) streamFrom(ctx context.Context, read func(*stream[In, Out])) iter.Seq2[Out, error] {
	mustHaveContext(ctx)
	return func(yield func(Out, error) bool) {
		err := ctx.Err()
		if err == nil && isClosed(p.closing) {
			err = ErrPoolNotRunning
		}
		if err == nil {
			s := &stream[In, Out]{window: p.newWindow(), pace: window.NewPace(p.GetSize(), p.cfg.readAhead, p.now())}
			s.init(ctx, p)
			s.watchCaller()
			go s.produce(read)
			err = s.consume(yield)
		}
		if err != nil {
			var none Out
			yield(none, err)
		}
	}
}

func (p *PoolOf[In, Out]) newWindow() *window.Window[streamed[Out]] {
	if w, ok := p.windows.Get().(*window.Window[streamed[Out]]); ok {
		return w
	}
	return window.New[streamed[Out]]()
}

// consume yields the results, and returns the reason if they end early.
func (s *stream[In, Out]) consume(yield func(Out, error) bool) error {
	var item streamed[Out] // taken, and not yet yielded
	ok := false
	defer func() { s.end(item, ok) }()
	for jobs := uint64(0); ; s.window.Release() {
		item, ok = s.next(jobs)
		_, failedAlone := item.err.(*JobError) //nolint:errorlint // ours, unwrapped
		switch err := s.caller.Err(); {
		case item.kind == sourceEnd:
			if panicked, ok := errors.AsType[*PanicError](item.err); ok {
				panic(panicked.Value)
			}
			return cmp.Or(item.err, err) // a source may end because ctx did
		case err != nil:
			return err
		case !ok || item.err != nil && !failedAlone && item.kind != sourceError:
			return ErrPoolNotRunning // with ctx alive, nothing else stops a stream
		case item.kind == jobResult:
			jobs++
		}
		if ok = false; !yield(item.out, item.err) {
			return nil
		}
	}
}

// next waits for the next item, after the results of so many jobs. It gives up when
// the caller's context ends, or when the pool has closed without accepting another.
func (s *stream[In, Out]) next(jobs uint64) (streamed[Out], bool) {
	p := s.pool
	for closing := p.closing; ; {
		if item, ok := s.window.Take(); ok {
			return item, true
		}
		select {
		case <-s.window.Filled():
		case <-s.caller.Done():
			return streamed[Out]{}, false
		case <-closing:
			p.mu.Lock()
			accepted := s.waiting.Queued
			p.mu.Unlock()
			if jobs == accepted {
				return s.window.Take()
			}
			closing = nil
		}
	}
}

// end waits for the stream's jobs, and discards the results that were not
// yielded, beginning with item if ok.
func (s *stream[In, Out]) end(item streamed[Out], ok bool) {
	if ok && item.kind == sourceEnd { // so every slot has been filled and taken
		s.wait(doNothing)
		s.window.Reset()
		s.pool.windows.Put(s.window)
		return
	}
	s.abort(context.Canceled)
	s.wait(doNothing)
	if !ok {
		item, ok = s.window.Take()
	}
	for ; ok && item.kind < streamRefusal; item, ok = s.window.Take() {
		if item.err == nil {
			s.pool.hooks.insiders.Run(func() { s.pool.discard(item.out) })
		}
	}
}

// produce is the source's goroutine. The slot that it holds is always the next to
// be filled, by a job or with the end.
func (s *stream[In, Out]) produce(read func(*stream[In, Out])) {
	goroutine.GrowStack()
	last := streamed[Out]{kind: sourceEnd}
	defer func() { s.window.Peek().Fill(last) }()
	guard(func() error {
		if read(s); s.refused != nil {
			last.kind, last.err = streamRefusal, s.refused
		}
		return nil
	}, func(err error) {
		if last.err = errSourceExited; isPanic(err) {
			last.err = err
			s.pool.hooks.reportFrom("Stream source", err)
		}
	})
}

// put passes on what the source has yielded, and reports whether to read more.
// It returns once there is room for that.
func (s *stream[In, Out]) put(in In, err error) bool {
	slot := s.window.Peek()
	if err == nil {
		s.refused = s.pool.enqueue(s.ctx, &job[In, Out]{s.terms((*streamSlot[In, Out])(slot)), in}, nil, waitForRoom)
	} else if s.refused = s.ctx.Err(); s.refused == nil {
		slot.Fill(streamed[Out]{reply[Out]{err: err}, sourceError})
	}
	if s.refused != nil {
		return false
	}
	if s.window.Advance()%window.PaceEvery == 0 {
		s.pace.Passed(s.pool.now())
	}
	if limit, step := s.pace.Limit(); !s.window.AwaitRoom(s.ctx, limit, step) {
		s.refused = s.ctx.Err()
	}
	return s.refused == nil
}
