package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A marker is a record of an input topic with this header: a version, and the offset and token of an entry.
const (
	markerHeader  = "doomstop-admin"
	markerVersion = 1
)

// Marker returns the record that puts this entry, and all before it, into effect. Only readers
// of the admin topic know the token, so a runtime cannot write one ahead of the operator.
func (e *Entry) Marker() stream.Record {
	return stream.Record{Headers: []stream.Header{{Key: markerHeader, Value: fmt.Appendf(nil, "%d:%d:%s", markerVersion, e.Offset, e.Token)}}}
}

// IsMarker reports whether a record of an input topic is meant as a marker.
func IsMarker(record *stream.Record) bool { return record.Header(markerHeader) != nil }

func parseMarker(record *stream.Record) (offset int64, token string, ok bool) {
	fields := strings.SplitN(string(record.Header(markerHeader)), ":", 3)
	if len(fields) != 3 {
		return 0, "", false
	}
	offset, err := strconv.ParseInt(fields[1], 10, 64)
	return offset, fields[2], err == nil
}

// Resolve returns how many entries a marker puts into effect, or 0 if it names none.
func (l *Log) Resolve(ctx context.Context, marker *stream.Record) (int, error) {
	offset, token, ok := parseMarker(marker)
	if !ok {
		return 0, nil
	}
	if latest := l.Latest(); latest == nil || latest.Offset < offset {
		// A marker is written only after its entry, so whether this finds it does not depend on when.
		if err := l.Refresh(ctx); err != nil {
			return 0, err
		}
	}
	entries := l.Entries()
	i, found := slices.BinarySearchFunc(entries, offset, func(e *Entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	if !found || entries[i].Token != token {
		return 0, nil
	}
	return i + 1, nil
}
