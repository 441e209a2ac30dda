package runtime

import (
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/state/store"
)

// restateKeys is how many stored keys one step restates. That takes a few milliseconds.
const restateKeys = 256

// restated is a restatement that has nothing left to do.
type restated struct{}

func (restated) step() (bool, error) { return true, nil }
func (restated) close()              {}

// restate queues the running totals. It takes no steps, because an event of the next day would
// replace the last total of this one.
func (f *sessionFold) restate(topics []newTopic) (restatement, error) {
	if !topics[0].replaces {
		return restated{}, nil
	}
	f.queueTotals()
	f.tally.Save()
	now := f.now().UnixMilli()
	return restated{}, f.store.Each([]byte{totalTag}, func(_, value []byte) error {
		total, err := fleet.DecodeTotal(value)
		if err == nil && total.MayRepeat(now) {
			total.Sessions = nil
			f.queueTotal(total)
		}
		return err
	})
}

// A fleetRestatement walks through the keys that the fleet's state had when it began. It publishes what
// each holds by the time that it gets there, so it never writes an older value over a newer one.
type fleetRestatement struct {
	*fleetFold
	keys *store.Snapshot
	// These say which topics are being filled.
	control, stops, balances, spend, alerts bool
	// forgotten is nil unless a spend topic was lost.
	forgotten *fleet.Forgotten
}

func (f *fleetFold) restate(found []newTopic) (restatement, error) {
	t := f.outbox.Topics
	isNew := func(name string) bool {
		return slices.ContainsFunc(found, func(topic newTopic) bool { return topic.name == name })
	}
	wasLost := func(name string) bool {
		return slices.ContainsFunc(found, func(topic newTopic) bool { return topic.name == name && topic.replaces })
	}
	if wasLost(t.Totals) && f.position.next > 0 {
		// A fetch need not have noticed, if the new topic is as long as the old. Folding a record twice is harmless.
		f.resumeTotals()
		f.position.next = 0
		f.position.last = lastRecord{}
	}
	r := &fleetRestatement{
		fleetFold: f,
		control:   wasLost(t.Control), // it is a history, so it is never told again without need
		stops:     isNew(t.Stops),
		balances:  isNew(t.Balances),
		spend:     isNew(t.Spend),
		alerts:    isNew(t.Alerts),
	}
	if !r.control && !r.stops && !r.balances && !r.spend && !r.alerts {
		return restated{}, nil
	}
	if r.control {
		f.outbox.Add(t.Control, 0, view.Gap(f.now()))
	}
	if wasLost(t.Spend) {
		r.forgotten = f.fleet.Forgotten()
	}
	f.fleet.Save()
	var err error
	r.keys, err = f.store.Snapshot()
	return r, err
}

func (r *fleetRestatement) close() { r.keys.Close() }

func (r *fleetRestatement) step() (ended bool, err error) {
	ended, err = r.keys.Read(restateKeys, func(key, value []byte) error {
		if r.forgotten != nil {
			if err := r.forgotten.Count(key, value); err != nil {
				return err
			}
		}
		standing, err := r.fleet.Restate(key)
		if err != nil {
			return err
		}
		return r.queueStanding(standing)
	})
	if err == nil && ended && r.forgotten != nil {
		err = r.queueReports(fleet.Reports{Spend: r.forgotten.Records()})
	}
	return ended, err
}

func (r *fleetRestatement) queueStanding(standing fleet.Restated) error {
	var out fleet.Output
	var reports fleet.Reports
	if r.stops {
		out.Stops = standing.Commands
	}
	if r.balances {
		out.Balances = standing.Balances
	}
	if r.spend {
		reports.Spend = standing.Spend
	}
	if r.alerts {
		reports.Alerts = standing.Alerts
	}
	if r.control {
		for _, c := range standing.Commands {
			out.Control = append(out.Control, events.Control{Command: c})
		}
		for _, alert := range standing.Alerts {
			out.Control = append(out.Control, events.Control{Alert: alert})
		}
	}
	if err := r.queueOutput(out); err != nil {
		return err
	}
	return r.queueReports(reports)
}

// inputIsRebuilt reports whether the session fold notices the loss of this worker's input, and fills it again.
func (w *worker) inputIsRebuilt() bool {
	id := w.position.topic(w.kind.input).id
	return id != "" && id != stream.NoTopicID
}

// resumeTotals goes on at the start of a totals topic that was made anew. The session fold publishes
// its totals again, and gateways their claims, so no operator is needed.
func (w *worker) resumeTotals() {
	w.log.Warn("the totals topic was recreated; going on from its start")
	w.position.losses++
	w.published = 0
	w.touch()
	// Only partitions that hold a record are asked whether they are up to date.
	w.outbox.Add(w.kind.input, w.partition, stream.Record{})
}
