package contract_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
)

func TestAMaxAgeRaisedByAThirdReplacesNoWorkerBeforeTheOldAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, old, raised = 100, time.Hour, time.Hour + time.Hour/3
		var ages log[time.Duration]
		begin := time.Now()
		f := factory{onClose: func(int) error {
			ages.add(time.Since(begin))
			return nil
		}}
		f.pool(t, size, tunny.WithMaxAge(raised))
		advance(raised)
		require.Len(t, ages.all(), size)
		assert.GreaterOrEqual(t, slices.Min(ages.all()), old)
	})
}
