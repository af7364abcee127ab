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

// answeredWithin plots the share of the watched calls that took no longer than each time.
func answeredWithin(title string, results []laneResult, millis, shares []float64) *plot.Plot {
	p := newPlot(title, "latency, ms")
	var xTicks, yTicks plot.ConstantTicks
	for _, x := range millis {
		xTicks = append(xTicks, plot.Tick{Value: x, Label: fmt.Sprint(x)})
	}
	for _, y := range shares {
		yTicks = append(yTicks, plot.Tick{Value: y, Label: fmt.Sprintf("%.0f%%", 100*y)})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker, p.Y.Label.Text = xTicks, yTicks, "calls answered by then"
	first, last := millis[0]/1.1, millis[len(millis)-1]*1.1
	for i, r := range results {
		var points plotter.XYs
		for x := first; x < last; x *= 1.005 {
			points = append(points, plotter.XY{X: x, Y: r.shareWithin(x)})
		}
		line := must(plotter.NewLine(points))
		line.Color, line.Width = []color.Color{blue, red, black, grey}[i], 1.3
		if r.contender == ourName {
			line.Width = 2.5
		}
		p.Add(line)
		p.Legend.Add(r.contender, line)
	}
	p.Legend.Padding, p.Legend.YOffs, p.Legend.TextStyle.Font.Size = 2, 12, 11
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = first, last, shares[0], 1+(1-shares[0])/30
	return p
}

func drawLanes(besideFlood, inOrder []laneResult, path string) error {
	plots := []*plot.Plot{
		answeredWithin("A quiet key beside a flood", besideFlood, []float64{5, 10, 20, 50, 100}, []float64{0, 0.25, 0.5, 0.75, 1}),
		answeredWithin("64 keys, each in order: the slowest fifth", inOrder, []float64{10, 20, 50, 100, 200}, []float64{0.8, 0.85, 0.9, 0.95, 1}),
	}
	plots[0].Legend.XOffs = -1.45 * vg.Inch // between the lines
	image := vgimg.New(10*vg.Inch, 4*vg.Inch)
	tiles := draw.Tiles{Rows: 1, Cols: len(plots), PadX: 24, PadLeft: 8, PadRight: 8, PadTop: 8, PadBottom: 8}
	for i, p := range plots {
		p.Draw(tiles.At(draw.New(image), i, 0))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(file)
	return errors.Join(err, file.Close())
}
