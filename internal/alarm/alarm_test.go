package alarm_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tunny/tunny/internal/alarm"
)

func ringsAt(set func(*alarm.Alarm)) (moments []time.Duration) {
	epoch, rings := time.Now(), make(chan time.Duration, 10)
	set(alarm.New(epoch, func() { rings <- time.Since(epoch) }))
	time.Sleep(24 * time.Hour)
	for len(rings) > 0 {
		moments = append(moments, <-rings)
	}
	return moments
}

func TestAnAlarmRingsOnceAtTheEarliestDeadlineAndCanBeSetAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Equal(t, []time.Duration{time.Second, time.Hour}, ringsAt(func(a *alarm.Alarm) {
			a.RingBy(time.Minute)
			a.RingBy(time.Second)
			a.RingBy(2 * time.Second)
			time.Sleep(30 * time.Minute)
			a.RingBy(time.Hour)
		}))
	})
}

func TestAStoppedAlarmStaysSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Empty(t, ringsAt(func(a *alarm.Alarm) {
			a.RingBy(time.Minute)
			a.Stop()
			a.RingBy(time.Second)
		}))
	})
}
