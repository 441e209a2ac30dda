package topics_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// broker is the embedded one, or Apache Kafka with DOOMSTOP_TEST_BROKER=apache.
var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

func TestRacingCreatorsAgree(t *testing.T) {
	t.Parallel()
	r, ctx := broker.Bare(t), rig.Context(t)
	var racers errgroup.Group
	for n := range 4 {
		racers.Go(func() error { return topics.Ensure(ctx, r.Cluster, topics.Layout{Partitions: 2 + n}) })
	}
	rig.Must(t, racers.Wait())
	input, err := r.Cluster.Partitions(ctx, r.Topics.Events)
	rig.Must(t, err)
	changelog, err := r.Cluster.Partitions(ctx, r.Topics.SessionChangelog)
	rig.Must(t, err)
	rig.Equal(t, changelog, input)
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
	rig.Fails(t, topics.Ensure(rig.Context(t), r.Cluster, topics.Layout{}), topics.ErrSettings,
		"events has message.timestamp.type=CreateTime", "events has max.message.bytes=1048588",
		"changelog has cleanup.policy=compact", "changelog has retention.ms=604800000", "changelog has retention.bytes=1000000",
		"changelog has unclean.leader.election.enable=true", "changelog has min.insync.replicas=2 but only 1",
		"control has 2 partitions", "stops has cleanup.policy=compact,delete")
}

func TestChangedPartitionCount(t *testing.T) {
	r, ctx := broker.Rig(t, topics.Layout{Partitions: 3}), rig.Context(t)
	r.GrowTopic(r.Topics.Events, 5)
	rig.Fails(t, topics.Ensure(ctx, r.Cluster, topics.Layout{}), topics.ErrPartitionsChanged, "5 partitions", "topics accept")
	rig.Must(t, topics.GrowChangelogs(ctx, r.Cluster))
	rig.Must(t, topics.Ensure(ctx, r.Cluster, topics.Layout{}))

	// A deleted input comes back with the changelog's count.
	r.DeleteTopic(r.Topics.Events)
	rig.Must(t, topics.Ensure(ctx, r.Cluster, topics.Layout{Partitions: 2}))
	n, err := r.Cluster.Partitions(ctx, r.Topics.Events)
	rig.Must(t, err)
	rig.Equal(t, n, 5)
}
