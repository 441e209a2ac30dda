package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/consumer"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/syncgroup"
)

const (
	sessionTimeout    = 6 * time.Second // the least that brokers allow by default
	heartbeatInterval = time.Second
	rebalanceTimeout  = 10 * time.Second
	// groupCallTimeout leaves time for another heartbeat before the session ends.
	groupCallTimeout = 3 * time.Second
	// recountEvery is the number of heartbeats after which the leader looks for new partitions.
	recountEvery = 3

	protocolType   = "consumer" // so that Kafka's tools can show members and lag
	balancerPrefix = "doomstop-sticky-"
	// standbyInterval is how often a process asks whether those of another release have left.
	standbyInterval = 250 * time.Millisecond
)

// Member is one generation's membership of a group. Membership spreads work and fences nothing:
// for a while, a paused process may believe it owns what another has been given.
type Member struct {
	cluster      *Cluster
	group, topic string
	balancer     string
	id           string
	generation   int32
	partitions   []int
	divided      int // as leader, the partition count that it divided; otherwise 0
}

// Partitions returns what this generation was assigned.
func (m *Member) Partitions() []int { return m.partitions }

// A Release is a kind of member that cannot share work with other kinds. The broker sees to it
// that a group has members of one release at a time, since each names another way of balancing.
type Release struct {
	Name string
	// StandingBy is called each time the group is found in the hands of another release.
	StandingBy func()
}

// Join is JoinAs for a group whose members can share work whatever their release.
func (c *Cluster) Join(ctx context.Context, group, topic string, assigned func(m *Member, partitions []int)) error {
	return c.JoinAs(ctx, group, topic, Release{Name: "1", StandingBy: func() {}}, assigned)
}

// JoinAs keeps this process in group until ctx ends, and then leaves it and returns nil. Each
// generation calls assigned with this member's partitions of topic, sorted; it must not block for
// long. It waits until all members of another release have left, and outlasts every error that is
// not Permanent.
//
// kafka.ConsumerGroup is not used, because it cannot be cancelled while joining and asks brokers
// to create a missing topic with default settings.
func (c *Cluster) JoinAs(ctx context.Context, group, topic string, release Release, assigned func(m *Member, partitions []int)) error {
	m := Member{cluster: c, group: group, topic: topic, balancer: balancerPrefix + release.Name}
	defer m.leave(ctx)
	enter := func() error {
		err := Retry(ctx, c.log, "join group "+group, func() error { return m.join(ctx) })
		if errors.Is(err, kafka.InconsistentGroupProtocol) {
			release.StandingBy()
			return err
		}
		return backoff.Permanent(err)
	}
	for {
		err := backoff.Retry(enter, backoff.WithContext(backoff.NewConstantBackOff(standbyInterval), ctx))
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("join group %s: %w", group, err)
		}
		current := m
		assigned(&current, slices.Clone(m.partitions))
		m.stay(ctx)
	}
}

// join makes one attempt to enter the group's next generation.
func (m *Member) join(ctx context.Context) error {
	c := m.cluster
	owned := consumer.TopicPartition{Topic: m.topic, Partitions: convert[int32](m.partitions)}
	subscription, err := protocol.Marshal(1, consumer.Subscription{
		Version: 1, Topics: []string{m.topic}, UserData: appendInt32(nil, m.generation), OwnedPartitions: []consumer.TopicPartition{owned},
	})
	if err != nil {
		return err
	}
	message, err := c.send(ctx, rebalanceTimeout, &joingroup.Request{
		GroupID: m.group, MemberID: m.id, ProtocolType: protocolType,
		SessionTimeoutMS: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMS: int32(rebalanceTimeout.Milliseconds()),
		Protocols: []joingroup.RequestProtocol{{Name: m.balancer, Metadata: subscription}},
	})
	if err != nil {
		return err
	}
	joined := message.(*joingroup.Response)
	switch kafka.Error(joined.ErrorCode) {
	case 0:
		m.id, m.divided = joined.MemberID, 0
	case kafka.MemberIDRequired:
		if m.id == "" && joined.MemberID != "" {
			m.id = joined.MemberID
			return m.join(ctx)
		}
		fallthrough
	case kafka.UnknownMemberId:
		m.id = ""
		fallthrough
	default:
		return c.check(joined.ErrorCode)
	}

	request := &syncgroup.Request{
		GroupID: m.group, GenerationID: joined.GenerationID, MemberID: m.id, ProtocolType: protocolType, ProtocolName: m.balancer,
	}
	if joined.LeaderID == m.id {
		if request.Assignments, err = m.divide(ctx, joined.Members); err != nil {
			return err
		}
	}
	if message, err = c.roundTrip(ctx, request); err != nil {
		return err
	}
	synced := message.(*syncgroup.Response)
	if err := c.check(synced.ErrorCode); err != nil {
		return err
	}
	var assignment consumer.Assignment
	if err := protocol.Unmarshal(synced.Assignments, 1, &assignment); err != nil {
		return fmt.Errorf("read the assignment: %w", err)
	}
	m.generation, m.partitions = joined.GenerationID, partitionsOf(assignment.AssignedPartitions)
	return nil
}

// divide is the leader's part of a rebalance.
func (m *Member) divide(ctx context.Context, members []joingroup.ResponseMember) (assignments []syncgroup.RequestAssignment, err error) {
	if m.divided, err = m.cluster.Partitions(ctx, m.topic); err != nil {
		return nil, err
	}
	claims := make([]claim, len(members))
	for i, member := range members {
		claims[i].member = member.MemberID
		var s consumer.Subscription
		if protocol.Unmarshal(member.Metadata, 1, &s) == nil && len(s.UserData) >= 4 {
			claims[i].generation, claims[i].partitions = int32(binary.BigEndian.Uint32(s.UserData)), partitionsOf(s.OwnedPartitions)
		}
	}
	for member, partitions := range balance(claims, m.divided) {
		share := consumer.TopicPartition{Topic: m.topic, Partitions: convert[int32](partitions)}
		encoded, err := protocol.Marshal(1, consumer.Assignment{Version: 1, AssignedPartitions: []consumer.TopicPartition{share}})
		if err != nil {
			return nil, err
		}
		assignments = append(assignments, syncgroup.RequestAssignment{MemberID: member, Assignment: encoded})
	}
	return assignments, nil
}

// stay sends heartbeats until the generation or ctx ends.
func (m *Member) stay(ctx context.Context) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for beat := 1; ; beat++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if m.over(ctx, m.divided > 0 && beat%recountEvery == 0) {
			return
		}
	}
}

// Confirm sends one heartbeat, and returns nil if this generation is still the group's.
func (m *Member) Confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, groupCallTimeout)
	defer cancel()
	message, err := m.cluster.roundTrip(ctx, heartbeatV0{&heartbeat.Request{GroupID: m.group, GenerationID: m.generation, MemberID: m.id}})
	if err != nil {
		return err
	}
	return m.cluster.check(message.(*heartbeat.Response).ErrorCode)
}

// over reports whether the generation has ended. A coordinator that is away or moving ends
// nothing: its successor knows the generation.
func (m *Member) over(ctx context.Context, recount bool) bool {
	if err := m.Confirm(ctx); err != nil {
		m.cluster.log.Debug("heartbeat failed", "group", m.group, "error", err)
		return Permanent(err) || errors.Is(err, kafka.RebalanceInProgress) ||
			errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.UnknownMemberId)
	}
	if !recount {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, groupCallTimeout)
	defer cancel()
	n, err := m.cluster.Partitions(ctx, m.topic)
	return err == nil && n != m.divided
}

// heartbeatV0 pins the version, because in later ones kafka-go reads the error code from the wrong
// place and would never notice a rebalance. It names its group, or kafka-go would send it to any
// broker and not to the coordinator.
type heartbeatV0 struct{ *heartbeat.Request }

func (h heartbeatV0) Group() string                           { return h.GroupID }
func (h heartbeatV0) Required(map[protocol.ApiKey]int16) bool { return true }
func (h heartbeatV0) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	return protocol.RoundTrip(rw, 0, 0, clientID, h.Request)
}

// leave spares the others the session timeout. If it fails, they wait that long.
func (m *Member) leave(ctx context.Context) {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupCallTimeout)
	defer cancel()
	if _, err := m.cluster.roundTrip(ctx, &leavegroup.Request{GroupID: m.group, Members: []leavegroup.RequestMember{{MemberID: m.id}}}); err != nil {
		m.cluster.log.Debug("could not leave the group", "group", m.group, "error", err)
	}
}

// Commit makes one attempt, of at most 3 s, to store the next offset of each partition. It is safe
// from any goroutine, and fails harmlessly once the generation is over.
func (m *Member) Commit(offsets map[int]Commit) error {
	if len(offsets) == 0 {
		return nil
	}
	topic := offsetcommit.RequestTopic{Name: m.topic}
	for p, commit := range offsets {
		topic.Partitions = append(topic.Partitions, offsetcommit.RequestPartition{
			PartitionIndex: int32(p), CommittedOffset: commit.Next, CommittedMetadata: commit.Note, CommittedLeaderEpoch: -1,
		})
	}
	ctx, cancel := context.WithTimeout(context.Background(), groupCallTimeout)
	defer cancel()
	message, err := m.cluster.roundTrip(ctx, &offsetcommit.Request{
		GroupID: m.group, GenerationID: m.generation, MemberID: m.id, RetentionTimeMs: -1, Topics: []offsetcommit.RequestTopic{topic},
	})
	if err == nil {
		for _, t := range message.(*offsetcommit.Response).Topics {
			for _, p := range t.Partitions {
				if err == nil {
					err = m.cluster.check(p.ErrorCode)
				}
			}
		}
	}
	if err != nil {
		return fmt.Errorf("commit offsets of group %s: %w", m.group, err)
	}
	return nil
}

func partitionsOf(topics []consumer.TopicPartition) []int {
	if len(topics) == 0 {
		return nil
	}
	return convert[int](topics[0].Partitions)
}

func convert[To, From int | int32](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}
