package main

import (
	"fmt"
	"math"
	"os"
	"strings"
)

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

const notSeen = "–"

// nearAndFar makes a cell of two figures.
func (o outcome) nearAndFar(figure func(outcome) float64) string {
	var cells []string
	for _, d := range distances {
		cell := notSeen
		if at, seen := o.at(d); seen {
			cell = fmt.Sprintf("%.0f", figure(at))
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, " / ")
}

// ratioCell gives a ratio at one distance, in bold if it is under the floor.
func (o outcome) ratioCell(d distance, ratio func(outcome) float64, floor float64) string {
	at, seen := o.at(d)
	switch {
	case !seen:
		return notSeen
	case math.Round(100*ratio(at)) < math.Round(100*floor):
		return fmt.Sprintf("**%.2f**", ratio(at))
	}
	return fmt.Sprintf("%.2f", ratio(at))
}

func (o outcome) nanosCell(contender int) string {
	return o.nearAndFar(func(at outcome) float64 { return at.nanos(contender) })
}

// namedNanos lists the times of the contenders from first up to end.
func (o outcome) namedNanos(first, end int) string {
	var cells []string
	for i := first; i < end; i++ {
		cells = append(cells, o.contenders()[i].name+" "+o.nanosCell(i))
	}
	return strings.Join(cells, ", ")
}

func (o outcome) row() string {
	firstReference := 1 + len(o.peers)
	return row(o.shape.String(), o.ratioCell(near, outcome.ratio, 1), o.ratioCell(far, outcome.ratio, 1),
		o.nanosCell(0), o.namedNanos(1, firstReference), fmt.Sprintf("%.1f / %.1f", o.allocs(0), o.allocs(o.bestPeer())),
		o.namedNanos(firstReference, len(o.contenders())), o.nearAndFar(func(at outcome) float64 { return float64(len(at.rounds)) }))
}

func speedTables(outcomes []outcome) string {
	var b strings.Builder
	for i, o := range outcomes {
		if i == 0 || o.path != outcomes[i-1].path {
			fmt.Fprintf(&b, "\n### %s\n\n%s", o.path, header("Shape", "Near", "Far", "Ours, ns", "Peers, ns", "Allocations", "References, ns", "Rounds"))
		}
		b.WriteString(o.row())
	}
	return b.String()
}

// roughTable gives a figure for the rows that would have only dashes, as on a busy machine.
func roughTable(outcomes []outcome) string {
	var lines strings.Builder
	for _, o := range outcomes {
		_, seenNear := o.at(near)
		if _, seenFar := o.at(far); !seenNear && !seenFar {
			lines.WriteString(row(o.name(), fmt.Sprintf("%.2f", o.ratio()), fmt.Sprintf("%.0f", o.nanos(0))))
		}
	}
	if lines.Len() == 0 {
		return ""
	}
	return "\nThe cores were busy or kept moving during these rows. Over all their rounds, roughly:\n\n" + header("Row", "Ratio to the best peer", "Ours, ns") + lines.String()
}

// headlineTable sets the rows that have a goal beside it.
func headlineTable(outcomes []outcome) string {
	var b strings.Builder
	b.WriteString(header("Path", "Shape", "Beside", "Near", "Far", "Floor", "Target", "Ours, ns", "Allocations"))
	for _, o := range outcomes {
		g := o.shape.goal
		if g == (goal{}) {
			continue
		}
		rival := o.bestPeer()
		ratio := outcome.ratio
		if o.shape.job == longJob { // no pool can be faster than the cores, which are its one reference
			rival = 1 + len(o.peers)
			ratio = func(at outcome) float64 { return at.ratioTo(rival) }
		}
		b.WriteString(row(o.path, o.shape.String(), o.contenders()[rival].name, o.ratioCell(near, ratio, g.floor), o.ratioCell(far, ratio, g.floor),
			fmt.Sprint(g.floor), fmt.Sprint(g.target), o.nanosCell(0), fmt.Sprintf("%.1f", o.allocs(0))))
	}
	return b.String()
}

func memoryTable(footprints []footprint) string {
	var b strings.Builder
	b.WriteString(header("What", "Bytes of heap and stack", "Goroutines"))
	for _, f := range footprints {
		b.WriteString(row(f.name, fmt.Sprintf("%.0f", f.bytes), fmt.Sprintf("%.0f", f.goroutines)))
	}
	return b.String()
}

// replaceSection rewrites what stands between a page's two markers for name. A page
// that has no such section gets it at the end.
func replaceSection(path, name, text string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->\n"
	before, rest, begun := strings.Cut(string(page), begin)
	_, after, ended := strings.Cut(rest, end)
	if !begun {
		before += "\n## " + strings.ToUpper(name[:1]) + name[1:] + "\n\n"
	} else if !ended {
		return fmt.Errorf("%s has no end marker for %q", path, name)
	}
	return os.WriteFile(path, []byte(before+begin+"\n"+strings.TrimSpace(text)+"\n\n"+end+after), 0o644)
}
