package stream_test

import (
	"testing"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

// Apache Kafka 4 refuses a record whose time is over an hour ahead of its own.
func TestAClockThatIsAheadOfTheBrokersStopsNoWrite(t *testing.T) {
	r := newRig(t)
	tomorrow := time.Now().Add(24 * time.Hour).UnixMilli()
	records := []stream.Record{{Value: []byte("a"), Time: tomorrow}, {Value: []byte("b")}}
	rig.Must(t, r.Cluster.Publish(rig.Context(t), r.Topics.Control, 0, records))
	rig.Equal(t, values(r, r.Topics.Control), []string{"a", "b"})
}
