package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/internal/loadtest"
)

var (
	lanesTable = flag.String("lanes.table", "", "run every load of the lanes, and write their table to this file")
	lanesChart = flag.String("lanes.chart", "../docs/lanes.png", "with -lanes.table, draw the chart in this file")
)

// A laneLoad is a schedule of calls for each of some lanes.
type laneLoad struct {
	name       string
	times      loadtest.Times
	patience   time.Duration
	lanes      []tunny.Lane
	watched    int // the figures are for so many of the first lanes
	schedules  func(loadtest.Traffic) []loadtest.Calls
	contenders []laneContender
}

func numberedLanes(n, limit int) (lanes []tunny.Lane) {
	for i := range n {
		lanes = append(lanes, tunny.Lane{Key: strconv.Itoa(i), Limit: limit})
	}
	return lanes
}

func besideFloods(name string, quiet tunny.Lane, floods int) laneLoad {
	return laneLoad{
		name, loadtest.Even, 100 * time.Millisecond, append([]tunny.Lane{quiet}, numberedLanes(floods, 0)...), 1,
		func(tr loadtest.Traffic) []loadtest.Calls { return append(tr.Split(0.2, 1), tr.Split(2, floods)...) },
		[]laneContender{ourLanes, failsafeLimiter(quiet.Priority == 0), failsafeBulkheads(), ourOneLane, ourLimitedLanes()},
	}
}

var (
	besideOneFlood = besideFloods("a quiet key, one flood", tunny.Lane{Key: "quiet"}, 1)
	keysInOrder    = laneLoad{
		"64 keys, each in order", loadtest.Bimodal, time.Second, numberedLanes(64, 1), 64,
		func(tr loadtest.Traffic) []loadtest.Calls { return tr.Split(0.6, 64) },
		[]laneContender{ourLanes, pkgzChunks},
	}
	laneLoads = []laneLoad{
		besideOneFlood,
		besideFloods("a key that needs all of its share, four floods", tunny.Lane{Key: "quiet"}, 4),
		besideFloods("a high priority, one flood", tunny.Lane{Key: "urgent", Priority: 1}, 1),
		keysInOrder,
	}
)

// A laneResult is how one tuning of a contender bore a load.
type laneResult struct {
	contender, tuning string
	millis            []float64 // the watched calls' latencies, sorted; infinite if not answered in time
	goodput           float64
}

func (r laneResult) quantile(q float64) float64 { return r.millis[int(q*float64(len(r.millis)))] }

func (r laneResult) shareWithin(millis float64) float64 {
	n, _ := slices.BinarySearch(r.millis, math.Nextafter(millis, math.Inf(1)))
	return float64(n) / float64(len(r.millis))
}

func (r laneResult) answered() float64 { return r.shareWithin(math.MaxFloat64) }

func (l laneLoad) offer(tuning laneTuning, length time.Duration) (result laneResult) {
	tr := loadtest.Usual(l.times, loadtest.HasDeadline, length, 1)
	tr.Size, tr.Patience = laneWorkers, l.patience
	call, shut := tuning.open()
	defer shut()
	lanes := loadtest.OfferInLanes(l.schedules(tr), func(ctx context.Context, i int, job time.Duration) error {
		return call(ctx, laneJob{l.lanes[i], job})
	})
	for _, c := range slices.Concat(lanes[:l.watched]...) {
		millis := math.Inf(1)
		if c.Answered() {
			millis = 1000 * c.Took.Seconds()
		}
		result.millis = append(result.millis, millis)
	}
	slices.Sort(result.millis)
	result.goodput = tr.Goodput(slices.Concat(lanes...), 0)
	return result
}

// bestOf prefers a goodput of 90%, then more of the watched calls answered, to the
// nearest percent, and then a lower median.
func (l laneLoad) bestOf(t *testing.T, c laneContender, length time.Duration) laneResult {
	var results []laneResult
	for _, tuning := range c.tunings {
		synctest.Test(t, func(*testing.T) {
			r := l.offer(tuning, length)
			r.contender, r.tuning = c.name, tuning.name
			results = append(results, r)
		})
	}
	return slices.MaxFunc(results, func(a, b laneResult) int {
		return cmp.Or(cmp.Compare(min(a.goodput, 0.9), min(b.goodput, 0.9)),
			cmp.Compare(math.Round(100*a.answered()), math.Round(100*b.answered())),
			cmp.Compare(b.quantile(0.5), a.quantile(0.5)))
	})
}

func (r laneResult) row(load string) string {
	latency := func(q float64) string {
		if math.IsInf(r.quantile(q), 1) {
			return "no answer"
		}
		return fmt.Sprintf("%.1f", r.quantile(q))
	}
	return row(load, r.contender, fmt.Sprintf("%.1f%%", 100*r.answered()), latency(0.5), latency(0.99), fmt.Sprintf("%.0f%%", 100*r.goodput), r.tuning)
}

func TestLanesAnswerSoonerThanALimiterOrAWorkerForEachKey(t *testing.T) {
	for _, l := range []laneLoad{besideOneFlood, keysInOrder} {
		ours, peer := l.bestOf(t, ourLanes, time.Second/2), l.bestOf(t, l.contenders[1], time.Second/2)
		assert.InDelta(t, 1, ours.answered(), 0, l.name)
		assert.Less(t, ours.quantile(0.5), peer.quantile(0.5), l.name)
	}
}

func TestWriteLanesTable(t *testing.T) {
	if *lanesTable == "" {
		t.Skip("needs -lanes.table")
	}
	table, results := header("Load", "Pool", "Answered", "Median, ms", "p99, ms", "Goodput", "Best tuning"), map[string][]laneResult{}
	for _, l := range laneLoads {
		for _, c := range l.contenders {
			r := l.bestOf(t, c, 4*time.Second)
			results[l.name] = append(results[l.name], r)
			table += r.row(l.name)
		}
	}
	require.NoError(t, os.WriteFile(*lanesTable, []byte(table), 0o644))
	require.NoError(t, drawLanes(results[besideOneFlood.name][:4], results[keysInOrder.name], *lanesChart))
}
