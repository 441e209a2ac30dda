package stream

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

// A TopicID tells a topic from an earlier one of the same name. Offsets cannot: the new topic may soon
// be as long as the old one.
type TopicID string

// NoTopicID is the id of every topic on brokers that give none, as those before Kafka 2.8.
const NoTopicID TopicID = "none"

// metadataWithIDs is the first version of Metadata that has topic ids. kafka-go stops short of it.
const metadataWithIDs = 10

// TopicIDs makes one attempt to look topics up. It leaves out those that do not exist. If the broker
// refuses to speak of some, it returns the others along with the error.
func (c *Cluster) TopicIDs(ctx context.Context, names ...string) (map[string]TopicID, error) {
	supported, err := c.hasTopicIDs(ctx)
	if err != nil {
		return nil, err
	}
	if !supported {
		return c.namesOnly(ctx, names)
	}
	e := c.newExchange(protocol.Metadata, metadataWithIDs, "", 0)
	e.request = appendMetadataRequest(e.request, names)
	binary.BigEndian.PutUint32(e.request, uint32(len(e.request)-4))
	if _, err := c.roundTrip(ctx, toAnyBroker{e, e}); err != nil {
		return nil, err
	}
	defer c.buffers.Put(e.response)
	return readTopicIDs(e.response.wire)
}

// TopicID is TopicIDs for one topic, which must exist.
func (c *Cluster) TopicID(ctx context.Context, topic string) (TopicID, error) {
	ids, err := c.TopicIDs(ctx, topic)
	if err == nil && ids[topic] == "" {
		err = fmt.Errorf("topic %s: %w", topic, ErrNoTopic)
	}
	return ids[topic], err
}

// toAnyBroker hides an exchange's partition from the transport.
type toAnyBroker struct {
	protocol.Message
	protocol.RawExchanger
}

func (c *Cluster) hasTopicIDs(ctx context.Context) (bool, error) {
	if c.givesIDs.Load() {
		return true, nil
	}
	message, err := c.roundTrip(ctx, &apiversions.Request{})
	if err != nil {
		return false, err
	}
	supported := slices.ContainsFunc(message.(*apiversions.Response).ApiKeys, func(api apiversions.ApiKeyResponse) bool {
		return api.ApiKey == int16(protocol.Metadata) && api.MaxVersion >= metadataWithIDs
	})
	c.givesIDs.Store(supported)
	return supported, nil
}

func (c *Cluster) namesOnly(ctx context.Context, names []string) (map[string]TopicID, error) {
	have, err := c.Inventory(ctx, names...)
	if err != nil {
		return nil, err
	}
	ids := map[string]TopicID{}
	for name := range have.Partitions {
		ids[name] = NoTopicID
	}
	return ids, nil
}

// appendMetadataRequest follows a request's header. In this version a length is one more than it
// counts, and each structure ends with a count of tagged fields.
func appendMetadataRequest(b []byte, names []string) []byte {
	const noTags, no = 0, 0
	b = append(b, noTags)
	b = binary.AppendUvarint(b, uint64(len(names))+1)
	for _, name := range names {
		b = append(b, make([]byte, 16)...) // it is asked for by name, and not by id
		b = binary.AppendUvarint(b, uint64(len(name))+1)
		b = append(b, name...)
		b = append(b, noTags)
	}
	return append(b, no, no, no, noTags) // create nothing, and list no rights on the cluster or the topics
}

func readTopicIDs(response []byte) (map[string]TopicID, error) {
	d := decoder{rest: response}
	d.skipTags()
	d.int32() // throttle time
	for brokers := d.length(); brokers > 0 && !d.failed; brokers-- {
		d.int32()          // id
		d.take(d.length()) // host
		d.int32()          // port
		d.take(d.length()) // rack
		d.skipTags()
	}
	d.take(d.length()) // the cluster's id
	d.int32()          // its controller
	ids := map[string]TopicID{}
	var refusal error
	for topics := d.length(); topics > 0 && !d.failed; topics-- {
		code := kafka.Error(d.int16())
		name := string(d.take(d.length()))
		id := d.take(16)
		d.take(1) // whether it is internal
		d.skipPartitions()
		d.int32() // rights
		d.skipTags()
		switch {
		case d.failed, code == kafka.UnknownTopicOrPartition:
		case code != 0:
			refusal = fmt.Errorf("topic %s: %w", name, brokerError(code))
		case [16]byte(id) == [16]byte{}:
			ids[name] = NoTopicID
		default:
			ids[name] = TopicID(hex.EncodeToString(id))
		}
	}
	if d.failed {
		return nil, errMalformed
	}
	return ids, refusal
}

func (d *decoder) skipPartitions() {
	for partitions := d.length(); partitions > 0 && !d.failed; partitions-- {
		d.take(2 + 3*4) // error, index, leader and its epoch
		for range 3 {   // all replicas, those in sync, and those offline
			d.take(4 * d.length())
		}
		d.skipTags()
	}
}

func (d *decoder) uvarint() int64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > maxResponse {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return int64(v)
}

// length reads that of a string or a list. A null one is empty.
func (d *decoder) length() int64 { return max(0, d.uvarint()-1) }

func (d *decoder) skipTags() {
	for tags := d.uvarint(); tags > 0 && !d.failed; tags-- {
		d.uvarint()
		d.take(d.uvarint())
	}
}

// A Bookmark is a reader's place in a partition. The zero value is the start of any topic.
type Bookmark struct {
	Topic TopicID
	Next  int64
}

// Resume returns the records that a reader has yet to read, as a bookmark for the first and the offset
// after the last. If the topic has been made anew, they are all of it, and anew is set.
func (c *Cluster) Resume(ctx context.Context, topic string, partition int, at Bookmark) (from Bookmark, end int64, anew bool, err error) {
	err = c.Insist(ctx, "list offsets", func() (err error) {
		from, end, anew, err = c.resume(ctx, topic, partition, at)
		return err
	})
	return from, end, anew, err
}

func (c *Cluster) resume(ctx context.Context, topic string, partition int, at Bookmark) (from Bookmark, end int64, anew bool, err error) {
	// The id comes first. If the topic is replaced in between, the next call finds that out.
	id, err := c.TopicID(ctx, topic)
	if err != nil {
		return at, 0, false, err
	}
	start, end, err := c.Bounds(ctx, topic, partition)
	if err != nil {
		return at, 0, false, err
	}
	if at.Topic != "" && at.Topic != id || at.Next > end {
		return Bookmark{Topic: id, Next: start}, end, true, nil
	}
	return Bookmark{Topic: id, Next: max(at.Next, start)}, end, false, nil
}
