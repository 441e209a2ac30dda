package questions

import (
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// A question or an answer may be larger than a record, so it travels in pieces. Each has the
// question's id as its key, and a header with an id of the message, its own number and their count.
const (
	pieceBytes  = 512 << 10
	pieceHeader = "doomstop-piece"
	pieceFormat = "%s %d %d"
	// mostOpen bounds the messages whose senders died half-way.
	mostOpen = 256
)

func split(questionID string, message []byte, size int) []stream.Record {
	id := rand.Text()
	pieces := slices.Collect(slices.Chunk(message, size))
	records := make([]stream.Record, len(pieces))
	for i, piece := range pieces {
		header := stream.Header{Key: pieceHeader, Value: fmt.Appendf(nil, pieceFormat, id, i, len(pieces))}
		records[i] = stream.Record{Key: []byte(questionID), Value: piece, Headers: []stream.Header{header}}
	}
	return records
}

// A joiner puts messages together. Their pieces may repeat and mingle, but first come in order.
type joiner struct {
	open map[string]*partial
}

type partial struct {
	pieces int
	data   []byte
}

// add returns the message that a record completes, or nil.
func (j *joiner) add(record *stream.Record) []byte {
	var id string
	var number, count int
	if _, err := fmt.Sscanf(string(record.Header(pieceHeader)), pieceFormat, &id, &number, &count); err != nil {
		return nil
	}
	if j.open == nil || len(j.open) > mostOpen {
		j.open = map[string]*partial{} // whoever has no answer asks again
	}
	message := j.open[id]
	if message == nil {
		message = new(partial)
	}
	if number != message.pieces {
		return nil
	}
	message.pieces++
	message.data = append(message.data, record.Value...)
	if message.pieces < count {
		j.open[id] = message
		return nil
	}
	delete(j.open, id)
	return message.data
}
