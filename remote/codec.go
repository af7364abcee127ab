package remote

import "reflect"

// Codec turns inputs and results into bytes and back. Unmarshal is given a
// pointer to an In or an Out. Its methods are called from many goroutines.
//
// The bytes travel inside a protobuf message, so a Codec is not registered with
// gRPC, and the program's other services are not affected.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, into any) error
}

// Option configures [Register] or [NewClient]. Give both the same.
type Option func(*config)

type config struct{ codec Codec }

// WithCodec replaces the default, encoding/json. It panics if codec is nil.
func WithCodec(codec Codec) Option {
	must(codec != nil, "WithCodec: codec is nil")
	return func(c *config) { c.codec = codec }
}

// newConfig is for the side that sends values of type Sent.
func newConfig[Sent any](opts []Option) config {
	c := config{codec: jsonCodec{planOf(reflect.TypeFor[Sent]())}}
	for _, opt := range opts {
		must(opt != nil, "opts holds a nil Option")
		opt(&c)
	}
	return c
}
