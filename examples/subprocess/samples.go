package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// trySamples runs the thumbnailer on two troublesome files, and then a sound one.
func trySamples(out io.Writer) error {
	dir, err := os.MkdirTemp("", "thumbnails")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var paths []string
	for _, sample := range []struct {
		name string
		data []byte
	}{{"slow.jpg", slowJPEG()}, {"huge.png", hugePNG()}, {"sound.png", soundPNG()}} {
		path := filepath.Join(dir, sample.name)
		err = os.WriteFile(path, sample.data, 0o644)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	return writeThumbnails(out, paths)
}

// soundPNG is 512 by 256, and grows redder to the right.
func soundPNG() []byte {
	picture := image.NewNRGBA(image.Rect(0, 0, 512, 256))
	for y := range 256 {
		for x := range 512 {
			picture.Set(x, y, color.NRGBA{R: uint8(x / 2), A: 255})
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture) // a buffer takes everything
	return encoded.Bytes()
}

// hugePNG claims to be 16,000 pixels square, for which the decoder allocates 2 GB.
func hugePNG() []byte {
	data := soundPNG()
	header, checksum := data[12:29], data[29:33]
	binary.BigEndian.PutUint32(header[4:], 16_000)
	binary.BigEndian.PutUint32(header[8:], 16_000)
	header[12] = 16 // bits for each color
	binary.BigEndian.PutUint32(checksum, crc32.ChecksumIEEE(header))
	return data
}

// slowJPEG is progressive, with 100,000 scans of 18 bytes that each visit four million pixels.
func slowJPEG() []byte {
	start := []byte{0xff, 0xd8}
	frame := []byte{0xff, 0xc2, 0, 11, 8, 8, 0, 8, 0, 1, 1, 0x11, 0}                           // gray, 2048 square
	codes := slices.Concat([]byte{0xff, 0xc4, 0, 20, 0x10, 1}, make([]byte, 15), []byte{0xe0}) // 0 skips 16,384 blocks
	scan := slices.Concat([]byte{0xff, 0xda, 0, 8, 1, 1, 0, 1, 63, 0}, make([]byte, 8))
	end := []byte{0xff, 0xd9}
	return slices.Concat(start, frame, codes, bytes.Repeat(scan, 100_000), end)
}
