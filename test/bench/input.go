package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/go-hclog"
	kafkago "github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/bench/workload"
)

const (
	partitions = 12
	batchBytes = 64 << 10
)

// An input is a topic of events, with the topics and groups that the programs derive from it.
type input struct {
	*stream.Cluster
	*workload.Workload
	prefix         string
	peer           *stream.Cluster // only its Control topic exists
	client         *kafkago.Client
	homes          []int // by session
	records, bytes atomic.Int64
	used           bool // something may have been derived since it was last forgotten
}

func (in *input) peerGroup() string     { return in.prefix + ".peer" }
func (in *input) peerCommands() string  { return in.peer.Topics.Control }
func (in *input) peerChangelog() string { return in.peerGroup() + "-sessions-changelog" }

// withInput creates empty topics for a workload, for the length of use.
func (b *bench) withInput(ctx context.Context, shape workload.Shape, use func(*input) error) error {
	transport := &kafkago.Transport{}
	defer transport.CloseIdleConnections()
	in := &input{
		Workload: workload.New(shape), prefix: b.name("bench"), homes: make([]int, shape.Sessions),
		client: &kafkago.Client{Addr: kafkago.TCP(b.broker), Transport: transport, Timeout: patience},
	}
	in.Cluster = stream.Open(stream.Config{Brokers: []string{b.broker}, Prefix: in.prefix})
	defer in.Close()
	in.peer = stream.Open(stream.Config{Brokers: []string{b.broker}, Prefix: in.peerGroup()})
	defer in.peer.Close()
	for session := range in.homes {
		in.homes[session] = stream.Home(in.SessionID(session), partitions)
	}
	if err := in.create(ctx); err != nil {
		return err
	}
	if err := use(in); err != nil {
		return err
	}
	return in.delete(ctx, append(in.derived(), in.Topics.Events))
}

// withBacklog is withInput, with the whole workload in the topic.
func (b *bench) withBacklog(ctx context.Context, shape workload.Shape, use func(*input) error) error {
	return b.withInput(ctx, shape, func(in *input) error {
		if err := in.load(ctx, shape.Events); err != nil {
			return err
		}
		b.log.Info("loaded", "events", in.records.Load(), "sessions", shape.Sessions, "bytes_per_event", in.bytes.Load()/in.records.Load())
		return use(in)
	})
}

// load appends the workload's first n events.
func (in *input) load(ctx context.Context, n int) error {
	group, ctx := errgroup.WithContext(ctx)
	for partition := range partitions {
		group.Go(func() error {
			var batch []stream.Record
			size := 0
			for e := range in.Range(0, n, func(session int) bool { return in.homes[session] == partition }) {
				if size+len(e.JSON) > batchBytes {
					if err := in.publish(ctx, partition, batch...); err != nil {
						return err
					}
					batch, size = batch[:0], 0
				}
				batch, size = append(batch, stream.Record{Key: []byte(in.SessionID(e.Session)), Value: bytes.Clone(e.JSON)}), size+len(e.JSON)
			}
			return in.publish(ctx, partition, batch...)
		})
	}
	defer syscall.Sync() // or the kernel would write the log out during a timed run
	return group.Wait()
}

func (in *input) publish(ctx context.Context, partition int, records ...stream.Record) error {
	in.records.Add(int64(len(records)))
	for _, r := range records {
		in.bytes.Add(int64(len(r.Value)))
	}
	return in.Publish(ctx, in.Topics.Events, partition, records)
}

// committed reports whether a group has committed the whole input.
func (in *input) committed(ctx context.Context, group string) (bool, error) {
	offsets, err := in.Committed(ctx, group, in.Topics.Events)
	var sum int64
	for _, commit := range offsets {
		sum += commit.Next
	}
	return sum >= in.records.Load(), err
}

func (in *input) derived() []string {
	return append(slices.DeleteFunc(in.Topics.All(), func(topic string) bool { return topic == in.Topics.Events }), in.peerCommands(), in.peerChangelog())
}

// forget deletes everything but the events, so that the next instance finds them new. The first
// policy applies from the start of the log, so doomstop has written no marker among them.
func (in *input) forget(ctx context.Context) error {
	if !in.used {
		in.used = true
		return nil
	}
	err := retry(ctx, "delete groups", func() error {
		response, err := in.client.DeleteGroups(ctx, &kafkago.DeleteGroupsRequest{GroupIDs: []string{in.Topics.SessionGroup, in.Topics.FleetGroup, in.peerGroup()}})
		if err != nil {
			return err
		}
		return except(kafkago.GroupIdNotFound, response.Errors)
	})
	if err != nil {
		return err
	}
	if err := in.delete(ctx, in.derived()); err != nil {
		return err
	}
	return in.create(ctx)
}

func (in *input) create(ctx context.Context) error {
	response, err := in.client.CreateTopics(ctx, &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{
		{Topic: in.peerCommands(), NumPartitions: 1, ReplicationFactor: 1},
	}})
	if err != nil {
		return fmt.Errorf("create the peer's topic: %w", err)
	}
	return errors.Join(response.Errors[in.peerCommands()], topics.Ensure(ctx, in.Cluster, topics.Layout{Partitions: partitions}))
}

func (in *input) delete(ctx context.Context, topics []string) error {
	response, err := in.client.DeleteTopics(ctx, &kafkago.DeleteTopicsRequest{Topics: topics})
	if err == nil {
		err = except(kafkago.UnknownTopicOrPartition, response.Errors)
	}
	if err != nil {
		return fmt.Errorf("delete topics: %w", err)
	}
	// The broker learns of it a moment after the controller.
	return retry(ctx, "wait for topics to go", func() error {
		for _, topic := range topics {
			if _, err := in.Partitions(ctx, topic); !errors.Is(err, stream.ErrNoTopic) {
				return fmt.Errorf("%s is still there", topic)
			}
		}
		return nil
	})
}

func retry(ctx context.Context, what string, op func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return stream.Retry(ctx, hclog.NewNullLogger(), what, op)
}

func except(harmless error, failures map[string]error) error {
	for name, err := range failures {
		if err != nil && !errors.Is(err, harmless) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
