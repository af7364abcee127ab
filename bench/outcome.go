package main

import "slices"

// An outcome is a comparison's rounds. Its figures are medians over them, and it
// numbers the contenders as comparison.contenders does: ours is 0.
type outcome struct {
	comparison
	rounds []round
}

// at keeps the rounds in which the cores stayed at distance d, and reports whether
// there are enough of them. One among many may be a fluke.
func (o outcome) at(d distance) (kept outcome, seen bool) {
	enough := min(2, len(o.rounds))
	o.rounds = slices.DeleteFunc(slices.Clone(o.rounds), func(r round) bool { return r.distance != d })
	return o, len(o.rounds) >= enough
}

func (o outcome) median(figure func([]timing) float64) float64 {
	figures := make([]float64, len(o.rounds))
	for i, r := range o.rounds {
		figures[i] = figure(r.timings)
	}
	return median(figures)
}

func (o outcome) nanos(contender int) float64 {
	return o.median(func(t []timing) float64 { return t[contender].nanos })
}

func (o outcome) allocs(contender int) float64 {
	return o.median(func(t []timing) float64 { return t[contender].allocs })
}

// ratioTo divides a contender's time by ours within each round, so that the
// machine's moods fall on both alike.
func (o outcome) ratioTo(contender int) float64 {
	return o.median(func(t []timing) float64 { return t[contender].nanos / t[0].nanos })
}

func (o outcome) bestPeer() int {
	best := 1
	for peer := 2; peer <= len(o.peers); peer++ {
		if o.ratioTo(peer) < o.ratioTo(best) {
			best = peer
		}
	}
	return best
}

func (o outcome) ratio() float64 { return o.ratioTo(o.bestPeer()) }
