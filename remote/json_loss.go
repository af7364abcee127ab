package remote

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	lostText   = "a string is not valid UTF-8, which JSON cannot carry: use []byte or another codec"
	lostFields = "it has no exported fields, and JSON would carry none of its data"
	lostMethod = "its marshaller needs a pointer, and a map or an interface holds it by value"
	lostError  = "JSON cannot carry an error in an interface: send its text"
	lostDigits = "a number in an interface arrives as a float64, which cannot hold this one"
	tooDeep    = "it is nested too deeply"

	maxDepth = 50_000 // more than JSON decodes; ends a cycle through a field that JSON left out
)

func lost(v reflect.Value, why string) error { return fmt.Errorf("%s (type %v)", why, v.Type()) }

// A lossCheck walks a value that has been encoded, and finds what JSON dropped.
type lossCheck struct {
	encoded               []byte
	searched, hasReplaced bool // whether encoded holds U+FFFD
	depth                 int
}

// value checks v, whose plan is p. An untyped value is inside an interface, so the
// receiver has no type to decode it into.
func (c *lossCheck) value(v reflect.Value, p *typePlan, untyped bool) error {
	if c.depth++; c.depth > maxDepth {
		return lost(v, tooDeep)
	}
	defer func() { c.depth-- }()

	switch {
	case v.CanAddr() && p.ownWayPtr != noMethod:
		return c.marshaller(v.Addr(), p, p.ownWayPtr, untyped)
	case p.ownWay != noMethod:
		return c.marshaller(v, p, p.ownWay, untyped)
	case p.opaque && p.ownWayPtr != noMethod:
		return lost(v, lostMethod)
	case p.opaque && !v.IsZero():
		return lost(v, lostFields)
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return lost(v, lostText)
		}
	case reflect.Pointer:
		if !v.IsNil() {
			return c.value(v.Elem(), p.elem, untyped)
		}
	case reflect.Interface:
		if !v.IsNil() {
			return c.held(v.Elem())
		}
	case reflect.Struct:
		for _, field := range p.fields {
			if err := c.value(v.Field(field.index), field.typePlan, untyped && !field.quoted); err != nil {
				return err
			}
		}
	case reflect.Slice, reflect.Array:
		return c.elements(v, p.elem, untyped)
	case reflect.Map:
		return c.entries(v, p, untyped)
	}
	if untyped && !fitsFloat(v) {
		return lost(v, lostDigits)
	}
	return nil
}

func (c *lossCheck) held(v reflect.Value) error {
	p := planOf(v.Type())
	if p.isError && marshalMethodOf(v.Type()) == noMethod {
		return lost(v, lostError)
	}
	return c.value(v, p, true)
}

func (c *lossCheck) elements(v reflect.Value, elem *typePlan, untyped bool) error {
	kind := elem.typ.Kind()
	if isNumber := kind <= reflect.Float64; isNumber && elem.ownWayPtr == noMethod && (!untyped || kind == reflect.Uint8) {
		return nil
	}
	for i := range v.Len() {
		if err := c.value(v.Index(i), elem, untyped); err != nil {
			return err
		}
	}
	return nil
}

func (c *lossCheck) entries(v reflect.Value, p *typePlan, untyped bool) error {
	for entry := v.MapRange(); entry.Next(); {
		if err := c.value(entry.Key(), p.key, false); err != nil { // a key travels as a string
			return err
		}
		if err := c.value(entry.Value(), p.elem, untyped); err != nil {
			return err
		}
	}
	return nil
}

// marshaller checks a value that encodes itself. v is of p's type, or points to one.
func (c *lossCheck) marshaller(v reflect.Value, p *typePlan, method marshalMethod, untyped bool) error {
	value := reflect.Indirect(v)
	switch {
	case !v.CanInterface(): // embedded, and its methods hidden by another's
		return nil
	case p.opaque && !p.unmarshals && !untyped && !value.IsZero():
		return lost(value, lostFields)
	case method == marshalText:
		if text, _ := v.Interface().(encoding.TextMarshaler).MarshalText(); !utf8.Valid(text) {
			return lost(value, lostText)
		}
		return nil
	case !untyped && !c.mayHaveReplaced():
		return nil
	}
	data, err := v.Interface().(json.Marshaler).MarshalJSON()
	switch {
	case err != nil:
		return err
	case untyped && !numbersFitFloat(data):
		return lost(value, lostDigits)
	case p.typ != reflect.TypeFor[json.RawMessage]() && holdsReplacement(data) && !decodesTo(data, value):
		return lost(value, lostText) // its MarshalJSON put U+FFFD in the place of something
	}
	return nil
}

// mayHaveReplaced spares most values a second call of their MarshalJSON.
func (c *lossCheck) mayHaveReplaced() bool {
	if !c.searched {
		c.searched, c.hasReplaced = true, holdsReplacement(c.encoded)
	}
	return c.hasReplaced
}

func holdsReplacement(data []byte) bool {
	return bytes.Contains(data, []byte("\uFFFD")) || bytes.Contains(data, []byte(`\ufffd`))
}

func decodesTo(data []byte, v reflect.Value) bool {
	decoded := reflect.New(v.Type())
	return json.Unmarshal(data, decoded.Interface()) == nil && reflect.DeepEqual(v.Interface(), decoded.Elem().Interface())
}

// fitsFloat is true of any value that is not a number.
func fitsFloat(v reflect.Value) bool {
	const exact = 1 << 53 // up to which every integer fits
	switch {
	case v.CanInt() && (v.Int() > exact || v.Int() < -exact):
		return literalFitsFloat(strconv.FormatInt(v.Int(), 10))
	case v.CanUint() && v.Uint() > exact:
		return literalFitsFloat(strconv.FormatUint(v.Uint(), 10))
	case v.Type() == reflect.TypeFor[json.Number]() && v.Len() > 0:
		return literalFitsFloat(v.String())
	}
	return true
}

func numbersFitFloat(data []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		if number, ok := token.(json.Number); ok && !literalFitsFloat(string(number)) {
			return false
		}
	}
	return true
}

// literalFitsFloat wants an integer exactly, and a decimal to print as it was.
func literalFitsFloat(literal string) bool {
	float, err := strconv.ParseFloat(literal, 64)
	if err != nil {
		return false
	}
	digits := 0
	if strings.ContainsAny(literal, ".eE") {
		digits = -1
	}
	sent, ok := new(big.Rat).SetString(literal)
	arrives, _ := new(big.Rat).SetString(strconv.FormatFloat(float, 'f', digits, 64))
	return ok && sent.Cmp(arrives) == 0
}
