package view

import (
	"bytes"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

const gapPrefix = `{"kind":"gap"`

// Gap returns the record which says that the control topic replaces one that was lost. So a reader
// that has it from its start has still not seen every command.
func Gap(noticed time.Time) stream.Record {
	return stream.Record{Value: []byte(gapPrefix + `,"time":"` + noticed.UTC().Format(time.RFC3339) + `"}`)}
}

// IsGap reports whether a record of the control topic is a Gap.
func IsGap(record *stream.Record) bool { return bytes.HasPrefix(record.Value, []byte(gapPrefix)) }
