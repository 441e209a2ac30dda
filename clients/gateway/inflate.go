package gateway

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"

	"github.com/klauspost/compress/zstd"
)

// inflate takes a body that has all arrived, so that a slow caller holds no decoder.
func (c *caller) inflate(encoding string, compressed []byte) ([]byte, error) {
	read := func(plain io.Reader) ([]byte, error) {
		return c.readWithinBudget(http.MaxBytesReader(nil, io.NopCloser(plain), maxBody), -1)
	}
	if encoding == "gzip" {
		decoder, err := gzip.NewReader(bytes.NewReader(compressed))
		if err != nil {
			return nil, err
		}
		return read(decoder)
	}

	// A few bytes can ask the decoder for a large window, so that counts as memory in flight.
	window := zstdWindow(compressed)
	if !c.makeRoom(c.memory + int64(window)) {
		return nil, errNoRoom
	}
	defer c.count(-window)
	decoder, err := zstd.NewReader(bytes.NewReader(compressed),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(uint64(window)))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return read(decoder)
}

// zstdWindow is what the first frame asks for, within limits.
func zstdWindow(compressed []byte) int {
	const least, usual = 1 << 20, 8 << 20
	var header zstd.Header
	if header.Decode(compressed) != nil || header.Skippable {
		return usual
	}
	asked := header.WindowSize
	if header.SingleSegment {
		asked = header.FrameContentSize
	}
	return int(min(max(asked, least), maxBody))
}
