package remote

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tunny/tunny"
)

// Register serves w under name, which must be new to s. Call it before Serve. It
// panics if name is empty, or s or w is nil.
//
// Calls reach w concurrently, each with its client's deadline and cancellation,
// so w is usually a [tunny.PoolOf]. To lose no call when stopping, call the
// server's GracefulStop, and then close the pool.
//
// A call is sent on to another node only if w is itself a *tunny.PoolOf, and
// refused it. Any other worker may have begun the job.
func Register[In, Out any](s grpc.ServiceRegistrar, name string, w tunny.WorkerOf[In, Out], opts ...Option) {
	must(s != nil, "s is nil")
	must(name != "", "name is empty")
	must(w != nil, "w is nil")
	served := &service[In, Out]{name, w, isPool(w), newConfig[Out](opts)}
	info := &grpc.UnaryServerInfo{Server: served, FullMethod: fullMethod(name)}
	handle := served.handle
	s.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName(name),
		HandlerType: (*any)(nil),
		Methods: []grpc.MethodDesc{{
			MethodName: methodName,
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (reply any, err error) {
				request := new(wrapperspb.BytesValue)
				if err := decode(request); err != nil {
					return nil, err
				}
				switch {
				case resentByPolicy(ctx): // before the interceptors, which may replace the metadata
					err = status.Error(codes.Unavailable, "an attempt failed, and the connection's retry policy may not repeat it: the job may have run")
				case intercept == nil:
					reply, err = handle(ctx, request)
				default:
					reply, err = intercept(ctx, request, info, handle)
				}
				if err != nil {
					forbidResend(ctx, err)
				}
				return reply, err
			},
		}},
	}, served)
}

type service[In, Out any] struct {
	name   string
	worker tunny.WorkerOf[In, Out]
	isPool bool
	config
}

func (s *service[In, Out]) handle(ctx context.Context, request any) (_ any, err error) {
	// A pool recovers its own jobs, but a bare worker or a codec would end the server.
	defer func() {
		if value := recover(); value != nil {
			slog.Error("tunny/remote: panic", "pool", s.name, "panic", value, "stack", string(debug.Stack()))
			panicked := &tunny.PanicError{Value: value}
			if raised, ok := value.(error); ok {
				errors.As(raised, &panicked) // a classic Process raises one that prints its stack
			}
			err = toStatus(panicked)
		}
	}()

	var in In
	if err := s.codec.Unmarshal(request.(*wrapperspb.BytesValue).GetValue(), &in); err != nil {
		return nil, newStatus(codes.InvalidArgument, "decoding the input: "+err.Error(), nil)
	}
	out, unstarted, err := s.process(ctx, in)
	if unstarted {
		return nil, toUnstartedStatus(err)
	}
	if err != nil {
		return nil, toStatus(err)
	}
	data, err := s.codec.Marshal(out)
	if err != nil {
		return nil, newStatus(codes.Internal, "encoding the result: "+err.Error(), nil)
	}
	return wrapperspb.Bytes(data), nil
}

func (s *service[In, Out]) process(ctx context.Context, in In) (out Out, unstarted bool, err error) {
	if s.isPool {
		return processOnPool(ctx, s.worker, in)
	}
	out, err = s.worker.Process(ctx, in)
	return out, false, err
}
