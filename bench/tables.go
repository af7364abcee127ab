package main

import (
	"fmt"
	"os"
	"strings"
)

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

func (t timing) String() string { return fmt.Sprintf("%s %.0f", t.name, t.nanos) }

func joinTimings(timings []timing) string {
	cells := make([]string, len(timings))
	for i, t := range timings {
		cells[i] = t.String()
	}
	return strings.Join(cells, ", ")
}

func (o outcome) row() string {
	ratio := fmt.Sprintf("%.2f", o.ratio())
	if strings.HasPrefix(ratio, "0") {
		ratio = "**" + ratio + "**"
	}
	references := joinTimings(o.references)
	if o.shape.job == longJob {
		references = fmt.Sprintf("%.0f%% of no pool's speed", 100*o.references[0].nanos/o.own.nanos)
	}
	allocs := fmt.Sprintf("%.1f / %.1f", o.own.allocs, o.bestPeer().allocs)
	return row(o.shape.String(), fmt.Sprintf("%.0f", o.own.nanos), ratio, joinTimings(o.peerTimes), allocs, references)
}

func speedTables(outcomes []outcome) string {
	var b strings.Builder
	for i, o := range outcomes {
		if i == 0 || o.path != outcomes[i-1].path {
			fmt.Fprintf(&b, "\n### %s\n\n%s", o.path, header("Shape", "ns", "Ratio", "Peers, ns", "Allocations", "References, ns"))
		}
		b.WriteString(o.row())
	}
	return b.String()
}

func (c curve) row() string {
	cells := []string{c.server, c.traffic.String()}
	for _, t := range c.trials {
		cells = append(cells, fmt.Sprintf("%.0f%%", 100*t.inTime))
	}
	return row(append(cells, fmt.Sprint(c.trials[0].refused))...)
}

func overloadTable(curves []curve) string {
	cells := []string{"Pool", "Jobs"}
	for _, load := range loads {
		cells = append(cells, fmt.Sprintf("%gx", load))
	}
	var b strings.Builder
	b.WriteString(header(append(cells, fmt.Sprintf("Refused at %gx", loads[0]))...))
	for _, c := range curves {
		b.WriteString(c.row())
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

// replaceSection rewrites what stands between a page's two markers for name.
func replaceSection(path, name, text string) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->"
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s has no markers for %q", path, name)
	}
	return os.WriteFile(path, []byte(before+begin+"\n"+strings.TrimSpace(text)+"\n\n"+end+after), 0o644)
}
