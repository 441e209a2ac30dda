package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/bench/workload"
)

// restore times a new owner with an empty store, from its start until it has answered in every
// partition from state that only the changelog held.
func (b *bench) restore(ctx context.Context) error {
	shape := b.shape(1_000_000, 100_000)
	shape.Hashed = true
	programs := []program{b.doomstop}
	if !b.NoPeer {
		peer, err := b.peer(ctx, forThroughput)
		if err != nil {
			return err
		}
		programs = append(programs, peer)
	}
	return b.withBacklog(ctx, shape, func(in *input) error {
		var seconds [2]series
		var trials []func() error
		probed := 0
		for n, start := range programs {
			var from int64
			err := with(ctx, start, in, func(i *instance) (err error) {
				if err = i.catchUp(ctx, in.Events); err == nil {
					from, err = i.commands.end(ctx)
				}
				return err
			})
			if err != nil {
				return err
			}
			trials = append(trials, func() error {
				took, err := b.takeOver(ctx, start, in, from, &probed)
				seconds[n] = append(seconds[n], took)
				return err
			})
		}
		// The first restore warms up the JVM's code for it.
		for _, warmUp := range trials {
			if err := warmUp(); err != nil {
				return err
			}
		}
		seconds = [2]series{}
		if err := alternate(b.Rounds, trials...); err != nil {
			return err
		}
		b.report.add("doomstop_restore_seconds", seconds[0])
		b.report.add("streams_restore_seconds", seconds[1])
		b.report.hold("restore_vs_streams", seconds[0].over(seconds[1]), atMost(1))
		return nil
	})
}

// takeOver probes one session of each partition, from session *next on, and looks for the
// answers from offset from on.
func (b *bench) takeOver(ctx context.Context, start program, in *input, from int64, next *int) (seconds float64, err error) {
	var ids []string
	for ; len(ids) < partitions; *next++ {
		session := *next % in.Sessions
		if in.homes[session] != len(ids) || in.Conduct(session) != workload.Healthy {
			continue
		}
		// This passes the cap of $50 only on top of what the session had spent.
		id := b.name("probe")
		probe := fmt.Appendf(nil, `{"type":"usage","session_id":%q,"tenant":%q,"id":%q,"await":true,"step":"probe","cost_usd":49.999}`, in.SessionID(session), in.Tenant(session), id)
		if err := in.publish(ctx, len(ids), stream.Record{Key: []byte(in.SessionID(session)), Value: probe}); err != nil {
			return 0, err
		}
		ids = append(ids, id)
	}
	began := time.Now()
	err = with(ctx, start, in, func(i *instance) error {
		found, err := i.commands.answers(ctx, from, ids)
		if err != nil {
			return err
		}
		for _, a := range found {
			if a.Action != events.Stop {
				return fmt.Errorf("it forgot what session %s had spent", a.SessionID)
			}
			seconds = max(seconds, a.at.Sub(began).Seconds())
		}
		if n, err := i.count(); err != nil || n >= in.Events/partitions {
			return errors.Join(err, fmt.Errorf("it folded %d events again, which is no restore", n))
		}
		b.log.Info(i.name, "restore_seconds", rounded(seconds))
		return i.settle()
	})
	return seconds, err
}
