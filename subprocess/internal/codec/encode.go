package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// partSize bounds the buffer that grows, so that a large message is never recopied.
const partSize = 32 << 10

// An Encoder builds one message at a time. The zero value is ready to use.
type Encoder struct {
	parts     [][]byte // finished
	partsSize int
	tail      []byte
	depth     int
	landmark  landmark
	types     []reflect.Type // those that the message has named
}

// A landmark is a pointer, slice or map that the encoder is inside. To meet it
// again is to have gone round a cycle. It moves each time the depth doubles, as in
// Brent's algorithm, so a cycle is found long before MaxDepth copies of it are made.
type landmark struct {
	value reflect.Value
	depth int // 0 for none
}

func (l landmark) is(v reflect.Value) bool {
	if l.depth == 0 || l.value.Type() != v.Type() || l.value.Pointer() != v.Pointer() {
		return false
	}
	return v.Kind() != reflect.Slice || l.value.Len() == v.Len()
}

// Size returns the length of the message.
func (e *Encoder) Size() int { return e.partsSize + len(e.tail) }

// Parts yields the message. Some parts are the encoded values' own byte slices.
func (e *Encoder) Parts(yield func([]byte) bool) {
	for _, part := range e.parts {
		if !yield(part) {
			return
		}
	}
	yield(e.tail)
}

// Reset begins a new message, and lets go of the last one's values.
func (e *Encoder) Reset() { *e = Encoder{tail: e.tail[:0]} }

// value adds v, which must be addressable.
func (e *Encoder) value(p *plan, v reflect.Value) error {
	err := e.byKind(p, v)
	if err != nil {
		return err
	}
	if len(e.tail) >= partSize {
		e.finishTail()
	}
	return e.mustFit(0, 1)
}

func (e *Encoder) byKind(p *plan, v reflect.Value) error {
	if p.marshaler != nil {
		return e.marshaled(p.marshaler, v)
	}
	switch v.Kind() {
	case reflect.Bool:
		e.bool(v.Bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		e.tail = binary.AppendVarint(e.tail, v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		e.tail = binary.AppendUvarint(e.tail, v.Uint())
	case reflect.Float32:
		e.tail = binary.LittleEndian.AppendUint32(e.tail, math.Float32bits(float32(v.Float())))
	case reflect.Float64:
		e.float(v.Float())
	case reflect.Complex64, reflect.Complex128:
		e.float(real(v.Complex()))
		e.float(imag(v.Complex()))
	case reflect.String:
		return addCopy(e, v.String())
	case reflect.Struct:
		return e.fields(p, v)
	case reflect.Array:
		return e.elements(p, v)
	default:
		return e.reference(p, v)
	}
	return nil
}

// reference adds a value of a kind that can be nil, and so can lead back to itself.
func (e *Encoder) reference(p *plan, v reflect.Value) error {
	e.bool(!v.IsNil())
	if v.IsNil() {
		return nil
	}
	if e.depth == MaxDepth || e.landmark.is(v) {
		return errTooDeep
	}
	outer := e.landmark
	e.depth++
	if e.depth >= 2*outer.depth && v.Kind() != reflect.Interface {
		e.landmark = landmark{v, e.depth}
	}
	defer func() {
		e.depth--
		e.landmark = outer
	}()

	switch v.Kind() {
	case reflect.Pointer:
		return e.value(p.elem, v.Elem())
	case reflect.Slice:
		return e.elements(p, v)
	case reflect.Map:
		return e.entries(p, v)
	default:
		return e.dynamic(v.Elem())
	}
}

func (e *Encoder) fields(p *plan, v reflect.Value) error {
	if len(p.fields) == 0 {
		e.length(0)
	}
	for _, f := range p.fields {
		err := e.value(f.plan, v.Field(f.index))
		if err != nil {
			return inField(v.Type(), f.index, err)
		}
	}
	return nil
}

func (e *Encoder) elements(p *plan, v reflect.Value) error {
	err := e.mustFit(v.Len(), p.elem.leastSize())
	if err != nil {
		return err
	}
	// An array is always copied, since it may be in a variable that entries reuses.
	if p.bytes && (v.Kind() == reflect.Array || v.Len() < partSize) {
		return addCopy(e, v.Bytes())
	}
	e.length(v.Len())
	if p.bytes {
		e.addPart(v.Bytes())
		return nil
	}
	for i := range v.Len() {
		err := e.value(p.elem, v.Index(i))
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *Encoder) entries(p *plan, v reflect.Value) error {
	e.length(v.Len())
	key := reflect.New(v.Type().Key()).Elem()
	elem := reflect.New(v.Type().Elem()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		err := e.value(p.key, key)
		if err != nil {
			return err
		}
		elem.SetIterValue(entry)
		err = e.value(p.elem, elem)
		if err != nil {
			return err
		}
	}
	return nil
}

// dynamic adds what an interface holds. A message names a type once, and then numbers it.
func (e *Encoder) dynamic(held reflect.Value) error {
	t := held.Type()
	p, err := planFor(t)
	if err != nil && t.Implements(reflect.TypeFor[error]()) {
		return fmt.Errorf("an interface holds an error of type %v, which cannot cross; send its text", t)
	}
	if err != nil {
		return err
	}
	number := slices.Index(e.types, t)
	e.length(number + 1)
	if number < 0 {
		err = e.typeName(t)
	}
	if err != nil {
		return err
	}
	addressable := reflect.New(t).Elem()
	addressable.Set(held)
	return e.value(p, addressable)
}

func (e *Encoder) typeName(t reflect.Type) error {
	name, err := nameOf(t)
	if err != nil {
		return err
	}
	e.types = append(e.types, t)
	return addCopy(e, name)
}

func (e *Encoder) marshaled(m *marshaler, v reflect.Value) error {
	data, err := m.marshal(v.Addr())
	if err != nil {
		return fmt.Errorf("marshaling a %v: %w", v.Type(), err)
	}
	return addCopy(e, data)
}

func (e *Encoder) bool(b bool) {
	if b {
		e.length(1)
	} else {
		e.length(0)
	}
}

func (e *Encoder) float(f float64) {
	e.tail = binary.LittleEndian.AppendUint64(e.tail, math.Float64bits(f))
}

func (e *Encoder) length(n int) { e.tail = binary.AppendUvarint(e.tail, uint64(n)) }

// mustFit checks that the message has room for n more items of a size.
func (e *Encoder) mustFit(n, size int) error {
	room := MaxSize - e.Size()
	if room < 0 || n > room/size {
		return errTooLarge
	}
	return nil
}

// addCopy adds data after its length.
func addCopy[Data string | []byte](e *Encoder, data Data) error {
	err := e.mustFit(len(data), 1)
	if err != nil {
		return err
	}
	e.length(len(data))
	if len(data) < partSize {
		e.tail = append(e.tail, data...)
	} else {
		e.addPart(append([]byte(nil), data...))
	}
	return nil
}

func (e *Encoder) addPart(part []byte) {
	e.finishTail()
	e.parts = append(e.parts, part)
	e.partsSize += len(part)
}

func (e *Encoder) finishTail() {
	e.parts = append(e.parts, slices.Clone(e.tail))
	e.partsSize += len(e.tail)
	e.tail = e.tail[:0]
}
