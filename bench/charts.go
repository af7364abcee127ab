package main

import (
	"fmt"
	"image/color"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

var (
	blue  = color.RGBA{0x1f, 0x6f, 0xb4, 0xff}
	red   = color.RGBA{0xc8, 0x3c, 0x28, 0xff}
	black = color.Gray{0x30}
	grey  = color.Gray{0x90}
)

func newPlot(title, xLabel string, xTicks ...float64) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Title.Text, p.Title.Padding = title, 8
	p.X.Label.Text, p.X.Scale = xLabel, plot.LogScale{}
	var ticks plot.ConstantTicks
	for _, x := range xTicks {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprintf("%gx", x)})
	}
	p.X.Tick.Marker = ticks
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe4}, color.Gray{0xe4}
	p.Add(grid)
	return p
}

// drawRatios draws a dot for each shape whose jobs do next to nothing, at each distance.
func drawRatios(outcomes []outcome, path string) error {
	p := newPlot("Speed on empty jobs: a dot for each shape of load, filled if near and hollow if far", "the best peer's time over ours (right of 1x, we are faster)", 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
	var paths []string
	var dots plotter.XYs
	var styles []draw.GlyphStyle
	for _, o := range slices.Backward(outcomes) {
		if o.shape.job > tinyJob || o.path == "oteltunny" || strings.HasPrefix(o.path, "remote") { // those have no pool for a peer
			continue
		}
		if !slices.Contains(paths, o.path) {
			paths = append(paths, o.path)
		}
		for _, d := range distances {
			at, seen := o.at(d)
			if !seen {
				continue
			}
			style, y := draw.GlyphStyle{Color: blue, Radius: 3, Shape: draw.CircleGlyph{}}, float64(slices.Index(paths, o.path))+0.14
			if d == far {
				style.Shape, y = draw.RingGlyph{}, y-0.28
			}
			if at.ratio() < 1 {
				style.Color = red
			}
			dots, styles = append(dots, plotter.XY{X: at.ratio(), Y: y}), append(styles, style)
		}
	}
	even := must(plotter.NewLine(plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: float64(len(paths)) - 0.5}}))
	even.Color = black
	scatter := must(plotter.NewScatter(dots))
	scatter.GlyphStyleFunc = func(i int) draw.GlyphStyle { return styles[i] }
	p.Add(even, scatter)
	for i := range paths {
		paths[i] = "  " + paths[i] // the plot has no margin of its own
	}
	p.NominalY(paths...)
	p.X.Min, p.X.Max = p.X.Min/1.2, p.X.Max*1.2
	return p.Save(8*vg.Inch, 5*vg.Inch, path)
}
