package stream_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/test/rig"
)

// broker is the embedded one, or Apache Kafka with DOOMSTOP_TEST_BROKER=apache.
var broker *rig.Broker

func TestMain(m *testing.M) { rig.Main(m, &broker) }

func newRig(t *testing.T) *rig.Rig {
	t.Parallel()
	return broker.Rig(t, topics.Layout{Partitions: 3})
}

func values(r *rig.Rig, topic string) (all []string) {
	r.Each(topic, 0, func(record *stream.Record) { all = append(all, string(record.Value)) })
	return all
}

func publish(t *testing.T, r *rig.Rig, topic string, values ...string) {
	t.Helper()
	var records []stream.Record
	for _, value := range values {
		records = append(records, stream.Record{Value: []byte(value)})
	}
	rig.Must(t, r.Cluster.Publish(rig.Context(t), topic, 0, records))
}

func TestRecordsComeBackAsWritten(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	publish(t, r, r.Topics.Control, "first")
	now := time.Now().UnixMilli()
	records := []stream.Record{
		{Offset: 1, Time: now, Key: []byte("k"), Value: []byte("v"), Headers: []stream.Header{{Key: "a", Value: []byte("1")}, {Key: "b"}}},
		{Offset: 2, Time: now - 5, Value: []byte{}},
		{Offset: 3, Time: now + 5, Key: []byte{}},
	}
	offset, err := r.Cluster.Append(ctx, r.Topics.Control, 0, records)
	rig.Must(t, err)
	rig.Equal(t, offset, 1)

	var b stream.Batch
	for from := range records {
		rig.Must(t, r.Cluster.Fetch(ctx, r.Topics.Control, 0, int64(1+from), 0, &b))
		rig.Equal(t, b.Records, records[from:])
		rig.Equal(t, [2]int64{b.Next, b.End}, [2]int64{4, 4})
	}
	rig.Must(t, r.Cluster.Fetch(ctx, r.Topics.Control, 0, 4, time.Millisecond, &b))
	rig.Equal(t, [3]int64{int64(len(b.Records)), b.Next, b.End}, [3]int64{0, 4, 4})
	rig.Fails(t, r.Cluster.Fetch(ctx, r.Topics.Control, 0, 5, 0, &b), stream.ErrOutOfRange)

	for at, want := range map[int64]int64{0: 0, now + 5: 3, now + 6: 4} {
		offset, err := r.Cluster.OffsetAt(ctx, r.Topics.Control, 0, time.UnixMilli(at))
		rig.Must(t, err)
		rig.Equal(t, offset, want)
	}
}

func TestInputTopicsIgnoreTheProducersClock(t *testing.T) {
	r := newRig(t)
	before := time.Now().UnixMilli()
	year2099 := time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	rig.Must(t, r.Cluster.Publish(rig.Context(t), r.Topics.Events, 0, []stream.Record{{Time: 1}, {Time: year2099}}))
	var inRange []bool
	r.Each(r.Topics.Events, 0, func(record *stream.Record) {
		inRange = append(inRange, before <= record.Time && record.Time <= time.Now().UnixMilli())
	})
	rig.Equal(t, inRange, []bool{true, true})
}

func TestEveryCodecIsRead(t *testing.T) {
	r := newRig(t)
	p := r.Producer(r.Topics.Events, 0, "")
	var want []string
	for _, p.Codec = range []kafka.Compression{kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd, 0} {
		batch := []string{p.Codec.String(), strings.Repeat("long ", 30_000), "end"}
		p.Send(batch...)
		want = append(want, batch...)
	}
	rig.Equal(t, values(r, r.Topics.Events), want)
}

func TestOnlyCommittedRecordsAreRead(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	topic := r.Topics.Events
	a, b := r.Producer(topic, 0, r.Prefix+"a"), r.Producer(topic, 0, r.Prefix+"b")
	b.Codec = kafka.Zstd
	a.Send("aborted 1", "aborted 2")
	b.Send("committed 1")
	publish(t, r, topic, "plain")
	a.Send("aborted 3")
	rig.Equal(t, values(r, topic), nil) // an open transaction holds back all that follows it
	a.End(false)
	b.End(true)
	a.Send("committed 2")
	b.Send("aborted 4")
	a.End(true)
	b.End(false)
	const end = 7 + 4 // records and markers
	rig.Eventually(t, "the markers", func() bool {
		_, n, err := r.Cluster.Bounds(ctx, topic, 0)
		return err == nil && n == end
	})
	rig.Equal(t, values(r, topic), []string{"committed 1", "plain", "committed 2"})

	// A reader may resume anywhere, also inside an aborted transaction, and must get to the end.
	var batch stream.Batch
	for from := range int64(end) {
		rig.Must(t, r.Cluster.Fetch(ctx, topic, 0, from, 0, &batch))
		rig.Equal(t, batch.Next, end)
		if slices.ContainsFunc(batch.Records, func(r stream.Record) bool { return bytes.HasPrefix(r.Value, []byte("aborted")) }) {
			t.Errorf("an aborted record was read from offset %d", from)
		}
	}
}

func TestLargeWrites(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	want := slices.Repeat([]string{strings.Repeat("x", 100_000)}, 40)
	want = append(want, strings.Repeat("larger than a fetch", 100_000), "last")
	publish(t, r, r.Topics.Events, want...)
	rig.Equal(t, values(r, r.Topics.Events), want)

	tooLarge := []stream.Record{{Value: []byte("small")}, {Value: make([]byte, stream.MaxBatchBytes)}}
	_, err := r.Cluster.Append(ctx, r.Topics.Control, 0, tooLarge)
	rig.Fails(t, err, nil, "max.message.bytes")
	rig.Equal(t, stream.Permanent(err), true)
	rig.Equal(t, values(r, r.Topics.Control), nil)
}

func TestTrimmedLog(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	topic := r.Topics.SessionChangelog
	publish(t, r, topic, "0", "1", "2", "3")
	rig.Must(t, r.Cluster.Trim(ctx, topic, 0, -1))
	rig.Equal(t, values(r, topic), []string{"0", "1", "2", "3"})
	rig.Must(t, r.Cluster.Trim(ctx, topic, 0, 2))
	rig.Equal(t, values(r, topic), []string{"2", "3"})
	rig.Fails(t, r.Cluster.Fetch(ctx, topic, 0, 1, 0, new(stream.Batch)), stream.ErrOutOfRange)

	var read []int64
	rig.Must(t, r.Cluster.Read(ctx, topic, 0, 0, 3, func(record *stream.Record) error {
		read = append(read, record.Offset)
		return nil
	}))
	rig.Equal(t, read, []int64{2})

	for from, warning := range map[int64]string{1: "lost to retention", 9: "recreated"} {
		var log bytes.Buffer
		c := stream.Open(stream.Config{Brokers: broker.Addrs, Prefix: r.Prefix, Log: hclog.New(&hclog.LoggerOptions{Output: &log})})
		defer c.Close()
		enough := errors.New("enough")
		rig.Fails(t, c.Follow(ctx, topic, 0, from, func(b *stream.Batch) error {
			rig.Equal(t, b.Records[0].Offset, 2)
			return enough
		}), enough)
		if !strings.Contains(log.String(), warning) {
			t.Errorf("following from %d logged %q, want %q", from, &log, warning)
		}
	}
}

func TestFollowWaitsForItsTopic(t *testing.T) {
	t.Parallel()
	r := broker.Bare(t)
	_, err := r.Cluster.Append(rig.Context(t), r.Topics.Control, 0, []stream.Record{{}})
	rig.Fails(t, err, stream.ErrNoTopic, r.Topics.Control)

	ctx, cancel := context.WithCancel(rig.Context(t))
	defer cancel()
	var got string
	done := make(chan error)
	go func() {
		done <- r.Cluster.Follow(ctx, r.Topics.Control, 0, 0, func(b *stream.Batch) error {
			if len(b.Records) > 0 {
				got = string(b.Records[0].Value)
				cancel()
			}
			return nil
		})
	}()
	rig.Must(t, topics.Ensure(ctx, r.Cluster, topics.Layout{Partitions: 1}))
	publish(t, r, r.Topics.Control, "hello")
	rig.Fails(t, <-done, context.Canceled)
	rig.Equal(t, got, "hello")
}
