package otlp

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/doomstop/doomstop/events"
)

// A File gathers the traces of documents, since the spans of one trace may be spread over many.
// The zero value is empty.
type File struct{ export Export }

// lengthBytes is the size of the length that a collector's file exporter puts before each export.
const lengthBytes = 4

// IsProtobuf reports whether a file that begins so holds traces in protobuf. It needs 32 bytes.
func IsProtobuf(head []byte) bool {
	return beginsExport(head) || hasLengths(head)
}

func hasLengths(head []byte) bool {
	return len(head) > lengthBytes && head[0] < 8 && beginsExport(head[lengthBytes:])
}

// beginsExport looks for resource spans that begin with their resource or their list. The first byte
// is also a line feed, so it tells them from text by what follows.
func beginsExport(head []byte) bool {
	room := uint64(1) << 31
	for depth := range 3 {
		number, kind, tag := protowire.ConsumeTag(head)
		if tag != 1 || kind != protowire.BytesType || number > listField || depth == 0 && number != resourceSpansField {
			return false
		}
		length, size := protowire.ConsumeVarint(head[tag:])
		if size < 0 || length >= room {
			return false
		}
		if length == 0 {
			return depth > 0
		}
		room = length
		head = head[tag+size:]
	}
	return true
}

// AddJSON reads one document. After an error, the spans that could be read are kept.
func (f *File) AddJSON(document []byte) error {
	return f.rejections(f.export.AddJSON(document))
}

// AddProtobuf reads a whole file: one export, or several that each follow their length.
func (f *File) AddProtobuf(data []byte) error {
	if !hasLengths(data) {
		return f.rejections(f.export.AddProtobuf(data))
	}
	var err error
	for len(data) > 0 {
		if len(data) < lengthBytes || int(binary.BigEndian.Uint32(data)) > len(data)-lengthBytes {
			return f.rejections(fmt.Errorf("%w: the last export is cut off", ErrNotOTLP))
		}
		end := lengthBytes + int(binary.BigEndian.Uint32(data))
		err = cmp.Or(err, f.export.AddProtobuf(data[lengthBytes:end]))
		data = data[end:]
	}
	return f.rejections(err)
}

// rejections returns err, or else one about the spans that were rejected since the last call.
func (f *File) rejections(err error) error {
	if x := &f.export; err == nil && x.Rejected > 0 {
		err = fmt.Errorf("%d of its spans cannot be read: %w", x.Rejected, x.Cause)
	}
	f.export.Rejected = 0
	f.export.Cause = nil
	return err
}

// Events returns the events of all that has been added, and empties the file.
func (f *File) Events() iter.Seq[events.Event] {
	export := f.export
	f.export = Export{}
	return export.Events(export.Placements())
}
