package tunny

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/tunny/tunny/internal/jobctx"
	"github.com/tunny/tunny/internal/window"
)

var errSourceExited = errors.New("tunny: the source of a Stream called runtime.Goexit")

// Stream runs a job for each input that source yields, and yields the results
// in the same order. It holds at most max(32, 8 × size) inputs and results, for the
// pool's present size. See [WithReadAhead].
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

func (p *typedPool[In, Out]) streamFrom(ctx context.Context, read func(*stream[In, Out])) iter.Seq2[Out, error] {
	mustHaveContext(ctx)
	return func(yield func(Out, error) bool) {
		err := ctx.Err()
		if err == nil && isClosed(p.engine.closing) {
			err = ErrPoolNotRunning
		}
		if err == nil {
			s := &stream[In, Out]{pool: p, window: window.New[streamed[Out]]()}
			s.batch.init(jobctx.Inherit(ctx, jobctx.AsGiven), p.engine, false)
			s.batch.watchCaller()
			go s.produce(read)
			err = s.consume(yield)
		}
		if err != nil {
			var none Out
			yield(none, err)
		}
	}
}

// stream is one run of a Stream. The source's goroutine queues each job and puts its
// future in the window, and the consumer waits for the futures in order.
type stream[In, Out any] struct {
	pool   *typedPool[In, Out]
	window *window.Window[streamed[Out]]
	batch  batch
	wait   *wait // the consumer's; nil unless the stream comes from one of the pool's jobs

	readToEnd bool // the consumer has had every job's result
}

// streamed is a job's future, or else what the source gave.
type streamed[Out any] struct {
	future *Future[Out]
	err    error // in an input's place; or the source's crash, if it has ended
	isEnd  bool
}

// produce is the source's goroutine.
func (s *stream[In, Out]) produce(read func(*stream[In, Out])) {
	end := streamed[Out]{isEnd: true}
	defer func() { s.window.Push(end) }()
	guard(func() error {
		read(s)
		return nil
	}, func(err error) {
		end.err = errSourceExited
		if isPanic(err) {
			end.err = err
			s.pool.engine.hooks.reportFrom("Stream source", err)
		}
	})
}

// put passes on what the source has yielded, and reports whether to read more.
// It returns once there is room for that.
func (s *stream[In, Out]) put(in In, sourceErr error) bool {
	if sourceErr != nil {
		return s.awaitRoom(s.window.Push(streamed[Out]{err: sourceErr}))
	}
	p, b, f := s.pool, &s.batch, new(Future[Out])
	q := queued[In, Out]{b.ctx, in, f}
	var t *queuedTask[In, Out]
	if p.describesJobs { // before the future is in the window, since the lane function may panic
		t = p.newQueuedTask(q, b)
	}
	count := s.window.Push(streamed[Out]{future: f}) // first, so that the consumer misses no job that is accepted
	var err error
	if t != nil {
		err = p.engine.enqueue(b.ctx, &t.job, waitForRoom)
	} else {
		err = p.queue(b.ctx, q, b, waitForRoom)
	}
	if err != nil {
		var none Out
		f.settle(none, err)
		if !failedAlone(err) {
			return false
		}
	}
	return s.awaitRoom(count)
}

func failedAlone(err error) bool {
	_, ok := err.(*JobError) //nolint:errorlint // ours, unwrapped
	return ok
}

// awaitRoom is given the most that can be in the window. It reports false if the stream ends first.
func (s *stream[In, Out]) awaitRoom(count int) bool {
	for e := s.pool.engine; !s.batch.stopped.Load(); {
		size := e.size.Load()
		workers := min(size.n, maxBuilt)
		limit := cmp.Or(e.cfg.readAhead, max(32, 8*workers))
		if count < limit {
			return true
		}
		// To be woken less often it waits for more room, but leaves each worker two jobs.
		freed := s.window.Full(limit, max(1, (limit-2*workers)/2))
		if freed == nil {
			return true
		}
		select {
		case <-freed:
		case <-size.changed:
		case <-s.batch.life.Context().Done():
			return false
		}
	}
	return false
}

// consume yields the results, and returns the reason if they end early.
func (s *stream[In, Out]) consume(yield func(Out, error) bool) error {
	s.wait = s.batch.newWait()
	var item streamed[Out] // taken, and not yet yielded
	defer func() { s.end(item) }()
	for {
		var ok bool
		item, ok = s.next()
		var out Out
		err := item.err
		if ok && item.future != nil {
			out, err = item.future.out, item.future.err
		}
		switch left := s.batch.ctx.Err(); {
		case item.isEnd:
			s.readToEnd = true
			if panicked, ok := errors.AsType[*PanicError](err); ok {
				panic(panicked.Value)
			}
			return cmp.Or(err, left, s.stoppedBy()) // a source may end because ctx did
		case left != nil:
			return left
		case !ok || item.future != nil && err != nil && !failedAlone(err):
			return cmp.Or(s.stoppedBy(), ErrPoolNotRunning)
		}
		item = streamed[Out]{}
		if !yield(out, err) {
			return nil
		}
	}
}

// stoppedBy returns the reason why the stream was stopped, or nil if it was not.
func (s *stream[In, Out]) stoppedBy() error {
	switch {
	case !s.batch.stopped.Load():
		return nil
	case s.batch.ctx.Err() != nil: // it may have ended since the consumer looked
		return s.batch.ctx.Err()
	case s.batch.failure() == ErrDeadlock: //nolint:errorlint // ours, unwrapped
		return ErrDeadlock
	}
	return ErrPoolNotRunning
}

// next waits for the first item, and for its future. It gives up when the caller's context
// ends, or when the pool has closed without accepting another.
func (s *stream[In, Out]) next() (item streamed[Out], ok bool) {
	item, pushed := s.window.Pop()
	if pushed == nil && (item.future == nil || item.future.isSettled()) {
		return item, true
	}
	e, left := s.pool.engine, s.batch.ctx.Done()
	if s.wait != nil {
		e.beginWait(s.wait)
		defer e.endWait(s.wait)
	}
	for closed := false; pushed != nil; item, pushed = s.window.Pop() {
		if closed {
			return item, false
		}
		select {
		case <-pushed:
		case <-left:
			return item, false
		case <-e.closing:
			closed = true
		}
	}
	if item.future == nil || item.future.isSettled() {
		return item, true
	}
	s.window.WakeProducer() // workers need not idle behind a slow job
	select {
	case <-item.future.channel():
		return item, true
	case <-left:
		return item, false
	}
}

// end waits for the stream's jobs, and discards the results that were not yielded.
func (s *stream[In, Out]) end(taken streamed[Out]) {
	if !s.readToEnd {
		s.batch.stop(context.Canceled)
	}
	s.pool.engine.lock()
	_ = s.batch.waitAndUnlock(s.wait, nil) // the consumer has had the reason
	var unread []Out
	for _, item := range append([]streamed[Out]{taken}, s.window.Close()...) {
		if f := item.future; f != nil && f.isSettled() && f.err == nil {
			unread = append(unread, f.out)
		}
	}
	s.pool.discardAll(unread)
}
