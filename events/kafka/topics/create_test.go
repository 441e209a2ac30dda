package topics_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// forbidding returns a cluster whose broker refuses some settings, and does not say which.
func forbidding(t *testing.T, names ...string) *stream.Cluster {
	const policyViolation = 44
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	rig.Must(t, err)
	t.Cleanup(fake.Close)
	fake.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		topic := request.(*kmsg.CreateTopicsRequest).Topics[0]
		response := request.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: policyViolation}}
		return response, nil, slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return slices.Contains(names, c.Name) })
	})
	return (&rig.Broker{Addrs: fake.ListenAddrs()}).Bare(t).Cluster
}

func TestForbiddenSettingsAreLeftOutAndTheRestKept(t *testing.T) {
	c := forbidding(t, "unclean.leader.election.enable", "min.insync.replicas", "min.compaction.lag.ms", "segment.ms")
	rig.Must(t, topics.Ensure(rig.Context(t), c, topics.Layout{Partitions: 1}))
	settings, err := c.Settings(rig.Context(t), c.Topics.Stops, c.Topics.Admin)
	rig.Must(t, err)
	rig.Equal(t, settings[c.Topics.Stops]["cleanup.policy"], "compact")
	rig.Equal(t, settings[c.Topics.Admin]["retention.ms"], "-1")
}

func TestAForbiddenSettingThatAGuaranteeNeedsIsNamed(t *testing.T) {
	c := forbidding(t, "retention.ms")
	rig.Fails(t, topics.Ensure(rig.Context(t), c, topics.Layout{Partitions: 1}), topics.ErrSettings, c.Topics.Admin+" has retention.ms=", "only copy")
}
