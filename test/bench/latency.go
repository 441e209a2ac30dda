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
	linger = 5 * time.Millisecond
	// leadIn is paced like the rest, and its latencies are not measured.
	leadIn = 3 * time.Second
)

// A load is steady traffic.
type load struct {
	name                string
	perSecond, sessions int
}

// paced is what one instance did under a load.
type paced struct {
	millis      series // the latency of each awaited call
	events, cpu float64
}

func (p paced) perCPUSecond() float64 { return p.events / p.cpu }
func (p paced) p50() float64          { return p.millis.median() }
func (p paced) p99() float64          { return p.millis.quantile(0.99) }

// latency measures the steady state: the CPU that it takes, and the time from when an awaited call
// is due to be sent until its command is read. Both programs answer every such call.
func (b *bench) latency(ctx context.Context) error {
	live := load{name: "live", perSecond: workload.Rate, sessions: 20_000}
	busy := load{name: "busy", perSecond: 25_000, sessions: 60_000}
	programs := []program{b.doomstop}
	if !b.NoPeer {
		peer, err := b.peer(ctx, forLatency)
		if err != nil {
			return err
		}
		programs = append(programs, peer)
	}
	// Small batches take other paths than a backlog, in the peer's JVM and in the broker's.
	if _, err := b.pace(ctx, programs[len(programs)-1], live, nil); err != nil {
		return err
	}
	ours, theirs, err := b.paceInTurn(ctx, programs, live, b.LiveRounds)
	if err != nil {
		return err
	}
	b.report.add("doomstop_p50_ms", each(ours, paced.p50))
	b.report.add("doomstop_p99_ms", each(ours, paced.p99))
	b.report.add("streams_p50_ms", each(theirs, paced.p50))
	b.report.add("streams_p99_ms", each(theirs, paced.p99))
	b.report.hold("p99_vs_streams", each(ours, paced.p99).over(each(theirs, paced.p99)), atMost(1.1))
	_, _, err = b.paceInTurn(ctx, programs, busy, b.Rounds)
	return err
}

// paceInTurn puts doomstop and the peer, if there is one, under a load, and reports their CPU.
func (b *bench) paceInTurn(ctx context.Context, programs []program, l load, rounds int) (ours, theirs []paced, err error) {
	var results [2][]paced
	var trials []func() error
	for i, start := range programs {
		trials = append(trials, func() error {
			result, err := b.pace(ctx, start, l, nil)
			results[i] = append(results[i], result)
			return err
		})
	}
	if err := alternate(rounds, trials...); err != nil {
		return nil, nil, err
	}
	ours, theirs = results[0], results[1]
	speed := each(ours, paced.perCPUSecond)
	b.report.add(l.name+"_doomstop_events_per_cpu_second", speed)
	b.report.add(l.name+"_streams_events_per_cpu_second", each(theirs, paced.perCPUSecond))
	b.report.hold(l.name+"_vs_streams", speed.over(each(theirs, paced.perCPUSecond)), atLeast(1.3))
	return ours, theirs, b.profileLoad(ctx, l)
}

// pace lets a new instance take in a backlog that opens the sessions, and then feeds it at a
// steady rate. If meanwhile is set, it runs beside that.
func (b *bench) pace(ctx context.Context, start program, l load, meanwhile func() error) (result paced, err error) {
	shape := b.shape(5*l.sessions, l.sessions)
	backlog := shape.Events
	shape.Events += int(leadIn+b.Span) / int(linger) * eventsPerBurst(l.perSecond)
	shape.AwaitEvery = 5
	err = b.withInput(ctx, shape, func(in *input) error {
		if err := in.load(ctx, backlog); err != nil {
			return err
		}
		bursts, ids, due := in.schedule(backlog, l.perSecond)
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
			if meanwhile != nil {
				group.Go(meanwhile)
			}
			if err := group.Wait(); err != nil {
				return err
			}
			last, err := i.mark()
			result = paced{events: float64(shape.Events - backlog), cpu: last.cpu - first.cpu}
			for n, id := range ids {
				result.millis = append(result.millis, (found[id].at.Sub(first.at)-due[n]).Seconds()*1000)
			}
			b.log.Info(i.name, "load", l.name, "samples", len(ids), "p50_ms", rounded(result.p50()), "p99_ms", rounded(result.p99()),
				"max_ms", rounded(result.millis.quantile(1)), "cores", rounded(result.cpu/last.at.Sub(first.at).Seconds()))
			return err
		})
	})
	return result, err
}

func eventsPerBurst(perSecond int) int { return perSecond / int(time.Second/linger) }

// schedule makes one request for each burst of the events from first on, ahead of time. It also
// returns the ids of the events to time, and when each is due.
func (in *input) schedule(first, perSecond int) (bursts []*produce.Request, ids []string, due []time.Duration) {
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
		if n%eventsPerBurst(perSecond) != 0 {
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
