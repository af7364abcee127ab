// Package table is a map that gives memory back as it empties, which Go's does not.
package table

import (
	"iter"
	"maps"
)

// IsSparse reports whether what once held peak members should give memory back.
func IsSparse(members, peak int) bool { return peak > 256 && members < peak/16 }

// A Map takes memory in proportion to what it holds now. The zero value is empty.
type Map[K comparable, V any] struct {
	values map[K]V
	peak   int
}

// Get returns k's value, or the zero value.
func (m *Map[K, V]) Get(k K) V { return m.values[k] }

// Values yields the values, in no order.
func (m *Map[K, V]) Values() iter.Seq[V] { return maps.Values(m.values) }

// Put sets k's value.
func (m *Map[K, V]) Put(k K, v V) {
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[k] = v
	m.peak = max(m.peak, len(m.values))
}

// Delete removes k, in amortised constant time.
func (m *Map[K, V]) Delete(k K) {
	delete(m.values, k)
	if IsSparse(len(m.values), m.peak) {
		m.values, m.peak = maps.Collect(maps.All(m.values)), len(m.values)
	}
}
