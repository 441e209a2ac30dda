package transcript

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doomstop/doomstop/events/importers/otlp"
)

// open returns a source's bytes, uncompressed.
func (r *Reader) open(s source, m *meter) (content *bufio.Reader, done func(), err error) {
	file := io.NopCloser(r.Stdin)
	if !s.stdin {
		file, err = os.Open(s.name)
		if err != nil {
			return nil, nil, withoutPath(err)
		}
	}
	plain, err := uncompress(bufio.NewReaderSize(metered{from: file, meter: m}, 1<<16))
	if err != nil {
		file.Close()
		return nil, nil, fmt.Errorf("damaged compressed file: %w", err)
	}
	done = func() {
		plain.Close()
		file.Close()
	}
	return bufio.NewReader(&sticky{from: plain}), done, nil
}

// textOf takes away a byte-order mark, and decodes the UTF-16 that one may announce.
func textOf(content io.Reader) io.Reader {
	return transform.NewReader(content, unicode.BOMOverride(transform.Nop))
}

// isProtobuf looks only at what has arrived, so that a pipe's first line is not kept waiting.
func isProtobuf(content *bufio.Reader) bool {
	_, _ = content.Peek(1) // an error comes again on reading
	head, _ := content.Peek(min(content.Buffered(), 32))
	return otlp.IsProtobuf(head)
}

func uncompress(stored *bufio.Reader) (io.ReadCloser, error) {
	// The largest window that zstd itself will read without being asked.
	const maxWindow = 128 << 20
	magic, _ := stored.Peek(4)
	switch {
	case strings.HasPrefix(string(magic), "\x1f\x8b"):
		return gzip.NewReader(stored)
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(stored), nil
}

// meter counts the bytes read from every source.
type meter struct {
	done, total int64
	report      func(done, total int64)
}

type metered struct {
	from io.Reader
	*meter
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.done += int64(n)
	if m.report != nil {
		m.report(m.done, m.total)
	}
	return n, err
}
