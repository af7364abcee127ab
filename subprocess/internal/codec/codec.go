// Package codec carries values between two processes of one binary. A value is
// decoded equal to what was encoded, or one of the two steps fails.
//
// It stands in for encoding/gob, which drops unexported fields, turns a pointer
// to zero into nil, and overflows the stack on a cycle. Both sides know the
// types, so a message holds only values. Every value takes at least one byte.
package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/tunny/tunny"
)

const (
	// MaxSize is the most bytes in a message.
	MaxSize = 1 << 30

	// MaxDepth is the most pointers, slices, maps and interfaces inside one another.
	MaxDepth = 10_000
)

var (
	errTooLarge  = fmt.Errorf("%w: a message holds at most 1 GiB", tunny.ErrTooLarge)
	errTooDeep   = fmt.Errorf("the value contains itself, or is nested over %d deep", MaxDepth)
	errMalformed = errors.New("the message is malformed")
)

// A Codec encodes and decodes values of one type.
type Codec[T any] struct{ plan *plan }

// For returns the codec of T, or an error that names the part of T that cannot cross.
func For[T any]() (Codec[T], error) {
	p, err := planFor(reflect.TypeFor[T]())
	return Codec[T]{p}, err
}

// Encode adds *value to e's message. After an error, e must be reset.
func (c Codec[T]) Encode(e *Encoder, value *T) error {
	return e.value(c.plan, reflect.ValueOf(value).Elem())
}

// Decode reads the next value of d's message into *value, which must be zero.
func (c Codec[T]) Decode(d *Decoder, value *T) error {
	d.value(c.plan, reflect.ValueOf(value).Elem())
	return d.err
}

// A fieldError says in which field a value was refused.
type fieldError struct {
	owner reflect.Type
	index int
	err   error
}

func (e *fieldError) Error() string {
	return fmt.Sprintf("field %s of %v: %v", e.owner.Field(e.index).Name, e.owner, e.err)
}

func (e *fieldError) Unwrap() error { return e.err }

// inField names only the innermost field, since a cycle passes through thousands.
func inField(owner reflect.Type, index int, err error) error {
	_, named := errors.AsType[*fieldError](err)
	if named {
		return err
	}
	return &fieldError{owner, index, err}
}
