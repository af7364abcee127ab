package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
)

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

func newConfig(opts []Option) config {
	c := config{codec: jsonCodec{}}
	for _, opt := range opts {
		must(opt != nil, "opts holds a nil Option")
		opt(&c)
	}
	return c
}

var errNotUTF8 = errors.New("a string is not valid UTF-8, which JSON cannot carry: use []byte or another codec")

type jsonCodec struct{}

func (jsonCodec) Marshal(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err == nil && hasReplacedBytes(data) && !survives(value, data) {
		return nil, errNotUTF8
	}
	return data, err
}

func (jsonCodec) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

// hasReplacedBytes looks for the escape that encoding/json silently writes in
// place of a byte that is not UTF-8. A real U+FFFD it writes unescaped.
func hasReplacedBytes(data []byte) bool {
	escape := []byte(`\ufffd`)
	return bytes.Contains(data, escape) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), escape)
}

// survives spares a value, such as a json.RawMessage, that holds that escape itself.
func survives(value any, data []byte) bool {
	decoded := reflect.New(reflect.TypeOf(value))
	return json.Unmarshal(data, decoded.Interface()) == nil && reflect.DeepEqual(value, decoded.Elem().Interface())
}
