package codec_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess/internal/codec"
)

type node struct {
	Next   *node
	Blocks [][300]int16
	Names  map[string]float32
	When   time.Time
	Extra  any
}

func encode[T any](t *testing.T, value T) ([]byte, error) {
	c, err := codec.For[T]()
	require.NoError(t, err)
	var e codec.Encoder
	err = c.Encode(&e, &value)
	return slices.Concat(slices.Collect(e.Parts)...), err
}

func decode[T any](t *testing.T, message []byte) (value T, err error) {
	c, err := codec.For[T]()
	require.NoError(t, err)
	err = c.Decode(codec.NewDecoder(message), &value)
	return value, err
}

func TestADamagedMessageNeverPanics(t *testing.T) {
	message, err := encode(t, node{&node{}, make([][300]int16, 1), map[string]float32{"a": 1}, time.Unix(1, 2), []any{time.Second, nil}})
	require.NoError(t, err)
	for size := range message {
		_, err := decode[node](t, message[:size])
		assert.Error(t, err, "cut to %d bytes", size)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		damaged := slices.Clone(message)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		assert.NotPanics(t, func() { _, _ = decode[node](t, damaged) })
	}
}

func TestTheDepthLimitIsExact(t *testing.T) {
	type link struct{ Next *link }
	var chain *link
	for range codec.MaxDepth {
		chain = &link{chain}
	}
	message, err := encode(t, chain)
	require.NoError(t, err)
	_, err = decode[*link](t, message)
	require.NoError(t, err)
	_, err = encode(t, &link{chain})
	assert.ErrorContains(t, err, "nested over 10000 deep")
}

func TestTooManyElementsAreRefusedBeforeAnyIsEncoded(t *testing.T) {
	message, err := encode(t, make([]struct{}, codec.MaxSize+1))
	assert.ErrorIs(t, err, tunny.ErrTooLarge)
	assert.Less(t, len(message), 10)
}

func TestDecodedByteSlicesDoNotOverlap(t *testing.T) {
	message, err := encode(t, [][]byte{make([]byte, 1000), {1, 2, 3}})
	require.NoError(t, err)
	blobs, err := decode[[][]byte](t, message)
	require.NoError(t, err)
	copy(blobs[0][:cap(blobs[0])], make([]byte, 2000))
	assert.Equal(t, []byte{1, 2, 3}, blobs[1])
}
