package remote

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// A retry policy in the user's service config goes by status codes, which do not say
// whether a job ran. So a Client marks its calls, and nodes keep the policy off them.
// The two grpc- keys are those of gRPC's retry design, gRFC A6.
const (
	markKey     = "tunny-retries"
	resentKey   = "grpc-previous-rpc-attempts" // absent when gRPC resends what no server saw
	pushbackKey = "grpc-retry-pushback-ms"
)

func mark(ctx context.Context) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(markKey, "client")
	md.Delete(resentKey) // a gateway may have copied it from the call that it serves
	return metadata.NewOutgoingContext(ctx, md)
}

// markKeeper marks a Client's call again if an interceptor has replaced its metadata.
// It poses as credentials, since gRPC asks those after the last interceptor.
type markKeeper struct{}

func (markKeeper) RequireTransportSecurity() bool { return false }

func (markKeeper) GetRequestMetadata(ctx context.Context, _ ...string) (restored map[string]string, _ error) {
	if ctx.Value(callKey{}) != nil && metadata.ValueFromOutgoingContext(ctx, markKey) == nil {
		restored = map[string]string{markKey: "client"}
	}
	return restored, nil
}

func has(ctx context.Context, key string) bool {
	return len(metadata.ValueFromIncomingContext(ctx, key)) > 0
}

// resentByPolicy catches what forbidResend cannot: a node that died sent no answer.
func resentByPolicy(ctx context.Context) bool { return has(ctx, resentKey) && has(ctx, markKey) }

// forbidResend is for a call that is about to fail with err. Setting metadata fails
// only if some was sent already or the call is over, which ends retries too.
func forbidResend(ctx context.Context, err error) {
	if has(ctx, markKey) {
		_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackKey, "-1"))
	} else if isUnstarted(err) {
		return // an older client has its policy retry a refusal
	}
	// A header ends the retries of older clients and of proxies. It also keeps gRPC
	// from counting the pushback against the retries of the connection's other services.
	_ = grpc.SetHeader(ctx, metadata.Pairs("tunny-job", "may-have-run"))
}
