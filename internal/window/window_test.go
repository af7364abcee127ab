package window_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/internal/window"
)

func holding(n int) *window.Window[int] {
	w := window.New[int]()
	for i := range n {
		w.Push(i)
	}
	return w
}

func TestValuesComeOutInOrderWhileTheirSpaceIsReused(t *testing.T) {
	w := holding(3)
	for i := range 100 {
		w.Push(i + 3)
		value, pushed := w.Pop()
		require.Nil(t, pushed)
		require.Equal(t, i, value)
	}
}

func TestAValueCountsUntilTheConsumerComesBack(t *testing.T) {
	w := holding(2)
	w.Pop()
	assert.NotNil(t, w.Full(2, 1))
	w.Pop()
	assert.Nil(t, w.Full(2, 1))
	assert.Equal(t, 2, w.Push(2))
}

func TestAPushWakesAConsumerThatFoundNothing(t *testing.T) {
	w := holding(0)
	_, pushed := w.Pop()
	require.NotNil(t, pushed)
	require.Empty(t, pushed)
	w.Push(0)
	assert.Len(t, pushed, 1)
}

func TestAProducerIsWokenOnceThereIsRoomForAStep(t *testing.T) {
	w := holding(4)
	freed := w.Full(4, 2)
	w.Pop()
	w.Pop()
	require.Empty(t, freed)
	w.Pop()
	assert.Len(t, freed, 1)
}

func TestWakeProducerDoesNotWaitForRoom(t *testing.T) {
	w := holding(4)
	freed := w.Full(4, 2)
	w.WakeProducer()
	assert.Len(t, freed, 1)
}

func TestCloseReturnsWhatIsLeftAndDropsWhatComesLater(t *testing.T) {
	w := holding(3)
	w.Pop()
	assert.Equal(t, []int{1, 2}, w.Close())
	assert.Zero(t, w.Push(3))
	assert.Empty(t, w.Close())
}
