package main

import (
	"context"
	"fmt"
	"strconv"
)

// roomForAll is a --cache-mib that no workload fills.
const roomForAll = 4096

// disk drains a million sessions with room in memory for all of them, and for a fifth. The events
// are shuffled, so there is no hot set to keep. The peer has at least as much memory as the second.
func (b *bench) disk(ctx context.Context) error {
	shape := b.shape(4_000_000, 1_000_000)
	shape.Hashed = true
	return b.withBacklog(ctx, shape, func(in *input) error {
		var roomy, cramped, theirs []drained
		fifth := func(ctx context.Context, in *input) (*instance, error) {
			// The first round begins with room for all, which shows how much that is.
			return b.doomstopWithCache(max(1, int(roomy[0].stateBytes/5)>>20))(ctx, in)
		}
		trials := []func() error{b.drains(ctx, b.doomstopWithCache(roomForAll), in, &roomy), b.drains(ctx, fifth, in, &cramped)}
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
		speed := each(cramped, drained.perCPUSecond)
		memory := each(cramped, drained.peakMB)
		r := &b.report
		r.add("disk_state_mb", series{roomy[0].stateBytes / 1e6})
		r.add("disk_roomy_events_per_cpu_second", each(roomy, drained.perCPUSecond))
		r.add("disk_roomy_peak_mb", each(roomy, drained.peakMB))
		r.add("disk_events_per_cpu_second", speed)
		r.add("disk_peak_mb", memory)
		r.add("disk_streams_events_per_cpu_second", each(theirs, drained.perCPUSecond))
		r.add("disk_streams_peak_mb", each(theirs, drained.peakMB))
		r.hold("disk_vs_memory", speed.over(each(roomy, drained.perCPUSecond)), atLeast(0.5))
		r.hold("disk_vs_streams", speed.over(each(theirs, drained.perCPUSecond)), atLeast(1.5))
		if ratios := memory.over(each(theirs, drained.peakMB)); len(ratios) > 0 && ratios.median() > 1 {
			return fmt.Errorf("doomstop had %.2f times the peer's memory, so their speeds cannot be compared", ratios.median())
		}
		return b.profile(ctx, "disk", in, cramped, "--cache-mib", strconv.Itoa(max(1, int(roomy[0].stateBytes/5)>>20)))
	})
}

func (b *bench) doomstopWithCache(mib int) program {
	return func(ctx context.Context, in *input) (*instance, error) {
		i, _, err := b.startDoomstop(ctx, in, "--cache-mib", strconv.Itoa(mib))
		return i, err
	}
}
