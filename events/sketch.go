package events

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// SketchLines is how many lines a sketch holds. Of a longer output it has the first and last half.
const SketchLines = 512

const (
	// ReceiptBytes is the size below which an output may be the stock answer to an action.
	ReceiptBytes = 100
	// PageLines is how many lines make what a browser shows a page, however short.
	PageLines = 4
)

// IsAlwaysReceipt reports whether an output of this size is progress for every new call that gives it.
func IsAlwaysReceipt(bytes, lines int) bool { return bytes < ReceiptBytes && lines < PageLines }

// A Sketch describes a masked output well enough to tell how much of it was seen before.
// testdata/README.md defines it and its form on the wire, output_sketch.
type Sketch struct {
	Bytes int
	Lines int
	// Hashes has two bytes for each line, in order.
	Hashes []byte

	// The shape is seldom needed, so it is worked out from the text only when asked for.
	text  []byte
	shape uint32
}

// Shape is equal for outputs that differ only in their digits.
func (s *Sketch) Shape() uint32 {
	for len(s.text) > 0 {
		end := 0
		for end < len(s.text) && !isDigit(s.text[end]) {
			end++
		}
		s.shape = crc32.Update(s.shape, crc32.IEEETable, s.text[:end])
		s.text = s.text[skipDigits(s.text, end):]
	}
	return s.shape
}

// String is the sketch as output_sketch.
func (s *Sketch) String() string {
	return fmt.Sprintf("1.%d.%d.%08x.%x", s.Bytes, s.Lines, s.Shape(), s.Hashes)
}

// draw replaces the sketch with that of a masked output, which it borrows.
func (s *Sketch) draw(text []byte) {
	separator, lines := lineSeparator(text)
	*s = Sketch{Bytes: len(text), Lines: lines, Hashes: s.Hashes[:0], text: text}
	for i := range lines {
		line := text
		if i < lines-1 {
			end := bytes.Index(text, []byte(separator))
			line = text[:end]
			text = text[end+len(separator):]
		}
		if i < SketchLines/2 || i >= lines-SketchLines/2 {
			s.Hashes = binary.BigEndian.AppendUint16(s.Hashes, uint16(crc32.ChecksumIEEE(line)))
		}
	}
}

// lineSeparator chooses what divides a text, and counts the parts. JSON has no line feeds, but it
// may hold escaped ones, and otherwise its members serve as lines.
func lineSeparator(text []byte) (separator string, lines int) {
	for _, candidate := range [...]string{"\n", `\n`, ","} {
		found := bytes.Count(text, []byte(candidate))
		if found >= 2 {
			return candidate, found + 1
		}
	}
	return "", 1
}

// parse replaces the sketch with an output_sketch, and reports whether it could be read.
func (s *Sketch) parse(wire string) bool {
	var fields [5]string
	if !splitDigest(wire, fields[:]) {
		return false
	}
	size, err1 := strconv.ParseUint(fields[1], 10, 31)
	lines, err2 := strconv.ParseUint(fields[2], 10, 31)
	shape, err3 := strconv.ParseUint(fields[3], 16, 32)
	hashes, err4 := hex.AppendDecode(s.Hashes[:0], []byte(fields[4]))
	*s = Sketch{Bytes: int(size), Lines: int(lines), Hashes: hashes, shape: uint32(shape)}
	return err1 == nil && err2 == nil && err3 == nil && err4 == nil && lines > 0 && len(hashes) == 2*min(s.Lines, SketchLines)
}

// splitDigest fills fields from a sketch or text digest, and reports whether its version is 1.
func splitDigest(wire string, fields []string) bool {
	for i := range fields {
		fields[i], wire, _ = strings.Cut(wire, ".")
	}
	return fields[0] == "1" && wire == ""
}
