package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/test/bench/workload"
)

const (
	// linger is how often the events that are due go out, as with a Java producer's default.
	linger         = 5 * time.Millisecond
	eventsPerBurst = int(workload.Rate * linger / time.Second)
	// leadIn is paced like the rest and not measured.
	leadIn = 3 * time.Second
)

// latency times awaited tool calls, from when each is due to be sent until its command is read.
// Both programs answer every one, so they are judged on the same events.
func (b *bench) latency(ctx context.Context) error {
	var ours, theirs []series
	trial := func(start program, rounds *[]series) func() error {
		return func() error {
			millis, err := b.pace(ctx, start)
			*rounds = append(*rounds, millis)
			return err
		}
	}
	trials := []func() error{trial(b.doomstop, &ours)}
	if !b.NoPeer {
		peer, err := b.peer(ctx, forLatency)
		if err != nil {
			return err
		}
		// Small batches take other paths than a backlog, in the peer's JVM and in the broker's.
		if _, err := b.pace(ctx, peer); err != nil {
			return err
		}
		trials = append(trials, trial(peer, &theirs))
	} else if _, err := b.pace(ctx, b.doomstop); err != nil {
		return err
	}
	if err := b.alternate(trials...); err != nil {
		return err
	}
	p99 := func(s series) float64 { return s.quantile(0.99) }
	b.report.add("doomstop_p50_ms", each(ours, series.median))
	b.report.add("doomstop_p99_ms", each(ours, p99))
	b.report.add("streams_p50_ms", each(theirs, series.median))
	b.report.add("streams_p99_ms", each(theirs, p99))
	b.report.hold("p99_vs_streams", each(ours, p99).over(each(theirs, p99)), atMost(0.9))
	return nil
}

// pace lets a new instance take in a backlog that opens the sessions, and then feeds it at a
// steady rate. It returns the latencies in milliseconds.
func (b *bench) pace(ctx context.Context, start program) (millis series, err error) {
	shape := b.shape(100_000, 20_000)
	backlog := shape.Events
	shape.Events += int((leadIn + b.Span) / linger * time.Duration(eventsPerBurst))
	shape.AwaitEvery = 5
	err = b.withInput(ctx, shape, func(in *input) error {
		if err := in.load(ctx, backlog); err != nil {
			return err
		}
		bursts, ids, due := in.schedule(backlog)
		return with(ctx, start, in, func(i *instance) error {
			if err := i.reach(ctx, backlog); err != nil {
				return err
			}
			first, err := i.mark()
			if err != nil {
				return err
			}
			var found map[string]answer
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error { return in.send(ctx, first.at, bursts) })
			group.Go(func() (err error) {
				found, err = i.commands.answers(ctx, 0, ids)
				return err
			})
			if err := group.Wait(); err != nil {
				return err
			}
			for n, id := range ids {
				millis = append(millis, (found[id].at.Sub(first.at)-due[n]).Seconds()*1000)
			}
			last, err := i.mark()
			b.log.Info(i.name, "samples", len(millis), "p50_ms", rounded(millis.median()), "p90_ms", rounded(millis.quantile(0.9)),
				"p99_ms", rounded(millis.quantile(0.99)), "max_ms", rounded(millis.quantile(1)), "cores", rounded((last.cpu-first.cpu)/last.at.Sub(first.at).Seconds()))
			return err
		})
	})
	return millis, err
}

// schedule makes one request for each burst of the events from first on, ahead of time. It also
// returns the ids of the events to time, and when each is due.
func (in *input) schedule(first int) (bursts []*produce.Request, ids []string, due []time.Duration) {
	var records [partitions][]protocol.Record
	n := 0
	for e := range in.Range(first, in.Events, nil) {
		if at := time.Duration(len(bursts)) * linger; e.Awaited && at >= leadIn {
			ids, due = append(ids, e.ID), append(due, at)
		}
		in.bytes.Add(int64(len(e.JSON)))
		home := in.homes[e.Session]
		records[home] = append(records[home], protocol.Record{Key: protocol.NewBytes([]byte(in.SessionID(e.Session))), Value: protocol.NewBytes(bytes.Clone(e.JSON))})
		n++
		if n%eventsPerBurst != 0 {
			continue
		}
		topic := produce.RequestTopic{Topic: in.Topics.Events}
		for partition, batch := range records {
			if len(batch) > 0 {
				topic.Partitions = append(topic.Partitions, produce.RequestPartition{Partition: int32(partition), RecordSet: protocol.RecordSet{Records: protocol.NewRecordReader(batch...)}})
			}
		}
		clear(records[:])
		bursts = append(bursts, &produce.Request{Acks: int16(kafkago.RequireAll), Timeout: int32(patience.Milliseconds()), Topics: []produce.RequestTopic{topic}})
	}
	return bursts, ids, due
}

// send keeps to the schedule. A burst that goes out late is still timed from when it was due.
// Each is one request for all partitions, which stream.Append cannot make: a request for each
// would keep the broker too busy to tell the two programs apart.
func (in *input) send(ctx context.Context, began time.Time, bursts []*produce.Request) error {
	// The transport's view may predate the topic.
	in.client.Transport.(*kafkago.Transport).CloseIdleConnections()
	for n, burst := range bursts {
		time.Sleep(time.Until(began.Add(time.Duration(n) * linger)))
		response, err := in.client.Transport.RoundTrip(ctx, in.client.Addr, burst)
		if err == nil {
			for _, partition := range response.(*produce.Response).Topics[0].Partitions {
				if partition.ErrorCode != 0 {
					err = errors.Join(err, kafkago.Error(partition.ErrorCode))
				}
			}
		}
		if err != nil {
			return fmt.Errorf("send events: %w", err)
		}
	}
	return nil
}
