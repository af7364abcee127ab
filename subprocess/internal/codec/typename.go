package codec

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"
)

// The type of a value in an interface must be named to the other process. The
// registry for that which programs already fill is gob's, so a type's name is
// gob's encoding of its zero value. The value itself does not go through gob.

// unregistered are common types that gob does not know by default.
var unregistered = map[string]reflect.Type{
	"[]any":          reflect.TypeFor[[]any](),
	"map[string]any": reflect.TypeFor[map[string]any](),
	"time.Time":      reflect.TypeFor[time.Time](),
	"time.Duration":  reflect.TypeFor[time.Duration](),
}

// Gob takes tens of microseconds for either direction.
var (
	namesByType sync.Map
	typesByName sync.Map
)

// nameOf names a pointer by what it points to, since gob takes the two for one.
func nameOf(t reflect.Type) (string, error) {
	known, ok := namesByType.Load(t)
	if ok {
		return known.(string), nil
	}
	name, err := checkedName(t)
	if err != nil {
		return "", fmt.Errorf("an interface holds a %v, which needs gob.Register and a zero value that gob can carry: %w", t, err)
	}
	namesByType.Store(t, name)
	return name, nil
}

// checkedName returns a name only if it leads back to t, which a named pointer's does not.
func checkedName(t reflect.Type) (name string, err error) {
	// Gob calls the zero value's methods, even those promoted from a nil pointer.
	defer func() {
		value := recover()
		if value != nil {
			err = fmt.Errorf("gob panicked: %v", value)
		}
	}()
	name, err = baseName(pointee(t))
	if err != nil {
		return "", err
	}
	if t == pointee(t) {
		name = " " + name
	} else {
		name = "*" + name
	}
	named, err := typeNamed(name)
	if err != nil || named != t {
		return "", errors.New("it does not come back from gob as itself")
	}
	return name, nil
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func baseName(t reflect.Type) (string, error) {
	for name, common := range unregistered {
		if t == common {
			return name, nil
		}
	}
	var name bytes.Buffer
	zero := reflect.New(t).Interface()
	err := gob.NewEncoder(&name).Encode(&zero)
	return name.String(), err
}

func typeNamed(name string) (reflect.Type, error) {
	known, ok := typesByName.Load(name)
	if ok {
		return known.(reflect.Type), nil
	}
	if name == "" {
		return nil, errMalformed
	}
	t, err := baseNamed(name[1:])
	if err != nil {
		return nil, fmt.Errorf("an interface holds a type that needs gob.Register before Main: %w", err)
	}
	if name[0] == '*' {
		t = reflect.PointerTo(t)
	}
	typesByName.Store(name, t)
	return t, nil
}

func baseNamed(name string) (reflect.Type, error) {
	if unregistered[name] != nil {
		return unregistered[name], nil
	}
	var zero any
	err := gob.NewDecoder(bytes.NewBufferString(name)).Decode(&zero)
	if err != nil {
		return nil, err
	}
	if zero == nil {
		return nil, errMalformed
	}
	return pointee(reflect.TypeOf(zero)), nil
}
