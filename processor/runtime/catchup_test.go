package runtime_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/runtime"
	"github.com/doomstop/doomstop/test/bench/workload"
	"github.com/doomstop/doomstop/test/rig"
)

func TestPartitionsThatQueueToCatchUpGiveTheCommandsOfAPlainFold(t *testing.T) {
	const partitions = 4
	broker, err := rig.StartBroker()
	rig.Must(t, err)
	t.Cleanup(broker.Close)
	r := broker.Rig(t, topics.Layout{Partitions: partitions})

	load := workload.New(workload.Shape{Seed: 1, Events: 120_000, Sessions: 3000, Hashed: true})
	var batches [partitions][]stream.Record
	var folder session.Folder
	states := make([]session.State, load.Sessions)
	want := map[string]bool{}
	p := policy.Default()
	for generated := range load.Range(0, load.Events, nil) {
		value := bytes.Clone(generated.JSON)
		e, err := events.Decode(value)
		rig.Must(t, err)
		for _, c := range folder.Fold(p, &states[generated.Session], e, 1).Commands {
			want[c.ID] = true
		}
		home := stream.Home(e.SessionID, partitions)
		batches[home] = append(batches[home], stream.Record{Value: value})
	}
	for home, batch := range batches {
		rig.Must(t, r.Cluster.Publish(t.Context(), r.Topics.Events, home, batch))
	}

	processor, err := runtime.New(t.Context(), runtime.Config{Cluster: r.Cluster, DataDir: "data", FS: vfs.NewMem(), Log: hclog.NewNullLogger(), CacheBytes: 2 << 20})
	rig.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running errgroup.Group
	running.Go(func() error { return processor.Run(ctx) })
	r.Settle()
	stop()
	rig.Must(t, running.Wait())

	commands, _ := r.Control()
	got := map[string]bool{}
	for _, c := range commands {
		got[c.ID] = true
	}
	if len(want) == 0 {
		t.Fatal("that proves too little")
	}
	rig.Equal(t, got, want)
}
