package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// madeUp is a row with a floor of 2, and the peers "a" and "b".
func madeUp(rounds ...round) []outcome {
	s := shape{callers: 1, workers: 2}.aiming(2, 3)
	return []outcome{{comparison{"Go", s, contender{name: ourName}, []contender{{name: "a"}, {name: "b"}}, nil}, rounds}}
}

func roundAt(d distance, ours, a, b float64) round {
	return round{d, []timing{{nanos: ours}, {nanos: a}, {nanos: b}}}
}

func TestEachDistanceHasItsOwnRatioToItsOwnBestPeer(t *testing.T) {
	nearRound, farRound, spoiled := roundAt(near, 10, 30, 40), roundAt(far, 100, 400, 150), roundAt(unknown, 1, 900, 900)
	table := headlineTable(madeUp(nearRound, spoiled, farRound, spoiled, nearRound, spoiled, farRound))
	assert.Contains(t, table, "| 3.00 | **1.50** | 2 | 3 | 10 / 100 |")
}

func TestADistanceMetOnlyOnceGivesADash(t *testing.T) {
	farRound := roundAt(far, 100, 400, 250)
	table := headlineTable(madeUp(roundAt(near, 10, 30, 40), farRound, farRound))
	assert.Contains(t, table, "| b | – | 2.50 | 2 | 3 | – / 100 |")
}

func TestOnlyARowThatMetNeitherDistanceGetsARoughRatio(t *testing.T) {
	spoiled, farRound := roundAt(unknown, 10, 30, 40), roundAt(far, 100, 400, 250)
	assert.Contains(t, roughTable(madeUp(spoiled, spoiled, farRound)), "| Go: 1 on 2 | 3.00 | 10 |")
	assert.Empty(t, roughTable(madeUp(spoiled, farRound, farRound)))
}

func TestASectionIsAddedOnceAndThenReplaced(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(page, []byte("# Page\n"), 0o600))
	for _, section := range [][2]string{{"one", "old"}, {"two", "kept"}, {"one", "new"}} {
		require.NoError(t, replaceSection(page, section[0], section[1]))
	}
	assert.Equal(t, "# Page\n\n## One\n\n<!-- begin one -->\n\nnew\n\n<!-- end one -->\n\n## Two\n\n<!-- begin two -->\n\nkept\n\n<!-- end two -->\n",
		string(must(os.ReadFile(page))))
}
