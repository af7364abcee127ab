package codec

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
)

// A plan says how the values of a type cross. It is worked out once.
type plan struct {
	marshaler *marshaler // if the type marshals itself, and then the rest is unset
	fields    []field
	key, elem *plan
	arrayLen  int
	bytes     bool // a slice or array that can be copied whole
}

type field struct {
	index int
	plan  *plan
}

var plans sync.Map // reflect.Type to *plan

func planFor(t reflect.Type) (*plan, error) {
	known, ok := plans.Load(t)
	if ok {
		return known.(*plan), nil
	}
	p, err := planner{}.plan(t)
	if err != nil {
		return nil, err
	}
	plans.Store(t, p)
	return p, nil
}

// A planner holds the plans begun so far, since a type may contain itself.
type planner map[reflect.Type]*plan

func (begun planner) plan(t reflect.Type) (*plan, error) {
	if begun[t] != nil {
		return begun[t], nil
	}
	p := &plan{marshaler: marshalerOf(t)}
	begun[t] = p
	if p.marshaler != nil {
		return p, nil
	}

	var err error
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		err = fmt.Errorf("a %v has no meaning in another process", t)
	case reflect.Struct:
		p.fields, err = begun.fields(t)
	case reflect.Pointer:
		p.elem, err = begun.plan(t.Elem())
	case reflect.Slice, reflect.Array:
		p.elem, err = begun.plan(t.Elem())
		p.bytes = t.Elem().Kind() == reflect.Uint8 && p.elem.marshaler == nil
		if t.Kind() == reflect.Array {
			p.arrayLen = t.Len()
		}
	case reflect.Map:
		p.key, err = begun.plan(t.Key())
		if err == nil {
			p.elem, err = begun.plan(t.Elem())
		}
	}
	return p, err
}

var errUnexported = errors.New("it is unexported; export it, or give its struct MarshalBinary and UnmarshalBinary")

func (begun planner) fields(t reflect.Type) ([]field, error) {
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		if holdsNothing(f) {
			continue
		}
		if !reachable(f) {
			return nil, inTypeField(t, f, errUnexported)
		}
		p, err := begun.plan(f.Type)
		if err != nil {
			return nil, inTypeField(t, f, err)
		}
		fields = append(fields, field{i, p})
	}
	return fields, nil
}

// inTypeField names every field on the way, since the innermost may be in another's package.
func inTypeField(owner reflect.Type, f reflect.StructField, err error) error {
	return fmt.Errorf("field %s of %v: %w", f.Name, owner, err)
}

func holdsNothing(f reflect.StructField) bool { return f.Name == "_" || f.Type.Size() == 0 }

// reachable reports whether package reflect can set f, or else the fields inside it.
func reachable(f reflect.StructField) bool {
	return f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct && marshalerOf(f.Type) == nil
}

// leastSize is a lower bound on the bytes that a value takes in a message. With
// it, a length is checked before anything is allocated.
func (p *plan) leastSize() int {
	size := 0
	if p.arrayLen > 0 {
		size = p.arrayLen * p.elem.leastSize()
	}
	for _, f := range p.fields {
		size += f.plan.leastSize()
	}
	return max(1, size)
}
