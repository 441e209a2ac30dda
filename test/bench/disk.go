package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/doomstop/doomstop/state/changelog"
)

// disk drains a million sessions with room in memory for a fifth of them. The events are shuffled,
// so there is no hot set to keep. The peer has at least as much memory.
func (b *bench) disk(ctx context.Context) error {
	shape := b.shape(4_000_000, 1_000_000)
	shape.Hashed = true
	return b.withBacklog(ctx, shape, func(in *input) error {
		stateBytes, err := b.weighState(ctx, in)
		if err != nil {
			return err
		}
		fifth := max(1, stateBytes/5>>20)
		var ours, theirs []drained
		trials := []func() error{b.drains(ctx, b.doomstopWithCache(fifth), in, &ours)}
		if !b.NoPeer {
			peer, err := b.peer(ctx, forLargeState)
			if err != nil {
				return err
			}
			trials = append(trials, b.drains(ctx, peer, in, &theirs))
		}
		if err := alternate(b.Rounds, trials...); err != nil {
			return err
		}
		speed := each(ours, drained.perCPUSecond)
		memory := each(ours, drained.peakMB)
		r := &b.report
		r.add("disk_state_mb", series{float64(stateBytes) / 1e6})
		r.add("disk_events_per_cpu_second", speed)
		r.add("disk_peak_mb", memory)
		r.add("disk_streams_events_per_cpu_second", each(theirs, drained.perCPUSecond))
		r.add("disk_streams_peak_mb", each(theirs, drained.peakMB))
		r.hold("disk_vs_streams", speed.over(each(theirs, drained.perCPUSecond)), atLeast(1))
		if ratios := memory.over(each(theirs, drained.peakMB)); len(ratios) > 0 && ratios.median() > 1 {
			return fmt.Errorf("doomstop had %.2f times the peer's memory, so their speeds cannot be compared", ratios.median())
		}
		return b.profile(ctx, "disk", in, ours, "--cache-mib", strconv.Itoa(fifth))
	})
}

// weighState drains the input once, and returns the size of the keys and values that are then stored.
func (b *bench) weighState(ctx context.Context, in *input) (bytes int, err error) {
	if _, err := b.drain(ctx, b.doomstop, in); err != nil {
		return 0, err
	}
	for partition := range partitions {
		values, _, err := changelog.Log{Kafka: in.Cluster, Topic: in.Topics.SessionChangelog, Partition: partition}.Load(ctx)
		if err != nil {
			return 0, err
		}
		for key, value := range values {
			bytes += len(key) + len(value)
		}
	}
	return bytes, nil
}

func (b *bench) doomstopWithCache(mib int) program {
	return func(ctx context.Context, in *input) (*instance, error) {
		i, _, err := b.startDoomstop(ctx, in, "--cache-mib", strconv.Itoa(mib))
		return i, err
	}
}
