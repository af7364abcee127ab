package remote

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A typePlan says how encoding/json treats a type. It is worked out once.
type typePlan struct {
	typ               reflect.Type
	ownWay, ownWayPtr marshalMethod // of the type, and of a pointer to it
	unmarshals        bool
	isError           bool
	opaque            bool        // a struct whose data is all in unexported fields
	fields            []fieldPlan // those that are sent
	key, elem         *typePlan

	// Something in it has a marshaller that encoding/json calls only if given a
	// pointer. Set on the plan that planOf returns.
	needsAddress bool
}

type fieldPlan struct {
	index  int
	quoted bool // a number that travels as a string
	*typePlan
}

type marshalMethod int

const (
	noMethod marshalMethod = iota
	marshalJSON
	marshalText
)

var plans sync.Map // reflect.Type to *typePlan

func planOf(t reflect.Type) *typePlan {
	if plan, ok := plans.Load(t); ok {
		return plan.(*typePlan)
	}
	reached := planner{}
	plan := reached.plan(t)
	for _, p := range reached {
		plan.needsAddress = plan.needsAddress || p.ownWayPtr != p.ownWay && p.unmarshals
	}
	plans.Store(t, plan)
	return plan
}

// A planner holds the plans begun so far, since a type may contain itself.
type planner map[reflect.Type]*typePlan

func (reached planner) plan(t reflect.Type) *typePlan {
	if p, ok := reached[t]; ok {
		return p
	}
	p, pointer := &typePlan{typ: t, isError: implements[error](t)}, reflect.PointerTo(t)
	reached[t] = p
	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface { // these are judged by what they hold
		p.ownWay, p.ownWayPtr = marshalMethodOf(t), marshalMethodOf(pointer)
		p.unmarshals = implements[json.Unmarshaler](pointer) || implements[encoding.TextUnmarshaler](pointer)
	}
	switch t.Kind() {
	case reflect.Map:
		p.key, p.elem = reached.plan(t.Key()), reached.plan(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		p.elem = reached.plan(t.Elem())
	case reflect.Struct:
		reached.planFields(p)
	}
	return p
}

func (reached planner) planFields(p *typePlan) {
	var hidesData, sendsData bool
	for i := range p.typ.NumField() {
		field := p.typ.Field(i)
		tag, inner := field.Tag.Get("json"), field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := field.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-":
		case !field.IsExported() && !embedded, embedded && reached.plan(inner).hidesAll():
			hidesData = true
		default:
			sendsData = sendsData || field.Type.Size() > 0
			quoted := slices.Contains(strings.Split(tag, ",")[1:], "string")
			p.fields = append(p.fields, fieldPlan{i, quoted, reached.plan(field.Type)})
		}
	}
	p.opaque = hidesData && !sendsData
}

// hidesAll is true of sync.Mutex, say. To embed it is to have unexported fields.
func (p *typePlan) hidesAll() bool { return p.opaque && p.ownWayPtr == noMethod }

func marshalMethodOf(t reflect.Type) marshalMethod {
	switch {
	case implements[json.Marshaler](t):
		return marshalJSON
	case implements[encoding.TextMarshaler](t):
		return marshalText
	}
	return noMethod
}

func implements[I any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[I]()) }
