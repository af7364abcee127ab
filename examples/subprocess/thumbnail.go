package main

import (
	"bytes"
	"context"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	"image/png"
	"os"
)

const longestSide = 128

// makeThumbnail runs in a child. The decoders take no context and no memory limit.
func makeThumbnail(_ context.Context, path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	full, _, err := image.Decode(file)
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	err = png.Encode(&encoded, shrink(full))
	return encoded.Bytes(), err
}

// shrink takes the nearest pixel, and never enlarges.
func shrink(full image.Image) image.Image {
	from := full.Bounds()
	longest := max(from.Dx(), from.Dy(), longestSide)
	width := max(1, from.Dx()*longestSide/longest)
	height := max(1, from.Dy()*longestSide/longest)
	small := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			small.Set(x, y, full.At(from.Min.X+x*from.Dx()/width, from.Min.Y+y*from.Dy()/height))
		}
	}
	return small
}
