package main

import (
	"context"

	jeffail "github.com/Jeffail/tunny"
	"github.com/panjf2000/ants/v2"

	"github.com/tunny/tunny"
)

const underRequest = "a request's context, job reads it"

type (
	serverKey struct{}
	userKey   struct{}
)

// eachRequest gives every call a context like a handler's in net/http: one that
// can be cancelled, under its connection's, with a value from middleware on top.
func (s shape) eachRequest(newCaller func() func(context.Context)) func(n int) {
	server := context.WithValue(background, serverKey{}, "server")
	return func(n int) {
		s.share(n, func(first, end int) {
			call := newCaller()
			connection, hangUp := context.WithCancel(server)
			defer hangUp()
			for range end - first {
				ctx, cancel := context.WithCancel(connection)
				call(context.WithValue(ctx, userKey{}, "user"))
				cancel()
			}
		})
	}
}

// readRequest is the job. It panics unless it has the request's context.
func readRequest(ctx context.Context) {
	check(ctx.Err())
	_ = ctx.Value(userKey{}).(string)
}

var ourRequest = contender{ourName, func(s shape) (func(int), func()) {
	p := tunny.NewFuncOf(s.workers, func(ctx context.Context, i int) (int, error) {
		readRequest(ctx)
		return i, nil
	})
	call := func(ctx context.Context) { must(p.Process(ctx, 0)) }
	return s.eachRequest(func() func(context.Context) { return call }), p.Close
}}

// The peers' jobs have no context, so they get the request's as their payload.
var requestPeers = []contender{
	{jeffailName, func(s shape) (func(int), func()) {
		p := jeffail.NewFunc(s.workers, func(ctx any) any {
			readRequest(ctx.(context.Context))
			return nil
		})
		call := func(ctx context.Context) { must(p.ProcessCtx(ctx, ctx)) }
		return s.eachRequest(func() func(context.Context) { return call }), p.Close
	}},
	{"ants", func(s shape) (func(int), func()) {
		p := must(ants.NewPoolWithFuncGeneric(s.workers, func(r *antsRequest) {
			readRequest(r.ctx)
			r.reply <- struct{}{}
		}))
		return s.eachRequest(func() func(context.Context) {
			return (&antsRequest{pool: p, reply: make(chan struct{}, 1)}).call
		}), p.Release
	}},
}

// An antsRequest serves one caller for all its calls.
type antsRequest struct {
	pool  *ants.PoolWithFuncGeneric[*antsRequest]
	ctx   context.Context
	reply chan struct{}
}

// call can leave while its job runs, but not while it waits: Invoke takes no context.
func (r *antsRequest) call(ctx context.Context) {
	r.ctx = ctx
	check(r.pool.Invoke(r))
	select {
	case <-r.reply:
	case <-ctx.Done():
		check(ctx.Err())
	}
}
