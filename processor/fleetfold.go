package processor

import (
	"context"
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/intake"
	"github.com/doomstop/doomstop/state/codec"
)

// tickEvery spaces the ticks of a worker whose clock is ahead of the broker's.
const tickEvery = time.Second

// fleetFold runs the fleet fold on a partition of the totals topic. The fold knows only the times
// of its input, so when something is due and no total comes, it is sent a tick: an empty record.
type fleetFold struct {
	*worker
	fleet    *fleet.Fold
	totals   intake.Totals
	tickedAt time.Time
}

func openFleetFold(w *worker) (fold, error) {
	f := &fleetFold{worker: w, fleet: fleet.New()}
	f.totals = intake.Totals{Fold: f.fleet, Partition: w.partition, Homes: len(w.admin.Entries()[0].Totals)}
	return f, w.store.Each(nil, func(_, value []byte) error { return f.fleet.Load(value) })
}

func (f *fleetFold) record(r *stream.Record) error {
	err := f.totals.Read(f.policy, r, f.position.Clock)
	if err != nil && !errors.Is(err, codec.ErrNewer) {
		f.deadLetter(r, err)
		return nil
	}
	return err
}

func (f *fleetFold) apply(e *admin.Entry) error {
	f.totals.Apply(e, f.position.Clock)
	return nil
}

func (f *fleetFold) flush(now time.Time, _ bool) (time.Time, error) {
	out, topics := f.fleet.Take(), f.outbox.Topics
	for _, c := range out.Control {
		if err := f.control(c); err != nil {
			return now, err
		}
	}
	for _, c := range out.Stops {
		value, err := events.Control{Command: c}.Encode()
		if err != nil {
			return now, err
		}
		f.outbox.Add(topics.Stops, 0, stream.Record{Key: fleet.AccountKey(c.Tenant, c.KeyID), Value: value})
	}
	for _, b := range out.Balances {
		f.outbox.Add(topics.Balances, 0, stream.Record{Key: fleet.AccountKey(b.Tenant, b.KeyID), Value: b.Encode()})
	}

	if f.fleet.Wake() == fleet.Never {
		return time.Time{}, nil
	}
	due := time.UnixMilli(max(f.fleet.Wake(), f.tickedAt.Add(tickEvery).UnixMilli()))
	if now.Before(due) {
		return due, nil
	}
	if f.position.next >= f.batch.End {
		f.outbox.Add(f.kind.input, f.partition, stream.Record{})
	}
	f.tickedAt = now
	return now.Add(tickEvery), nil
}

func (f *fleetFold) put() {
	f.fleet.Changes(func(key string, value []byte) { f.store.Put([]byte(key), value) })
}

// expired is false, because the fold deletes its own keys.
func (f *fleetFold) expired(_, _ []byte) bool { return false }

func (f *fleetFold) pace(context.Context, int64) {}
func (f *fleetFold) release()                    {}
