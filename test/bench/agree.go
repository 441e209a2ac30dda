package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/bench/workload"
)

// A verdict is a block or a stop, by what it refuses.
type verdict struct {
	action               events.Action
	reason               events.Reason
	session, call, event string
	step                 events.Step
}

type verdicts map[verdict]bool

// equal compares doomstop's verdicts with the peer's. Two empty sets would prove nothing.
func (ours verdicts) equal(theirs verdicts) error {
	var differences []string
	for _, side := range []struct {
		name       string
		has, other verdicts
	}{{"doomstop", ours, theirs}, {"Kafka Streams", theirs, ours}} {
		for v := range side.has {
			if !side.other[v] {
				differences = append(differences, fmt.Sprintf("session %s, step %s: only %s said %s for %s", v.session, v.step, side.name, v.action, v.reason))
			}
		}
	}
	if len(differences) > 0 {
		return fmt.Errorf("strict doomstop and the peer differ in %d blocks and stops, such as %s", len(differences), slices.Min(differences))
	}
	if len(ours) == 0 {
		return errors.New("neither program blocked or stopped anything")
	}
	return nil
}

func (c commands) verdicts(ctx context.Context) (verdicts, error) {
	end, err := c.end(ctx)
	if err != nil {
		return nil, err
	}
	found := verdicts{}
	return found, c.Read(ctx, c.Topics.Control, 0, 0, end, func(r *stream.Record) error {
		control, err := events.DecodeControl(r.Value)
		if c := control.Command; c != nil && (c.Action == events.Block || c.Action == events.Stop) {
			found[verdict{c.Action, c.Reason, c.SessionID, c.CallID, c.EventID, c.Step}] = true
		}
		return err
	})
}

// verdictsOf runs a program, untimed and with no earlier state, over the input.
func (b *bench) verdictsOf(ctx context.Context, start program, in *input) (found verdicts, err error) {
	if err := in.forget(ctx); err != nil {
		return nil, err
	}
	err = with(ctx, start, in, func(i *instance) error {
		if err := i.catchUp(ctx, in.Events); err != nil {
			return err
		}
		found, err = i.commands.verdicts(ctx)
		return err
	})
	return found, err
}

// catchUp waits until at least so many events are counted, and then until the input is settled.
func (i *instance) catchUp(ctx context.Context, events int) error {
	for last := 0; last < events; {
		err := i.await(ctx, "progress", 200*time.Millisecond, func() (bool, error) {
			n, err := i.count()
			advanced := n > last
			last = n
			return advanced, err
		})
		if err != nil {
			return err
		}
	}
	return i.settle()
}

// agree checks what the main workload cannot: sessions long enough for later turns and the step
// cap, and events that are delivered twice.
func (b *bench) agree(ctx context.Context) error {
	peer, err := b.peer(ctx, forThroughput)
	if err != nil {
		return err
	}
	const sessions, steps = 500, 280 // a little past the step cap
	shape := workload.Shape{Seed: b.Seed, Events: int(sessions * steps * workload.EventsPerStep), Sessions: sessions, RepeatEvery: 20}
	return b.withBacklog(ctx, shape, func(in *input) error {
		ours, err := b.verdictsOf(ctx, b.strictDoomstop, in)
		if err != nil {
			return err
		}
		theirs, err := b.verdictsOf(ctx, peer, in)
		if err != nil {
			return err
		}
		if err := ours.equal(theirs); err != nil {
			return err
		}
		kinds := map[verdict]bool{}
		for v := range ours {
			kinds[verdict{action: v.action, reason: v.reason}] = true
		}
		if len(kinds) != 4 {
			return fmt.Errorf("the workload should cause blocks, and stops for loops, steps and cost; it caused %v", kinds)
		}
		b.report.add("verdicts_agreed", series{float64(len(ours))})
		return nil
	})
}
