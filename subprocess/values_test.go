//go:build linux

package subprocess_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

type (
	level    uint8
	embedded struct{ Promoted int16 }
	stamped  struct { // the promoted GobEncode would drop Label
		time.Time
		Label string
	}
	registered   struct{ N *int }
	unregistered struct{ N int }
	opaque       struct{ n int }
	amount       struct{ *big.Int } // the promoted GobDecode panics on the zero value
)

type sample struct {
	embedded
	Bool     bool
	Int      int
	Int8     int8
	Uint64   uint64
	Float32  float32
	Float64  float64
	Complex  complex128
	String   string
	Bytes    []byte
	Levels   []level
	Digest   [5]byte
	Grid     [2][2]int32
	Pointers []**bool
	Set      map[string]struct{}
	Map      map[[2]int8][]string
	Empties  []struct{}
	Stamped  stamped
	Next     *sample
	Any      any
	Anys     map[int]any
}

type refusing struct{ Text string }

func (r refusing) MarshalBinary() ([]byte, error) { return []byte(r.Text), nil }

func (r *refusing) UnmarshalBinary([]byte) error { return errors.New("not today") }

func init() {
	gob.Register(registered{})
	gob.Register(refusing{})
	gob.Register(amount{})
	gob.Register(new(big.Int))
	gob.Register(netip.Addr{})
}

var (
	samples   = subprocess.Func("samples", identity[sample])
	byteEcho  = subprocess.Func("bytes", identity[[]byte])
	sliceEcho = subprocess.Func("slices", identity[[][]byte])
	repeater  = subprocess.Func("repeater", func(_ context.Context, n int) ([][]byte, error) { return mebibytes(n), nil })
)

// mebibytes makes a value that is large only once it is copied.
func mebibytes(n int) [][]byte {
	one := make([]byte, 1<<20)
	all := make([][]byte, n)
	for i := range all {
		all[i] = one
	}
	return all
}

// A filler makes random values, rich in zeros and nils.
type filler struct {
	*rand.Rand
	crosses bool // nothing that must be refused has been made
}

func (f *filler) fill(v reflect.Value, depth int) {
	if depth > 5 || f.IntN(4) == 0 {
		return
	}
	if v.Type() == reflect.TypeFor[time.Time]() {
		v.Set(reflect.ValueOf(time.Unix(f.Int64N(1<<33), f.Int64N(1e9)).UTC()))
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32:
		v.SetInt(int64(f.Uint64()) >> f.IntN(64))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(f.Uint64() >> f.IntN(64))
	case reflect.Float32, reflect.Float64:
		v.SetFloat([]float64{f.NormFloat64(), math.Inf(-1), math.SmallestNonzeroFloat32}[f.IntN(3)])
	case reflect.Complex128:
		v.SetComplex(complex(f.NormFloat64(), f.NormFloat64()))
	case reflect.String:
		v.SetString(string(f.bytes()))
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field, depth+1)
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		f.fillElements(v, depth)
	case reflect.Map:
		f.fillMap(v, depth)
	case reflect.Interface:
		v.Set(reflect.ValueOf(f.dynamic()))
	}
}

func (f *filler) fillElements(v reflect.Value, depth int) {
	if v.Type() == reflect.TypeFor[[]byte]() {
		v.SetBytes(f.bytes())
		return
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), f.IntN(4), 4))
	}
	for i := range v.Len() {
		f.fill(v.Index(i), depth+1)
	}
}

func (f *filler) fillMap(v reflect.Value, depth int) {
	v.Set(reflect.MakeMap(v.Type()))
	for range f.IntN(4) {
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key, depth+1)
		if !v.MapIndex(key).IsValid() {
			f.fill(elem, depth+1)
			v.SetMapIndex(key, elem)
		}
	}
}

// bytes are now and then longer than any buffer on the way.
func (f *filler) bytes() []byte {
	data := []byte{byte(f.Uint32()), 0xff, 0}
	if f.IntN(50) == 0 {
		return bytes.Repeat(data, f.IntN(40_000))
	}
	return data[:f.IntN(4)]
}

func (f *filler) dynamic() any {
	if f.IntN(10) == 0 {
		f.crosses = false
		refused := []any{unregistered{1}, opaque{1}, make(chan int), func() {}, errDeclared, refusing{}, []any{level(1)}}
		return refused[f.IntN(len(refused))]
	}
	crossing := []any{
		0, int8(-1), "", f.Float64(), f.bytes(), []string{""}, new(int), (*int)(nil), time.Second, time.Unix(1, 0).UTC(),
		registered{new(int)}, &registered{}, big.NewInt(f.Int64() | 1), netip.MustParseAddr("fe80::1"),
		map[string]any{"nil": nil, "list": []any{1, uint(1), 1.0}},
	}
	return crossing[f.IntN(len(crossing))]
}

func TestValueArrivesEqualOrIsRefused(t *testing.T) {
	pool := open(t, samples, 1)
	refused := 0
	for seed := range uint64(2000) {
		f := filler{rand.New(rand.NewPCG(seed, 0)), true}
		var sent sample
		f.fill(reflect.ValueOf(&sent).Elem(), 0)
		got, err := pool.Process(t.Context(), sent)
		if !f.crosses {
			require.ErrorContains(t, err, "the input cannot be", "seed %d", seed)
			refused++
			continue
		}
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, sent, got, "seed %d", seed)
	}
	assert.InDelta(t, 500, refused, 400, "both outcomes are common")
}

func TestFloatsKeepTheirSignsAndNaNs(t *testing.T) {
	got, err := open(t, samples, 1).Process(t.Context(), sample{Float64: math.Copysign(0, -1), Float32: float32(math.NaN())})
	require.NoError(t, err)
	assert.True(t, math.Signbit(got.Float64))
	assert.True(t, math.IsNaN(float64(got.Float32)))
}

func TestRefusalNamesTheFieldAndTheRemedy(t *testing.T) {
	_, err := open(t, samples, 1).Process(t.Context(), sample{Any: unregistered{}})
	assert.ErrorContains(t, err, "field Any of")
	assert.ErrorContains(t, err, "subprocess_test.unregistered, which needs gob.Register")
}

func TestErrorInAValueIsRefusedWithTheFieldAndTheRemedy(t *testing.T) {
	_, err := open(t, samples, 1).Process(t.Context(), sample{Any: errUndeclared})
	assert.ErrorContains(t, err, "field Any of")
	assert.ErrorContains(t, err, "send its text")
}

func TestTypeOnWhichGobPanicsIsRefused(t *testing.T) {
	_, err := open(t, samples, 1).Process(t.Context(), sample{Any: amount{big.NewInt(1)}})
	assert.NotErrorAs(t, err, new(*tunny.PanicError))
	assert.ErrorContains(t, err, "subprocess_test.amount, which needs gob.Register and a zero value that gob can carry")
}

func TestValueThatContainsItselfIsRefused(t *testing.T) {
	var ring sample
	ring.Next = &ring
	_, err := open(t, samples, 1).Process(t.Context(), ring)
	assert.ErrorContains(t, err, "contains itself")
}

func TestLargeValueThatContainsItselfIsRefusedAsSuch(t *testing.T) {
	pool := open(t, samples, 1)
	payload := make([]byte, 1<<20)
	ring := &sample{Bytes: payload}
	ring.Next = &sample{Next: &sample{Next: ring}}
	table := map[string]any{}
	table["self"] = []any{payload, table}
	for _, value := range []sample{*ring, {Any: table}} {
		assert.ErrorContains(t, errorOf(pool.Process(t.Context(), value)), "contains itself")
	}
}

func TestSliceThatHoldsItsOwnStartCrosses(t *testing.T) {
	list := []any{1, nil}
	list[1] = list[:1]
	pool := open(t, samples, 1)
	for range 8 { // at each depth
		got, err := pool.Process(t.Context(), sample{Any: list})
		require.NoError(t, err)
		assert.Equal(t, list, got.Any)
		list = []any{list, list}
	}
}

func TestMessageOverTheLimitFailsItsJobAlone(t *testing.T) {
	asInput, asResult := open(t, sliceEcho, 1), open(t, repeater, 1)
	pids := children()
	assert.ErrorIs(t, errorOf(asInput.Process(t.Context(), mebibytes(1025))), tunny.ErrTooLarge)
	assert.ErrorIs(t, errorOf(asResult.Process(t.Context(), 1025)), tunny.ErrTooLarge)
	assert.NoError(t, errorOf(asInput.Process(t.Context(), mebibytes(1))))
	assert.NoError(t, errorOf(asResult.Process(t.Context(), 1)))
	assert.Equal(t, pids, children())
}

func TestLargeBytesAreAllocatedOnceInTheParent(t *testing.T) {
	pool := open(t, byteEcho, 1)
	sent := bytes.Repeat([]byte("0123456"), 2<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := pool.Process(t.Context(), sent)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(sent))*3/2)
}
