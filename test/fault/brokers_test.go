package fault_test

import (
	"errors"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/clock"
	"github.com/doomstop/doomstop/test/kafka"
	"github.com/doomstop/doomstop/test/rig"
)

func (f *fleet) startBrokers() {
	options := kafka.Options{Brokers: len(f.brokerClocks)}
	for i := range f.brokerClocks {
		f.brokerClocks[i] = clock.New(f.t)
		options.Env = append(options.Env, f.brokerClocks[i].Env)
	}
	broker, err := rig.StartApache(options)
	rig.Must(f.t, err)
	f.t.Cleanup(broker.Close)
	f.Rig = broker.Rig(f.t, topics.Layout{})
}

// describe asks afresh, since a client that lives on answers from its cache.
func (f *fleet) describe() []kafkago.Topic {
	transport := &kafkago.Transport{}
	defer transport.CloseIdleConnections()
	client := kafkago.Client{Addr: f.Admin.Addr, Transport: transport, Timeout: 5 * time.Second}
	response, err := client.Metadata(rig.Context(f.t), &kafkago.MetadataRequest{})
	if err != nil {
		return nil
	}
	return response.Topics
}

// leader returns the broker that leads a partition of a topic.
func (f *fleet) leader(name string) (id int) {
	rig.Eventually(f.t, "a leader of "+name, func() bool {
		for _, topic := range f.describe() {
			if topic.Name == name && len(topic.Partitions) > 0 && topic.Partitions[0].Leader.Host != "" {
				id = topic.Partitions[0].Leader.ID
				return true
			}
		}
		return false
	})
	return id
}

// passOverController returns the next broker in place of the active controller. If that one's clock goes
// back while it is writing, Kafka itself can create no topic until the clock has caught up.
func (f *fleet) passOverController(broker int) int {
	controls, err := f.Broker.Apache.Controls(broker)
	rig.Must(f.t, err)
	if controls {
		return (broker + 1) % len(f.brokerClocks)
	}
	return broker
}

func (f *fleet) reboot(broker int) {
	f.Broker.Apache.Kill(broker)
	f.restartBrokers()
}

// restartBrokers waits until the cluster could lose another broker.
func (f *fleet) restartBrokers() {
	rig.Must(f.t, f.Broker.Apache.Restart(f.t.Context()))
	rig.Eventually(f.t, "every replica to catch up", func() bool {
		described := f.describe()
		return len(described) > 0 && !slices.ContainsFunc(described, func(topic kafkago.Topic) bool {
			return slices.ContainsFunc(topic.Partitions, func(p kafkago.Partition) bool { return len(p.Isr) < 3 })
		})
	})
}

// deleteTopic does not wait to see the topic gone, since a processor may be quicker to make it again.
func (f *fleet) deleteTopic(topic string) {
	ctx := rig.Context(f.t)
	rig.Must(f.t, stream.Retry(ctx, nil, "delete "+topic, func() error {
		response, err := f.Admin.DeleteTopics(ctx, &kafkago.DeleteTopicsRequest{Topics: []string{topic}})
		if err != nil || errors.Is(response.Errors[topic], kafkago.UnknownTopicOrPartition) {
			return err
		}
		return response.Errors[topic]
	}))
}

// readTimes returns the times at which the brokers appended the folds' input since the last call.
func (f *fleet) readTimes() (times []time.Time) {
	ctx := rig.Context(f.t)
	for _, topic := range []string{f.Topics.Events, f.Topics.Totals} {
		ends, err := f.Cluster.Ends(ctx, topic)
		rig.Must(f.t, err)
		if f.timesRead[topic] == nil {
			f.timesRead[topic] = make([]int64, len(ends))
		}
		for p, end := range ends {
			rig.Must(f.t, f.Cluster.Read(ctx, topic, p, f.timesRead[topic][p], end, func(record *stream.Record) error {
				times = append(times, time.UnixMilli(record.Time))
				return nil
			}))
		}
		f.timesRead[topic] = ends
	}
	return times
}
