package embedded_test

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

func TestTopicsSurviveARestart(t *testing.T) {
	dir, ctx := t.TempDir(), rig.Context(t)
	for want := range int64(2) {
		broker, err := embedded.Start(embedded.Config{Dir: dir})
		rig.Must(t, err)
		defer broker.Close()
		if _, err := embedded.Start(embedded.Config{Dir: dir}); err == nil || !strings.Contains(err.Error(), "another doomstop") {
			t.Fatalf("a second broker on the directory: %v", err)
		}
		c, err := stream.Connect(ctx, stream.Config{Brokers: []string{broker.Addr()}})
		rig.Must(t, err)
		defer c.Close()
		rig.Must(t, topics.Ensure(ctx, c, topics.Layout{Partitions: 1}))
		offset, err := c.Append(ctx, c.Topics.Events, 0, []stream.Record{{Value: []byte("v")}})
		rig.Must(t, err)
		var b stream.Batch
		rig.Must(t, c.Fetch(ctx, c.Topics.Events, 0, 0, 0, &b))
		if offset != want || len(b.Records) != int(want)+1 {
			t.Fatalf("appended at %d and read %d records, want offset %d", offset, len(b.Records), want)
		}
		broker.Close()
	}
}

func TestAddress(t *testing.T) {
	for config, want := range map[*embedded.Config]string{
		{}:                            "127.0.0.1:",
		{Listen: ":0"}:                "127.0.0.1:",
		{Advertise: "localhost"}:      "localhost:",
		{Advertise: "localhost:1234"}: "localhost:1234",
	} {
		broker, err := embedded.Start(*config)
		rig.Must(t, err)
		broker.Close()
		if !strings.HasPrefix(broker.Addr(), want) {
			t.Errorf("%+v: address %s, want %s", config, broker.Addr(), want)
		}
	}
}
