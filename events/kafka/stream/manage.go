package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createpartitions"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
)

// Inventory is what exists of some topics. A missing topic has 0 partitions.
type Inventory struct {
	Brokers    int
	Partitions map[string]int
	Replicas   map[string]int
}

// Inventory makes one attempt to look topics up.
func (c *Cluster) Inventory(ctx context.Context, names ...string) (Inventory, error) {
	response, err := c.describe(ctx, names...)
	if err != nil {
		return Inventory{}, err
	}
	have := Inventory{Brokers: len(response.Brokers), Partitions: map[string]int{}, Replicas: map[string]int{}}
	for _, topic := range response.Topics {
		n, err := partitionCount(topic)
		if err != nil && !errors.Is(err, ErrNoTopic) {
			return have, fmt.Errorf("topic %s: %w", topic.Name, err)
		}
		if n > 0 {
			have.Partitions[topic.Name] = n
			have.Replicas[topic.Name] = len(topic.Partitions[0].ReplicaNodes)
		}
	}
	return have, nil
}

// NewTopic is a topic to create.
type NewTopic struct {
	Name                    string
	Partitions, Replication int
	Settings                map[string]string
}

// ErrRefused means that a broker will not create a topic as it was asked for.
var ErrRefused = errors.New("the broker refuses its settings")

// Create makes one attempt to create a topic. One that exists already is no error.
func (c *Cluster) Create(ctx context.Context, wanted NewTopic) error {
	return c.create(ctx, wanted, false)
}

// CheckCreate returns the error that Create would, and creates nothing.
func (c *Cluster) CheckCreate(ctx context.Context, wanted NewTopic) error {
	return c.create(ctx, wanted, true)
}

func (c *Cluster) create(ctx context.Context, wanted NewTopic, checkOnly bool) error {
	topic := createtopics.RequestTopic{Name: wanted.Name, NumPartitions: int32(wanted.Partitions), ReplicationFactor: int16(wanted.Replication)}
	for _, name := range slices.Sorted(maps.Keys(wanted.Settings)) {
		topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: name, Value: wanted.Settings[name]})
	}
	message, err := c.roundTrip(ctx, &createtopics.Request{
		Topics:       []createtopics.RequestTopic{topic},
		TimeoutMs:    int32(brokerTimeout.Milliseconds()),
		ValidateOnly: checkOnly,
	})
	if err != nil {
		return fmt.Errorf("create topic %s: %w", wanted.Name, err)
	}
	answers := message.(*createtopics.Response).Topics
	if len(answers) != 1 {
		return fmt.Errorf("create topic %s: %w", wanted.Name, errMalformed)
	}
	switch code := kafka.Error(answers[0].ErrorCode); code {
	case 0, kafka.TopicAlreadyExists:
		return nil
	case kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed:
		return fmt.Errorf("topic %s does not exist, and an administrator must create it: %w", wanted.Name, brokerError(code))
	case kafka.PolicyViolation, kafka.InvalidConfiguration, kafka.InvalidRequest:
		return fmt.Errorf("create topic %s: %w (%w): %s", wanted.Name, ErrRefused, brokerError(code), answers[0].ErrorMessage)
	default:
		return fmt.Errorf("create topic %s: %w: %s", wanted.Name, brokerError(code), answers[0].ErrorMessage)
	}
}

// Settings makes one attempt to read the settings of topics, by topic and then by name.
func (c *Cluster) Settings(ctx context.Context, names ...string) (map[string]map[string]string, error) {
	const topicResource = 2
	request := &describeconfigs.Request{}
	for _, name := range names {
		request.Resources = append(request.Resources, describeconfigs.RequestResource{ResourceType: topicResource, ResourceName: name})
	}
	message, err := c.roundTrip(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("read topic settings: %w", err)
	}
	all := map[string]map[string]string{}
	for _, resource := range message.(*describeconfigs.Response).Resources {
		if err := c.check(resource.ErrorCode); err != nil {
			return nil, fmt.Errorf("read the settings of %s: %w", resource.ResourceName, err)
		}
		settings := map[string]string{}
		for _, entry := range resource.ConfigEntries {
			settings[entry.ConfigName] = entry.ConfigValue
		}
		all[resource.ResourceName] = settings
	}
	return all, nil
}

// Grow makes one attempt to raise a topic's partition count.
func (c *Cluster) Grow(ctx context.Context, topic string, partitions int) error {
	message, err := c.roundTrip(ctx, &createpartitions.Request{
		TimeoutMs: int32(brokerTimeout.Milliseconds()),
		Topics:    []createpartitions.RequestTopic{{Name: topic, Count: int32(partitions)}},
	})
	if err != nil {
		return err
	}
	for _, result := range message.(*createpartitions.Response).Results {
		// The count is invalid when it has been reached already.
		code := kafka.Error(result.ErrorCode)
		if code != 0 && code != kafka.InvalidPartitionNumber {
			return fmt.Errorf("add partitions to %s: %w", result.Name, brokerError(code))
		}
	}
	return nil
}

// Reconnect drops the idle connections, whose view of the cluster may predate a new topic.
func (c *Cluster) Reconnect() {
	c.transport.CloseIdleConnections()
	c.bootstrap.chooseAgain()
}

// Log returns the cluster's logger, which is never nil.
func (c *Cluster) Log() hclog.Logger { return c.log }
