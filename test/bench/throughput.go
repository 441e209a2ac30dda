package main

import "context"

func (b *bench) whole(ctx context.Context) error  { return b.throughput(ctx, "whole", "") }
func (b *bench) hashed(ctx context.Context) error { return b.throughput(ctx, "hashed", "hashed_") }

// throughput has the three programs drain the main workload.
func (b *bench) throughput(ctx context.Context, name, prefix string) error {
	shape := b.shape(fullEvents, 20_000)
	shape.Hashed = name == "hashed"
	return b.withBacklog(ctx, shape, func(in *input) error {
		var ours, bare, theirs []drained
		trials := []func() error{b.drains(ctx, b.doomstop, in, &ours), b.drains(ctx, b.bareReader, in, &bare)}
		if !b.NoPeer {
			peer, err := b.peer(ctx, forThroughput)
			if err != nil {
				return err
			}
			want, err := b.verdictsOf(ctx, b.strictDoomstop, in)
			if err != nil {
				return err
			}
			trials = append(trials, func() error {
				if err := b.drains(ctx, peer, in, &theirs)(); err != nil {
					return err
				}
				got, err := commands{in.peer}.verdicts(ctx)
				if err != nil {
					return err
				}
				return want.equal(got)
			})
		}
		if err := alternate(b.Rounds, trials...); err != nil {
			return err
		}
		r := &b.report
		r.add(prefix+"bytes_per_event", series{float64(in.bytes.Load() / in.records.Load())})
		for _, p := range []struct {
			name   string
			rounds []drained
		}{{"doomstop", ours}, {"streams", theirs}, {"bare_read", bare}} {
			r.add(prefix+p.name+"_events_per_cpu_second", each(p.rounds, drained.perCPUSecond))
			r.add(prefix+p.name+"_events_per_second", each(p.rounds, drained.perSecond))
			r.add(prefix+p.name+"_peak_mb", each(p.rounds, drained.peakMB))
		}
		speed := each(ours, drained.perCPUSecond)
		r.hold(prefix+"throughput_vs_streams", speed.over(each(theirs, drained.perCPUSecond)), atLeast(1.25))
		r.add(prefix+"throughput_vs_bare_read", speed.over(each(bare, drained.perCPUSecond)))
		r.hold(prefix+"memory_vs_streams", each(ours, drained.peakMB).over(each(theirs, drained.peakMB)), atMost(0.5))
		return b.profile(ctx, name, in, ours)
	})
}
