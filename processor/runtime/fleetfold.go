package runtime

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/state/codec"
	"github.com/doomstop/doomstop/state/store"
)

const (
	// tickEvery spaces the ticks of a worker whose clock is ahead of the broker's.
	tickEvery = time.Second
	// aheadTickEvery spaces those of one whose clock is behind the fold's, which may have to be set back.
	aheadTickEvery = 10 * time.Second
)

// fleetFold runs the fleet fold on a partition of the totals topic. The fold knows only the times
// of its input, so when something is due and no total comes, it is sent a tick: an empty record.
type fleetFold struct {
	*worker
	fleet    *fleet.Fold
	totals   intake.Totals
	tickedAt time.Time
	// seenClock is the fold's clock, and seenAt when this machine first saw it.
	seenClock int64
	seenAt    time.Time
}

func openFleetFold(ctx context.Context, w *worker) (fold, error) {
	opened, err := fleet.Open(w.store)
	if err != nil {
		return nil, err
	}
	f := &fleetFold{worker: w, fleet: opened}
	f.totals = intake.Totals{Fold: f.fleet, Partition: w.partition, Homes: len(w.admin.Installation().Totals)}
	if f.fleet.Forgetful() {
		return f, f.recall(ctx)
	}
	return f, f.migrate(ctx)
}

// recall gives state of version 2 the earlier days of its tenants' spend.
func (f *fleetFold) recall(ctx context.Context) error {
	f.log.Info("reading the spend topic once, so that new budgets know what their windows have cost")
	var past fleet.PastDays
	add := func(r *stream.Record) error {
		day, err := fleet.DecodeDaySpend(r.Value)
		if err == nil && stream.Home(day.Tenant, f.totals.Homes) == f.partition {
			past.Add(day)
		}
		return nil
	}
	topic := f.outbox.Topics.Spend
	start, end, err := f.kafka.Bounds(ctx, topic, 0)
	if err == nil {
		err = f.kafka.Read(ctx, topic, 0, start, end, add)
	}
	if err != nil {
		return err
	}
	f.fleet.Recall(&past, f.position.Clock)
	f.touch()
	return f.fleet.Err()
}

// migrate dates the spend in state of version 1, from the totals that the state has counted.
func (f *fleetFold) migrate(ctx context.Context) error {
	if !f.fleet.Undated() {
		return nil
	}
	start, end, err := f.kafka.Bounds(ctx, f.kind.input, f.partition)
	if err != nil {
		return err
	}
	if starts := f.admin.Installation().Totals; f.partition < len(starts) {
		start = max(start, starts[f.partition])
	}
	f.log.Info("reading the totals once, to learn on which days the spend so far happened")
	var history fleet.History
	err = f.kafka.Read(ctx, f.kind.input, f.partition, start, min(end, f.position.next), func(r *stream.Record) error {
		if total, err := fleet.DecodeTotal(r.Value); err == nil { // the rest are ticks, markers and dead letters
			history.Add(total)
		}
		return nil
	})
	if err != nil {
		return err
	}
	f.fleet.DateSpend(&history, f.position.Clock)
	f.touch()
	return f.fleet.Err()
}

func (f *fleetFold) record(r *stream.Record) error {
	err := f.totals.Read(f.policy, r, r.Time)
	if err != nil && !errors.Is(err, codec.ErrNewer) {
		f.deadLetter(r, err)
		err = nil
	}
	return cmp.Or(err, f.fleet.Err())
}

// drain has nothing to do, since each record is folded at once.
func (f *fleetFold) drain() error { return nil }

func (f *fleetFold) apply(e *admin.Entry) error {
	f.totals.Apply(e, f.appended)
	return f.fleet.Err()
}

func (f *fleetFold) queue(now time.Time, all bool) (time.Time, error) {
	err := f.queueOutput(f.fleet.Take())
	if err == nil && (all || f.fleet.ManyReports()) {
		err = f.queueReports(f.fleet.TakeReports())
	}
	return f.tick(now), err
}

func (f *fleetFold) queueOutput(out fleet.Output) error {
	topics := f.outbox.Topics
	for _, c := range out.Control {
		if err := f.control(c); err != nil {
			return err
		}
	}
	for _, c := range out.Stops {
		value, err := events.Control{Command: c}.Encode()
		if err != nil {
			return err
		}
		f.outbox.Add(topics.Stops, 0, stream.Record{Key: fleet.StopsKey(c), Value: value})
	}
	f.queueNotices(out.Notices)
	for _, key := range out.Deleted {
		f.outbox.Add(topics.Balances, 0, stream.Record{Key: key})
	}
	for _, b := range out.Balances {
		f.outbox.Add(topics.Balances, 0, stream.Record{Key: b.RecordKey(), Value: b.Encode()})
	}
	return nil
}

func (f *fleetFold) queueReports(reports fleet.Reports) error {
	topics := f.outbox.Topics
	for _, day := range reports.Spend {
		f.outbox.Add(topics.Spend, 0, stream.Record{Key: day.Key(), Value: day.Encode()})
	}
	for _, alert := range reports.Alerts {
		record := stream.Record{Key: []byte(alert.Incident)} // with no value, compaction removes the key
		if alert.Status == events.Firing {
			value, err := events.Control{Alert: alert}.Encode()
			if err != nil {
				return err
			}
			record.Value = value
		}
		f.outbox.Add(topics.Alerts, 0, record)
	}
	return nil
}

// tick queues a tick if one is due, and returns when to look again.
func (f *fleetFold) tick(now time.Time) time.Time {
	if f.fleet.Wake() == fleet.Never {
		return time.Time{}
	}
	due := time.UnixMilli(max(f.wakeHere(now).UnixMilli(), f.tickedAt.Add(tickEvery).UnixMilli()))
	if now.Before(due) {
		return due
	}
	if f.position.next >= f.batch.End {
		f.outbox.Add(f.kind.input, f.partition, stream.Record{})
	}
	f.tickedAt = now
	return now.Add(tickEvery)
}

// wakeHere returns the fold's wake by this machine's clock, which may be behind the broker's.
func (f *fleetFold) wakeHere(now time.Time) time.Time {
	if clock := f.fleet.Clock(); clock != f.seenClock {
		f.seenClock = clock
		f.seenAt = now
	}
	ahead := max(0, time.UnixMilli(f.seenClock).Sub(f.seenAt))
	wake := time.UnixMilli(f.fleet.Wake()).Add(-ahead)
	if check := f.seenAt.Add(aheadTickEvery); ahead > fleet.ClockTolerance && check.Before(wake) {
		return check
	}
	return wake
}

func (f *fleetFold) put() { f.fleet.Save() }

func (f *fleetFold) age() store.Age {
	clock := f.fleet.Clock()
	return func(key, value []byte) []byte {
		if fleet.Expired(key, value, clock) {
			return nil
		}
		return value
	}
}
