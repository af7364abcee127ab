package remote_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/remote"
)

// limitedHeaders returns what a client gets, under a limit of 8 KiB on headers,
// when its job returns err and the host adds a trailer of 1 KiB.
func limitedHeaders(t *testing.T) func(err error) error {
	n, errs := newNetwork(t), make(chan error, 1)
	n.serve(0, bare[string, int](func(ctx context.Context, _ string) (int, error) {
		assert.NoError(t, grpc.SetTrailer(ctx, metadata.Pairs("host", strings.Repeat("x", 1<<10))))
		return 0, <-errs
	}))
	client := n.client(1, grpc.WithMaxHeaderListSize(8<<10))
	return func(err error) error {
		errs <- err
		return errOf(client.Process(t.Context(), ""))
	}
}

func TestAnErrorOfUpTo4KiBArrivesWholeUnderTheHeaderLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		across := limitedHeaders(t)
		for _, unit := range []string{"x", "%", "é", "\n"} {
			for size := 128; size <= 4<<10; size += 128 {
				text := strings.Repeat(unit, size/len(unit))
				require.EqualError(t, across(errors.New(text)), text)
				require.Equal(t, &tunny.PanicError{Value: text}, across(&tunny.PanicError{Value: text}))
			}
		}
	})
}

func TestEveryErrorFitsUnderTheHeaderLimitAndKeepsWhatItWraps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		across := limitedHeaders(t)
		var all []error
		for err, sent := range wireErrors {
			if sent.reason != "JOB_ERROR" && sent.reason != "PANIC" {
				all = append(all, err)
			}
		}
		for _, unit := range []string{"x", "%", "世", "\xff "} {
			for size := 100; size < 1<<16; size += size / 2 {
				panicked := &tunny.PanicError{Value: strings.Repeat(unit, size)}
				require.ErrorAs(t, across(panicked), new(*tunny.PanicError))
				err := across(fmt.Errorf("%w %w", panicked, errors.Join(all...)))
				require.ErrorAs(t, err, new(*remote.Error))
				require.ErrorAs(t, err, new(*tunny.PanicError))
				require.ErrorIs(t, err, tunny.ErrWorkerBroken)
			}
		}
	})
}

type verboseCodec struct{ gobCodec }

func (verboseCodec) Unmarshal([]byte, any) error { return errors.New(strings.Repeat("é", 1<<16)) }

func TestACodecsLongErrorFitsUnderTheHeaderLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := connect(t, func(s *grpc.Server) {
			remote.Register(s, "pool", bare[int, int](echo[int]), remote.WithCodec(verboseCodec{}))
		}, nil, grpc.WithMaxHeaderListSize(8<<10))
		assert.ErrorContains(t, errOf(remote.NewClient[int, int](conn, "pool").Process(t.Context(), 1)), "decoding the input: éé")
	})
}

func TestAnInterceptorsDeadlineKeepsItsStatusAndMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t, grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
			return nil, status.Error(codes.DeadlineExceeded, "the token service is slow")
		}))
		n.serveHealthy(0, 0)
		distant, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for _, ctx := range []context.Context{t.Context(), distant} {
			err := errOf(n.client(1).Process(ctx, ""))
			assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
			assert.ErrorContains(t, err, "the token service is slow")
		}
	})
}

// lateContext has a deadline whose timer has yet to fire.
type lateContext struct {
	context.Context
	deadline time.Time
}

func (c lateContext) Deadline() (time.Time, bool) { return c.deadline, true }

func TestTheCallersDeadlineIsBareEvenIfGRPCSeesItFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNetwork(t)
		n.serveHealthy(0, time.Hour)
		assert.Equal(t, context.DeadlineExceeded, errOf(n.client(1).Process(lateContext{t.Context(), time.Now()}, "")))
	})
}
