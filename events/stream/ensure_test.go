package stream_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/test/rig"
)

func TestRacingCreatorsAgree(t *testing.T) {
	t.Parallel()
	r, ctx := broker.Bare(t), rig.Context(t)
	var racers errgroup.Group
	for n := range 4 {
		racers.Go(func() error { return r.Cluster.Ensure(ctx, stream.Layout{Partitions: 2 + n}) })
	}
	rig.Must(t, racers.Wait())
	input, err := r.Cluster.Partitions(ctx, r.Topics.Events)
	rig.Must(t, err)
	changelog, err := r.Cluster.Partitions(ctx, r.Topics.SessionChangelog)
	rig.Must(t, err)
	equal(t, changelog, input)
}

func TestEachHarmfulSettingIsNamed(t *testing.T) {
	t.Parallel()
	r := broker.Bare(t)
	r.CreateTopic(r.Topics.Events, 2, nil)
	r.CreateTopic(r.Topics.SessionChangelog, 2, map[string]string{
		"cleanup.policy": "compact", "retention.bytes": "1000000", "unclean.leader.election.enable": "true", "min.insync.replicas": "2",
	})
	r.CreateTopic(r.Topics.Control, 2, nil)
	r.CreateTopic(r.Topics.Stops, 1, map[string]string{"cleanup.policy": "compact,delete"})
	fails(t, r.Cluster.Ensure(rig.Context(t), stream.Layout{}), stream.ErrSettings,
		"events has message.timestamp.type=CreateTime", "events has max.message.bytes=1048588",
		"changelog has cleanup.policy=compact", "changelog has retention.ms=604800000", "changelog has retention.bytes=1000000",
		"changelog has unclean.leader.election.enable=true", "changelog has min.insync.replicas=2 but only 1",
		"control has 2 partitions", "stops has cleanup.policy=compact,delete")
}

func TestChangedPartitionCount(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	r.GrowTopic(r.Topics.Events, 5)
	fails(t, r.Cluster.Ensure(ctx, stream.Layout{}), stream.ErrPartitionsChanged, "5 partitions", "topics accept")
	rig.Must(t, r.Cluster.GrowChangelogs(ctx))
	rig.Must(t, r.Cluster.Ensure(ctx, stream.Layout{}))

	// A deleted input comes back with the changelog's count.
	r.DeleteTopic(r.Topics.Events)
	rig.Must(t, r.Cluster.Ensure(ctx, stream.Layout{Partitions: 2}))
	n, err := r.Cluster.Partitions(ctx, r.Topics.Events)
	rig.Must(t, err)
	equal(t, n, 5)
}
