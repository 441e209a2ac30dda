package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createpartitions"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
)

// ErrSettings means that existing topics are set up in a way that could lose or change results.
var ErrSettings = errors.New("topic settings break doomstop's guarantees")

// inventory is what exists of the topics. A missing topic has 0 partitions.
type inventory struct {
	brokers    int
	partitions map[string]int
	replicas   map[string]int
}

func (c *Cluster) inventory(ctx context.Context) (inventory, error) {
	response, err := c.describe(ctx, c.Topics.All()...)
	if err != nil {
		return inventory{}, err
	}
	have := inventory{brokers: len(response.Brokers), partitions: map[string]int{}, replicas: map[string]int{}}
	for _, topic := range response.Topics {
		n, err := partitionCount(topic)
		if err != nil && !errors.Is(err, ErrNoTopic) {
			return inventory{}, fmt.Errorf("topic %s: %w", topic.Name, err)
		}
		if n > 0 {
			have.partitions[topic.Name], have.replicas[topic.Name] = n, len(topic.Partitions[0].ReplicaNodes)
		}
	}
	return have, nil
}

// changelogs pairs each input topic with its changelog.
func (t Topics) changelogs() [][2]string {
	return [][2]string{{t.Events, t.SessionChangelog}, {t.Totals, t.FleetChangelog}}
}

// Ensure creates the topics that are missing and checks the others. Several processes may call it
// at once. Its error wraps ErrSettings or ErrPartitionsChanged where one of those is the cause.
func (c *Cluster) Ensure(ctx context.Context, layout Layout) error {
	var have inventory
	err := c.insist(ctx, "prepare topics", func() (err error) {
		if have, err = c.createMissing(ctx, layout); err != nil {
			return err
		}
		return c.checkSettings(ctx, have)
	})
	if err != nil {
		return err
	}
	if n := have.partitions[c.Topics.Events]; layout.Partitions != 0 && layout.Partitions != n {
		c.log.Warn("the topic exists, and keeps its partition count", "topic", c.Topics.Events, "partitions", n, "asked", layout.Partitions)
	}
	if n := have.replicas[c.Topics.SessionChangelog]; n < min(3, have.brokers) {
		c.log.Warn("with fewer than 3 replicas, losing one broker's disk can lose state", "topic", c.Topics.SessionChangelog, "replicas", n)
	}
	for _, pair := range c.Topics.changelogs() {
		input, changelog := have.partitions[pair[0]], have.partitions[pair[1]]
		if input > changelog {
			return fmt.Errorf("%w: %s has %d partitions and %s has %d. To go on with the new count, run `doomstop topics accept --why REASON`",
				ErrPartitionsChanged, pair[0], input, pair[1], changelog)
		}
		if input < changelog {
			return fmt.Errorf("%w: %s has %d partitions but %s has %d, so it was recreated smaller. Add partitions to it until they match",
				ErrSettings, pair[0], input, pair[1], changelog)
		}
	}
	// The transport's view may predate the topics.
	c.transport.CloseIdleConnections()
	return nil
}

func (c *Cluster) createMissing(ctx context.Context, layout Layout) (inventory, error) {
	have, err := c.inventory(ctx)
	if err != nil {
		return have, err
	}
	t := c.Topics
	// Events goes first and alone: of two racing callers, the loser learns the winner's count
	// before it sizes the changelog.
	for _, names := range [][]string{{t.Events}, t.All()} {
		plans := t.Plan(Layout{
			Partitions:  cmp.Or(have.partitions[t.Events], have.partitions[t.SessionChangelog], layout.Partitions),
			Replication: cmp.Or(layout.Replication, have.replicas[t.Events], min(3, have.brokers)),
		})
		plans = slices.DeleteFunc(plans, func(p TopicPlan) bool { return have.partitions[p.Name] > 0 || !slices.Contains(names, p.Name) })
		if len(plans) == 0 {
			continue
		}
		if err := c.create(ctx, plans); err != nil {
			return have, err
		}
		// Brokers learn of a new topic a moment after the controller has made it.
		err = c.insist(ctx, "wait for new topics", func() (err error) {
			if have, err = c.inventory(ctx); err != nil {
				return err
			}
			for _, plan := range plans {
				if have.partitions[plan.Name] == 0 {
					return fmt.Errorf("topic %s was created but has not appeared", plan.Name)
				}
			}
			return nil
		})
		if err != nil {
			return have, err
		}
	}
	return have, nil
}

func (c *Cluster) create(ctx context.Context, plans []TopicPlan) error {
	request := &createtopics.Request{TimeoutMs: int32(brokerTimeout.Milliseconds())}
	for _, plan := range plans {
		topic := createtopics.RequestTopic{Name: plan.Name, NumPartitions: int32(plan.Partitions), ReplicationFactor: int16(plan.Replication)}
		for _, s := range plan.Settings {
			topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: s.Name, Value: s.Value})
		}
		request.Topics = append(request.Topics, topic)
	}
	message, err := c.roundTrip(ctx, request)
	if err != nil {
		return fmt.Errorf("create topics: %w", err)
	}
	for _, topic := range message.(*createtopics.Response).Topics {
		switch code := kafka.Error(topic.ErrorCode); code {
		case 0:
			c.log.Debug("created topic", "topic", topic.Name)
		case kafka.TopicAlreadyExists:
		case kafka.TopicAuthorizationFailed, kafka.ClusterAuthorizationFailed:
			return fmt.Errorf("topic %s does not exist, and an administrator must create it: %w", topic.Name, brokerError(code))
		default:
			return fmt.Errorf("create topic %s: %w: %s", topic.Name, brokerError(code), topic.ErrorMessage)
		}
	}
	return nil
}

func (c *Cluster) checkSettings(ctx context.Context, have inventory) error {
	const topicResource = 2
	request := &describeconfigs.Request{}
	for _, name := range c.Topics.All() {
		request.Resources = append(request.Resources, describeconfigs.RequestResource{ResourceType: topicResource, ResourceName: name})
	}
	message, err := c.roundTrip(ctx, request)
	if err != nil {
		return fmt.Errorf("read topic settings: %w", err)
	}
	var faults []string
	for _, resource := range message.(*describeconfigs.Response).Resources {
		name := resource.ResourceName
		if err := c.check(resource.ErrorCode); err != nil {
			return fmt.Errorf("read the settings of %s: %w", name, err)
		}
		actual := map[string]string{}
		for _, entry := range resource.ConfigEntries {
			actual[entry.ConfigName] = entry.ConfigValue
		}
		for _, plan := range c.Topics.Plan(Layout{Replication: have.replicas[name]}) {
			if plan.Name == name {
				faults = append(faults, plan.faults(actual, have.partitions[name])...)
			}
		}
	}
	if len(faults) > 0 {
		slices.Sort(faults)
		return fmt.Errorf("%w; `doomstop topics plan` shows the right ones:\n  %s", ErrSettings, strings.Join(faults, "\n  "))
	}
	return nil
}

// faults names what is wrong with an existing topic. A setting that the broker does not report is
// one that it does not have.
func (p TopicPlan) faults(actual map[string]string, partitions int) (faults []string) {
	if p.Partitions == 1 && partitions != 1 {
		faults = append(faults, fmt.Sprintf("%s has %d partitions and needs exactly 1, because its records have one order", p.Name, partitions))
	}
	for _, s := range p.Settings {
		value, reported := actual[s.Name]
		if !reported || s.Otherwise == "" || value == s.Value || s.AtLeast && number(value) >= number(s.Value) {
			continue
		}
		faults = append(faults, fmt.Sprintf("%s has %s=%s: %s. Set it to %s", p.Name, s.Name, value, s.Otherwise, s.Value))
	}
	if n := number(actual["min.insync.replicas"]); n > p.Replication {
		faults = append(faults, fmt.Sprintf("%s has min.insync.replicas=%d but only %d replicas, so no write is safe. Lower it or add replicas", p.Name, n, p.Replication))
	}
	return faults
}

func number(s string) int {
	n, _ := strconv.Atoi(s) // brokers validate numeric settings; an absent one is 0
	return n
}

// GrowChangelogs gives each changelog as many partitions as its input has.
func (c *Cluster) GrowChangelogs(ctx context.Context) error {
	return c.insist(ctx, "add changelog partitions", func() error {
		have, err := c.inventory(ctx)
		if err != nil {
			return err
		}
		request := &createpartitions.Request{TimeoutMs: int32(brokerTimeout.Milliseconds())}
		for _, pair := range c.Topics.changelogs() {
			if input, changelog := have.partitions[pair[0]], have.partitions[pair[1]]; changelog > 0 && input > changelog {
				request.Topics = append(request.Topics, createpartitions.RequestTopic{Name: pair[1], Count: int32(input)})
			}
		}
		if len(request.Topics) == 0 {
			return nil
		}
		message, err := c.roundTrip(ctx, request)
		if err != nil {
			return err
		}
		for _, result := range message.(*createpartitions.Response).Results {
			// The count is invalid when it has been reached already.
			if code := kafka.Error(result.ErrorCode); code != 0 && code != kafka.InvalidPartitionNumber {
				return fmt.Errorf("add partitions to %s: %w", result.Name, brokerError(code))
			}
		}
		return errors.New("the new changelog partitions have not appeared yet")
	})
}
