package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// A Decoder reads one message. After a failure it reads only zeros.
type Decoder struct {
	rest  []byte
	size  int // of the whole message
	depth int
	types []reflect.Type // those that the message has named
	err   error          // the first failure
}

// NewDecoder takes message over: a decoded byte slice may be part of it.
func NewDecoder(message []byte) *Decoder { return &Decoder{rest: message, size: len(message)} }

func (d *Decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}

// value sets v, which must be addressable and zero.
func (d *Decoder) value(p *plan, v reflect.Value) {
	if p.marshaler != nil {
		d.marshaled(p.marshaler, v)
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(d.bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		v.SetInt(varint(d, binary.Varint))
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		v.SetUint(varint(d, binary.Uvarint))
	case reflect.Float32:
		v.SetFloat(float64(math.Float32frombits(binary.LittleEndian.Uint32(d.take(4)))))
	case reflect.Float64:
		v.SetFloat(d.float())
	case reflect.Complex64, reflect.Complex128:
		v.SetComplex(complex(d.float(), d.float()))
	case reflect.String:
		v.SetString(string(d.bytes()))
	case reflect.Struct:
		d.fields(p, v)
	case reflect.Array:
		d.array(p, v)
	default:
		d.reference(p, v)
	}
}

func (d *Decoder) reference(p *plan, v reflect.Value) {
	present := d.bool()
	if !present {
		return
	}
	if d.depth == MaxDepth {
		d.fail(errTooDeep)
		return
	}
	d.depth++
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(p.elem, v.Elem())
	case reflect.Slice:
		d.slice(p, v)
	case reflect.Map:
		d.entries(p, v)
	default:
		d.dynamic(v)
	}
	d.depth--
}

func (d *Decoder) fields(p *plan, v reflect.Value) {
	if len(p.fields) == 0 {
		d.take(1)
	}
	for _, f := range p.fields {
		d.value(f.plan, v.Field(f.index))
	}
}

func (d *Decoder) array(p *plan, v reflect.Value) {
	n := d.length(1)
	switch {
	case n != v.Len():
		d.fail(errMalformed)
	case p.bytes:
		copy(v.Bytes(), d.take(n))
	default:
		d.elements(p, v)
	}
}

func (d *Decoder) slice(p *plan, v reflect.Value) {
	if p.bytes {
		v.SetBytes(d.ownBytes())
		return
	}
	n := d.length(p.elem.leastSize())
	v.Set(reflect.MakeSlice(v.Type(), n, n))
	d.elements(p, v)
}

func (d *Decoder) elements(p *plan, v reflect.Value) {
	for i := 0; i < v.Len() && d.err == nil; i++ {
		d.value(p.elem, v.Index(i))
	}
}

func (d *Decoder) entries(p *plan, v reflect.Value) {
	n := d.length(p.key.leastSize() + p.elem.leastSize())
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	key := reflect.New(v.Type().Key()).Elem()
	elem := reflect.New(v.Type().Elem()).Elem()
	for range n {
		key.SetZero()
		d.value(p.key, key)
		elem.SetZero()
		d.value(p.elem, elem)
		if d.err != nil {
			return
		}
		v.SetMapIndex(key, elem)
	}
	if v.Len() != n {
		d.fail(fmt.Errorf("two keys of a %v arrived equal", v.Type()))
	}
}

func (d *Decoder) dynamic(v reflect.Value) {
	t, err := d.dynamicType()
	if err != nil {
		d.fail(err)
		return
	}
	p, err := planFor(t)
	if err != nil || !t.AssignableTo(v.Type()) {
		d.fail(errMalformed)
		return
	}
	held := reflect.New(t).Elem()
	d.value(p, held)
	v.Set(held)
}

func (d *Decoder) dynamicType() (reflect.Type, error) {
	number := varint(d, binary.Uvarint)
	if number > uint64(len(d.types)) {
		return nil, errMalformed
	}
	if number > 0 {
		return d.types[number-1], nil
	}
	t, err := typeNamed(string(d.bytes()))
	if err != nil {
		return nil, err
	}
	d.types = append(d.types, t)
	return t, nil
}

func (d *Decoder) marshaled(m *marshaler, v reflect.Value) {
	data := d.ownBytes()
	if d.err != nil {
		return
	}
	err := m.unmarshal(v.Addr(), data)
	if err != nil {
		d.fail(fmt.Errorf("unmarshaling a %v: %w", v.Type(), err))
	}
}

func (d *Decoder) bool() bool { return d.take(1)[0] != 0 }

func (d *Decoder) float() float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(d.take(8)))
}

// length reads a count of items, each of which takes at least size of the bytes that remain.
func (d *Decoder) length(size int) int {
	n := varint(d, binary.Uvarint)
	if n > uint64(len(d.rest)/size) {
		d.fail(errMalformed)
		return 0
	}
	return int(n)
}

func (d *Decoder) bytes() []byte { return d.take(d.length(1)) }

// ownBytes copies all but most of a message, so that a small slice keeps no large one alive.
func (d *Decoder) ownBytes() []byte {
	data := d.bytes()
	if len(data) > d.size/2 {
		return data
	}
	return slices.Clone(data)
}

func (d *Decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(errMalformed)
		return make([]byte, n)
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}

func varint[N int64 | uint64](d *Decoder, read func([]byte) (N, int)) N {
	value, size := read(d.rest)
	if size <= 0 {
		d.fail(errMalformed)
		return 0
	}
	d.rest = d.rest[size:]
	return value
}
