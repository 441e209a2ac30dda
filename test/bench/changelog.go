package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/bench/workload"
)

const (
	stepEvery = 10 * time.Second
	// The agents have taken so many steps when the measure begins, which is half a turn.
	stepsBefore = 16
	// changelogSpan is longer than any checkpoint waits.
	changelogSpan = 130 * time.Second
	// A record of the changelog that holds no session is smaller than this.
	bareRecordBytes = 1000
)

// traffic is what was appended to one partition.
type traffic struct {
	bytes float64
	until time.Time // when the last record came that held state
}

// changelog has each agent take a step every 10 s, in real time, and weighs what doomstop stores
// against its input. It then kills the processor, and times its successor. There is one round.
func (b *bench) changelog(ctx context.Context) error {
	eventsPerRound := workload.Rate * stepEvery.Seconds()
	agents := int(eventsPerRound / workload.EventsPerStep)
	backlog := agents * int(1+stepsBefore*workload.EventsPerStep)
	shape := workload.Shape{Seed: b.Seed, Sessions: agents, Events: backlog + workload.Rate*int(changelogSpan/time.Second), Hashed: true, InTurns: true}
	return b.withInput(ctx, shape, func(in *input) error {
		if err := in.load(ctx, backlog); err != nil {
			return err
		}
		loaded := in.bytes.Load()
		bursts, _, _ := in.schedule(backlog, workload.Rate)
		inputRate := float64(in.bytes.Load()-loaded) / changelogSpan.Seconds()

		i, err := b.doomstop(ctx, in)
		if err != nil {
			return err
		}
		defer i.Kill()
		if err := i.catchUp(ctx, backlog); err != nil {
			return i.blame(err)
		}
		began := time.Now()
		sessions, others, err := in.weighStored(ctx, func() error { return in.send(ctx, time.Now(), bursts) })
		if err != nil {
			return i.blame(err)
		}
		// A partition's checkpoints are weighed against the input up to the last of them.
		rate := others / changelogSpan.Seconds()
		for _, t := range sessions {
			if t.until.IsZero() {
				return errors.New("a partition wrote no checkpoint")
			}
			rate += t.bytes / t.until.Sub(began).Seconds()
		}
		b.report.add("changelog_agents", series{float64(agents)})
		b.report.add("changelog_bytes_per_step", series{rate * stepEvery.Seconds() / float64(agents)})
		b.report.add("changelog_share_of_fleet", series{others / changelogSpan.Seconds() / rate})
		b.report.add("input_bytes_per_step", series{inputRate * stepEvery.Seconds() / float64(agents)})
		b.report.hold("changelog_vs_input", series{rate / inputRate}, atMost(0.5))
		i.Kill()
		return b.failover(ctx, in, time.Now())
	})
}

// weighStored follows the topics that hold state while feed runs. It returns the traffic of each
// partition of the sessions' changelog, and the bytes of the fleet's changelog.
func (in *input) weighStored(ctx context.Context, feed func() error) (sessions []*traffic, others float64, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var followers errgroup.Group
	var all []*traffic
	for _, topic := range []string{in.Topics.SessionChangelog, in.Topics.FleetChangelog} {
		count, err := in.Partitions(ctx, topic)
		if err != nil {
			return nil, 0, err
		}
		for partition := range count {
			_, end, err := in.Bounds(ctx, topic, partition)
			if err != nil {
				return nil, 0, err
			}
			t := new(traffic)
			all = append(all, t)
			followers.Go(func() error { return in.Follow(ctx, topic, partition, end, t.add) })
		}
	}
	err = feed()
	stop()
	if ended := followers.Wait(); !errors.Is(ended, context.Canceled) {
		err = errors.Join(err, ended)
	}
	for _, t := range all[partitions:] {
		others += t.bytes
	}
	return all[:partitions], others, err
}

func (t *traffic) add(batch *stream.Batch) error {
	for i := range batch.Records {
		size := len(batch.Records[i].Value)
		t.bytes += float64(size)
		if size >= bareRecordBytes {
			t.until = time.Now()
		}
	}
	return nil
}

// failover times a successor with an empty store, from the death of the owner until it has answered
// a new event in every partition.
func (b *bench) failover(ctx context.Context, in *input, died time.Time) error {
	from, err := commands{in.Cluster}.end(ctx)
	if err != nil {
		return err
	}
	var ids []string
	for session := 0; len(ids) < partitions; session++ {
		if in.homes[session] != len(ids) {
			continue
		}
		id := b.name("probe")
		ping := fmt.Appendf(nil, `{"type":"ping","session_id":%q,"tenant":%q,"id":%q,"await":true}`, in.SessionID(session), in.Tenant(session), id)
		if err := in.publish(ctx, len(ids), stream.Record{Value: ping}); err != nil {
			return err
		}
		ids = append(ids, id)
	}
	return with(ctx, b.doomstop, in, func(i *instance) error {
		if _, err := i.commands.answers(ctx, from, ids); err != nil {
			return err
		}
		b.report.hold("failover_seconds", series{time.Since(died).Seconds()}, under(15))
		refolded, err := i.count()
		b.report.add("failover_events_folded_again", series{float64(refolded - partitions)})
		return err
	})
}
