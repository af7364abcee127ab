package main

import (
	"fmt"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// drawOverload draws every server on the first traffic.
func drawOverload(curves []curve, path string) error {
	p := newPlot(fmt.Sprintf("Answers in time: jobs of %d ms, deadlines of %d ms", meanJob.Milliseconds(), callDeadline.Milliseconds()), "offered load, as a multiple of capacity", loads...)
	p.Y.Label.Text = "share of capacity"
	p.Y.Tick.Marker = plot.ConstantTicks{{Value: 0, Label: "0"}, {Value: 0.25, Label: "25%"}, {Value: 0.5, Label: "50%"}, {Value: 0.75, Label: "75%"}, {Value: 1, Label: "100%"}}
	for i, c := range curves {
		if c.traffic != traffics[0] {
			continue
		}
		var points plotter.XYs
		for j, t := range c.trials {
			points = append(points, plotter.XY{X: loads[j], Y: t.inTime})
		}
		line, marks := must(plotter.NewLine(points)), must(plotter.NewScatter(points))
		line.Color, marks.Color, marks.Shape, marks.Radius = grey, black, plotutil.Shape(i-1+len(plotutil.DefaultGlyphShapes)), 3.5
		if c.server == noOptionName {
			line.Color, line.Width, marks.Color, marks.Shape = blue, 2.5, blue, draw.CircleGlyph{}
		}
		p.Add(line, marks)
		p.Legend.Add(c.server, line, marks)
	}
	p.Legend.Padding = 4
	p.Legend.YOffs, p.Legend.XOffs = 1.1*vg.Inch, -0.2*vg.Inch
	p.Y.Min, p.Y.Max, p.X.Min, p.X.Max = 0, 1.08, 0.65, 11
	return p.Save(7*vg.Inch, 4*vg.Inch, path)
}
