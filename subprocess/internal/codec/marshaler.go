package codec

import (
	"encoding"
	"encoding/gob"
	"encoding/json"
	"reflect"
)

// A marshaler is a pair of methods by which a type marshals itself.
type marshaler struct {
	writer, reader reflect.Type // the interfaces
	marshal        func(pointer reflect.Value) ([]byte, error)
	unmarshal      func(pointer reflect.Value, data []byte) error
}

func newMarshaler[W, R any](marshal func(W) ([]byte, error), unmarshal func(R, []byte) error) *marshaler {
	return &marshaler{
		writer: reflect.TypeFor[W](),
		reader: reflect.TypeFor[R](),
		marshal: func(pointer reflect.Value) ([]byte, error) {
			return marshal(pointer.Interface().(W))
		},
		unmarshal: func(pointer reflect.Value, data []byte) error {
			return unmarshal(pointer.Interface().(R), data)
		},
	}
}

var (
	exactMarshalers = []*marshaler{
		newMarshaler(gob.GobEncoder.GobEncode, gob.GobDecoder.GobDecode),
		newMarshaler(encoding.BinaryMarshaler.MarshalBinary, encoding.BinaryUnmarshaler.UnmarshalBinary),
	}

	// These are written for people and may lose detail, so they are a last resort.
	textMarshalers = []*marshaler{
		newMarshaler(encoding.TextMarshaler.MarshalText, encoding.TextUnmarshaler.UnmarshalText),
		newMarshaler(json.Marshaler.MarshalJSON, json.Unmarshaler.UnmarshalJSON),
	}
)

// marshalerOf returns nil if t crosses by its parts.
func marshalerOf(t reflect.Type) *marshaler {
	m := firstOwned(t, exactMarshalers)
	if m == nil && hasUnexportedField(t) {
		return firstOwned(t, textMarshalers)
	}
	return m
}

func firstOwned(t reflect.Type, marshalers []*marshaler) *marshaler {
	pointer := reflect.PointerTo(t)
	for _, m := range marshalers {
		if pointer.Implements(m.writer) && pointer.Implements(m.reader) && !m.mayBePromotedIn(t) {
			return m
		}
	}
	return nil
}

// mayBePromotedIn reports whether t embeds something that has m's methods. Those
// of an embedded time.Time would drop the fields beside it, and package reflect
// cannot tell them from t's own.
func (m *marshaler) mayBePromotedIn(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(m.writer) || reflect.PointerTo(f.Type).Implements(m.writer)) {
			return true
		}
	}
	return false
}

func hasUnexportedField(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if !f.IsExported() && !holdsNothing(f) {
			return true
		}
	}
	return false
}
