package remote

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// jsonCodec is encoding/json, but refuses a value that would lose data in silence.
type jsonCodec struct{ sent *typePlan }

func (c jsonCodec) Marshal(value any) ([]byte, error) {
	if value == nil {
		return encodeJSON(nil)
	}
	v := reflect.ValueOf(value)
	if c.sent.needsAddress || c.sent.typ.Kind() == reflect.Interface { // ValueOf looks through an interface
		pointer := reflect.New(c.sent.typ)
		pointer.Elem().Set(v)
		v, value = pointer.Elem(), pointer.Interface()
	}
	// Encoding comes first, since it reports cycles and unsupported types.
	data, err := encodeJSON(value)
	if err != nil {
		return nil, err
	}
	check := lossCheck{encoded: data}
	if err := check.value(v, c.sent, false); err != nil {
		return nil, err
	}
	return data, nil
}

func (jsonCodec) Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into) }

// encodeJSON is json.Marshal, without six bytes for each <, > and &.
func encodeJSON(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(data.Bytes(), []byte("\n")), err
}
