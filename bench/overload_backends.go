package main

import (
	"context"
	"fmt"
	"time"

	jeffail "github.com/Jeffail/tunny"
	"github.com/alitto/pond/v2"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/bulkhead"

	"github.com/tunny/tunny"
)

// A backendCall runs one job for a request.
type backendCall func(context.Context) error

// A backend runs at most so many jobs at once.
type backend struct {
	name string
	open func(workers int, job func()) (call backendCall, shut func())
}

var ourBackend = backend{"ours, no option", func(workers int, job func()) (backendCall, func()) {
	p := tunny.NewFuncOf(workers, func(context.Context, struct{}) (struct{}, error) {
		job()
		return struct{}{}, nil
	})
	return func(ctx context.Context) error {
		_, err := p.Process(ctx, struct{}{})
		return err
	}, p.Close
}}

var jeffailBackend = backend{jeffailName, func(workers int, job func()) (backendCall, func()) {
	p := jeffail.NewFunc(workers, func(any) any {
		job()
		return nil
	})
	return func(ctx context.Context) error {
		_, err := p.ProcessCtx(ctx, nil)
		return err
	}, p.Close
}}

// pondBackend skips a job whose request has ended, as a careful user would.
func pondBackend(name string, opts ...pond.Option) backend {
	return backend{name, func(workers int, job func()) (backendCall, func()) {
		p := pond.NewPool(workers, opts...)
		return func(ctx context.Context) error {
			task := p.SubmitErr(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				job()
				return nil
			})
			select {
			case <-task.Done():
				return task.Wait()
			case <-ctx.Done():
				return ctx.Err()
			}
		}, p.StopAndWait
	}}
}

func refusingPond(queue int) backend {
	return pondBackend(fmt.Sprintf("pond, refusing past a queue of %d", queue), pond.WithQueueSize(queue), pond.WithNonBlocking(true))
}

// failsafeQueue pins the adaptive limiter to the number of workers. It refuses more
// and more calls as its queue grows from one multiple of that number to the other.
func failsafeQueue(from, to float64) backend {
	name := fmt.Sprintf("failsafe-go limiter, queueing %g to %g times its limit", from, to)
	return backend{name, func(workers int, job func()) (backendCall, func()) {
		limit := uint(workers)
		limiter := adaptivelimiter.NewBuilder[struct{}]().WithLimits(limit, limit, limit).WithQueueing(from, to).Build()
		return func(ctx context.Context) error {
			permit, err := limiter.AcquirePermit(ctx)
			if err != nil {
				return err
			}
			defer permit.Record()
			job()
			return nil
		}, func() {}
	}}
}

func failsafeWait(maxWait time.Duration) backend {
	return backend{fmt.Sprint("failsafe-go bulkhead, waiting ", maxWait), func(workers int, job func()) (backendCall, func()) {
		b := bulkhead.New[struct{}](uint(workers))
		return func(ctx context.Context) error {
			if err := b.AcquirePermitWithMaxWait(ctx, maxWait); err != nil {
				return err
			}
			defer b.ReleasePermit()
			job()
			return nil
		}, func() {}
	}}
}

// A peer that can be tuned comes twice, since no one setting is best: one answers
// soonest, and the other keeps as many waiting as can still be answered in time.
var backends = []backend{
	ourBackend,
	jeffailBackend,
	pondBackend("pond, defaults"),
	refusingPond(8),
	refusingPond(56),
	failsafeQueue(2, 3),
	failsafeWait(170 * time.Millisecond),
}
