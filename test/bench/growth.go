package main

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/test/bench/workload"
)

// compare has doomstop drain two workloads in alternation. Outputs are hashes, so that the cost of
// state is not hidden by that of text.
func (b *bench) compare(ctx context.Context, name string, small, large workload.Shape) (smalls, larges []drained, err error) {
	small.Hashed, large.Hashed = true, true
	err = b.withBacklog(ctx, small, func(smallInput *input) error {
		return b.withBacklog(ctx, large, func(largeInput *input) error {
			if err := alternate(b.Rounds, b.drains(ctx, b.doomstop, smallInput, &smalls), b.drains(ctx, b.doomstop, largeInput, &larges)); err != nil {
				return err
			}
			return b.profile(ctx, name, largeInput, larges)
		})
	})
	return smalls, larges, err
}

// million gives each of a million sessions a turn and a whole step, so that three events in four
// find a session that is already stored.
func (b *bench) million(ctx context.Context) error {
	few, many, err := b.compare(ctx, "million", b.shape(fullEvents, 20_000), b.shape(4_000_000, 1_000_000))
	if err != nil {
		return err
	}
	b.report.add("million_events_per_cpu_second", each(many, drained.perCPUSecond))
	b.report.add("million_throughput_vs_20000", each(many, drained.perCPUSecond).over(each(few, drained.perCPUSecond)))
	b.report.hold("million_peak_mb", each(many, drained.peakMB), under(512))
	return nil
}

func (b *bench) tenfoldEvents(ctx context.Context) error {
	return b.tenfold(ctx, "events", b.shape(400_000, 2_000))
}

func (b *bench) tenfoldLength(ctx context.Context) error {
	one := b.shape(200_000, 1)
	one.Sessions, one.Healthy = 1, true // a stopped session would be less work
	return b.tenfold(ctx, "length", one)
}

func (b *bench) tenfold(ctx context.Context, name string, small workload.Shape) error {
	large := small
	large.Events *= 10
	once, tenfold, err := b.compare(ctx, name, small, large)
	if err != nil {
		return err
	}
	name = "tenfold_" + name
	b.report.hold(name+"_time", each(tenfold, drained.seconds).over(each(once, drained.seconds)), atMost(12))
	b.report.hold(name+"_cpu_time", each(tenfold, drained.cpuSeconds).over(each(once, drained.cpuSeconds)), atMost(12))
	b.report.add(name+"_peak_mb", each(tenfold, drained.peakMB))
	b.report.hold(name+"_memory", each(tenfold, drained.peakMB).over(each(once, drained.peakMB)), atMost(1))
	return nil
}

// idle measures a processor that holds 20,000 sessions and gets no events.
func (b *bench) idle(ctx context.Context) error {
	return b.withBacklog(ctx, b.shape(200_000, 20_000), func(in *input) error {
		return with(ctx, b.doomstop, in, func(i *instance) error {
			if err := i.catchUp(ctx, in.Events); err != nil {
				return err
			}
			var percent series
			err := alternate(b.Rounds, func() error {
				first, err := i.mark()
				if err != nil {
					return err
				}
				if err := i.pause(ctx, b.Span); err != nil {
					return err
				}
				last, err := i.mark()
				percent = append(percent, 100*(last.cpu-first.cpu)/time.Since(first.at).Seconds())
				return err
			})
			b.report.hold("idle_percent_of_a_core", percent, under(2))
			return err
		})
	})
}
