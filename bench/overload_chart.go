package main

import (
	"errors"
	"fmt"
	"image/color"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

var (
	green  = color.RGBA{0x2e, 0x8b, 0x57, 0xff}
	orange = color.RGBA{0xe0, 0x8e, 0x1b, 0xff}
)

// backendStyles are in the order of backends. Two settings of a peer share a colour.
var backendStyles = []draw.GlyphStyle{
	{Color: blue, Radius: 4, Shape: draw.CircleGlyph{}},
	{Color: black, Radius: 3.5, Shape: draw.CrossGlyph{}},
	{Color: red, Radius: 3.5, Shape: draw.RingGlyph{}},
	{Color: green, Radius: 3.5, Shape: draw.TriangleGlyph{}},
	{Color: green, Radius: 3, Shape: draw.BoxGlyph{}},
	{Color: orange, Radius: 3.5, Shape: draw.PlusGlyph{}},
	{Color: orange, Radius: 3, Shape: draw.SquareGlyph{}},
}

// overloadPanel plots one figure of each trial that has it, and returns the lines' legend too.
func overloadPanel(title string, curves []curve, figure func(trial) (y float64, ok bool)) (*plot.Plot, plot.Legend) {
	p := newPlot(title, "offered load, as a multiple of capacity", loads...)
	legend := plot.NewLegend()
	for i, c := range curves {
		var points plotter.XYs
		for j, t := range c.trials {
			if y, ok := figure(t); ok {
				points = append(points, plotter.XY{X: loads[j], Y: y})
			}
		}
		line, marks := must(plotter.NewLine(points)), must(plotter.NewScatter(points))
		marks.GlyphStyle = backendStyles[i]
		line.Color = marks.Color
		if c.service.backend.name == ourBackend.name {
			line.Width = 2.5
		}
		p.Add(line, marks)
		legend.Add(c.service.String(), line, marks)
	}
	p.X.Min, p.X.Max = loads[0]/1.1, heaviestLoad*1.1
	return p, legend
}

func ticksUpTo(last, step float64, format string) (ticks plot.ConstantTicks) {
	for y := 0.0; y <= last; y += step {
		ticks = append(ticks, plot.Tick{Value: y, Label: fmt.Sprintf(format, y)})
	}
	return ticks
}

// drawOverload draws the answers in time beside their latency, above one legend.
func drawOverload(curves []curve, path string) error {
	answers, legend := overloadPanel("HTTP answers in time, as a share of capacity", curves,
		func(t trial) (float64, bool) { return 100 * t.inTime, true })
	answers.Y.Min, answers.Y.Max = 0, max(answers.Y.Max, 108)
	answers.Y.Tick.Marker = ticksUpTo(100, 25, "%.0f%%")

	patience := float64(servicePatience.Milliseconds())
	latency, _ := overloadPanel(fmt.Sprintf("Their median latency; clients leave at %.0f ms", patience), curves,
		func(t trial) (float64, bool) { return 1000 * t.latency.Seconds(), t.latency > 0 })
	latency.Y.Min, latency.Y.Max = 0, 1.08*patience
	latency.Y.Tick.Marker = ticksUpTo(patience, patience/5, "%.0f ms")

	const width, height, legendHeight, margin = 9 * vg.Inch, 5.2 * vg.Inch, 1.6 * vg.Inch, vg.Inch / 8
	image := vgimg.New(width, height)
	page := draw.New(image)
	answers.Draw(draw.Crop(page, margin, -width/2-margin, legendHeight, -margin))
	latency.Draw(draw.Crop(page, width/2+margin, -margin, legendHeight, -margin))
	legend.Left, legend.Padding = true, 3
	legend.Draw(draw.Crop(page, 5*margin, 0, margin, legendHeight-height))

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(file)
	return errors.Join(err, file.Close())
}
