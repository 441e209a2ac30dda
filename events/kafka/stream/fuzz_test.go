package stream

import (
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/compress"
)

// The checksum is set anew, or no change would get past it.
func FuzzBatch(f *testing.F) {
	records := []Record{{Key: []byte("k"), Value: []byte(`{"type":"turn"}`), Headers: []Header{{Key: "h", Value: []byte("v")}}}, {}}
	for codec := range compress.Compression(5) {
		f.Add(stored(7, codec, records))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decoded(data, 0)
		if len(data) < recordsAt {
			return
		}
		batch, err := decoded(seal(slices.Clone(data)), 0)
		if err == nil && batch.Next < 0 {
			t.Fatalf("the reader goes back to offset %d", batch.Next)
		}
	})
}

func FuzzFetchResponse(f *testing.F) {
	response := appendString(appendInt32(make([]byte, 10), 1), "topic")
	response = append(appendInt32(response, 1), make([]byte, 34)...)
	batch := stored(0, 0, []Record{{Value: []byte("v")}})
	f.Add(append(appendInt32(response, int32(len(batch))), batch...))
	c := Open(Config{Brokers: []string{"127.0.0.1:0"}}) // which is never dialled
	f.Cleanup(c.Close)
	f.Fuzz(func(t *testing.T, response []byte) {
		answers, _ := c.readAnswers(response, []want{{partition: 0}, {partition: 1}})
		for i := range answers {
			var b Batch
			if c.copyAnswer(&b, &answers[i]) == nil && len(b.Records) > 0 && b.Next <= b.Records[len(b.Records)-1].Offset {
				t.Fatalf("the reader would fetch offset %d again", b.Next)
			}
		}
	})
}

func FuzzTopicIDs(f *testing.F) {
	response := append(make([]byte, 5), 1, 0, 0, 0, 0, 0) // no broker
	response = append(response, 2, 0, 0, 2, 't')          // one topic
	response = append(response, "0123456789abcdef"...)
	f.Add(append(response, 0, 1, 0, 0, 0, 0, 0))
	f.Fuzz(func(t *testing.T, response []byte) {
		ids, _ := readTopicIDs(response)
		for name, id := range ids {
			if id != NoTopicID && len(id) != 32 {
				t.Fatalf("%q has the id %q", name, id)
			}
		}
	})
}
