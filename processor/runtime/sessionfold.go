package runtime

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/processor/summaries"
	"github.com/doomstop/doomstop/state"
)

// The first byte of a key in the session fold's store.
const (
	sessionTag = 's'
	totalTag   = 't'
	// announcedTag alone is a key, which is set once every caught session has had a summary.
	announcedTag = 'a'
)

// Totals go out with each report and, while a budget is waiting for them, this often.
const budgetedTotalsEvery = 50 * time.Millisecond

// sessionFold runs the session fold on a partition of the events topic.
type sessionFold struct {
	*worker
	router   intake.Router
	folder   session.Folder
	sessions *state.Cache[session.State, *session.State]
	key      []byte
	folded   map[events.Type]int

	tally      fleet.Tally
	fleetHomes int
	talliedAt  time.Time
	budgeted   bool // some unsent spend counts toward a budget

	unsent     unsentSummaries
	index      summaries.IndexWriter
	announcing bool // announcedTag is still to be stored
}

func openSessionFold(w *worker) (fold, error) {
	install := w.admin.Installation()
	f := &sessionFold{
		worker:     w,
		router:     intake.Router{Partition: w.partition, Homes: len(install.Events)},
		sessions:   state.NewCache[session.State](w.store.Limits.Decoded),
		folded:     map[events.Type]int{},
		tally:      fleet.Tally{Source: w.partition, Store: w.store, Tag: totalTag},
		fleetHomes: len(install.Totals),
		unsent:     unsentSummaries{keys: map[string]struct{}{}},
	}
	w.gathered = newGathered()
	f.router.Decoder.Borrow = true // nothing here keeps an event's ids
	w.offset = w.position.next
	w.store.Shrink = f.shrink
	return f, nil
}

func (f *sessionFold) session(tenant, id string) (*session.State, error) {
	f.key = session.Key(append(f.key[:0], sessionTag), tenant, id)
	return f.sessions.Edit(f.store, f.key)
}

// record gathers an event of this partition's own for drain. Any other record is dealt with at once.
func (f *sessionFold) record(r *stream.Record) error {
	clock := f.position.Clock
	forwarded := intake.WasForwarded(r) // which counts only in the order in which it came
	if forwarded || len(f.gathered.records) > 0 && !fleet.SameMinute(f.gathered.records[0].clock, clock) {
		if err := f.drain(); err != nil {
			return err
		}
	}
	sessionID := events.SessionOf(r.Value)
	if forwarded || stream.Home(sessionID, f.router.Homes) != f.partition {
		return f.foldEvent(r, clock)
	}
	f.gathered.add(r, sessionID, clock)
	return nil
}

func (f *sessionFold) drain() error {
	defer f.gathered.clear()
	atHand := f.offset
	for r, clock := range f.gathered.bySession() {
		f.offset = r.Offset
		if err := f.foldEvent(r, clock); err != nil {
			return err
		}
	}
	f.offset = atHand
	// Only now do the totals cover every event up to some offset.
	if f.tally.Crowded() {
		f.queueTotals()
		f.tally.Save()
	}
	return f.tally.Err()
}

func (f *sessionFold) foldEvent(r *stream.Record, clock int64) error {
	route, err := f.router.Read(&f.position.Cursor, r)
	if err != nil {
		f.deadLetter(r, err)
	} else if route == intake.Forward {
		f.outbox.Add(f.kind.input, f.router.Home(), f.router.Forwarded(r))
		f.metrics.forwarded.Inc()
	}
	if route != intake.Fold {
		return nil
	}
	e := &f.router.Event
	s, err := f.session(e.Tenant, e.SessionID)
	if err != nil {
		return err
	}
	out := f.folder.Fold(f.policy, s, e, clock)
	f.noteFolded(s, out)
	f.folded[e.Type]++
	f.tally.Count(e, out, clock, r.Offset+1)
	f.budgeted = f.budgeted || out.Spend > 0 && len(f.policy.For(e.Tenant).Budgets) > 0
	if len(out.Commands) > 0 && !f.refolding() {
		f.answered = append(f.answered, r.Time)
	}
	return f.commands(out)
}

func (f *sessionFold) commands(out *session.Output) error {
	if f.refolding() {
		return nil
	}
	for i := range out.Commands {
		if err := f.control(events.Control{Command: &out.Commands[i]}); err != nil {
			return err
		}
	}
	return nil
}

func (f *sessionFold) apply(e *admin.Entry) error {
	if e.Kind == admin.Accept { // the summaries topic may be what was lost
		_, err := f.announceAll()
		return err
	}
	for _, order := range e.Orders(f.partition, f.router.Homes) {
		s, err := f.session(order.Tenant, order.SessionID)
		if err != nil {
			return err
		}
		out := obey(&f.folder, e, s, order, f.position.Clock)
		f.noteFolded(s, out)
		if err := f.commands(out); err != nil {
			return err
		}
	}
	return nil
}

// obey applies one order of an operator's stop or resume.
func obey(folder *session.Folder, e *admin.Entry, s *session.State, order session.Order, clock int64) *session.Output {
	if e.Kind == admin.Resume {
		return folder.Resume(e.Policy, s, order, clock)
	}
	return folder.Stop(e.Policy, s, order, clock)
}

func (f *sessionFold) flush(now time.Time, all bool) (time.Time, error) {
	for kind, n := range f.folded {
		f.metrics.events.WithLabelValues(string(kind)).Add(float64(n))
	}
	clear(f.folded)
	totalsDue := f.flushTotals(now, all)
	summariesDue, err := f.flushSummaries(now, all)
	if totalsDue.IsZero() || !summariesDue.IsZero() && summariesDue.Before(totalsDue) {
		return summariesDue, err
	}
	return totalsDue, err
}

func (f *sessionFold) flushTotals(now time.Time, all bool) (due time.Time) {
	if !all && !f.budgeted {
		return time.Time{}
	}
	due = f.talliedAt.Add(budgetedTotalsEvery)
	if !all && now.Before(due) {
		return due
	}
	f.queueTotals()
	f.talliedAt = now
	f.budgeted = false
	return time.Time{}
}

func (f *sessionFold) queueTotals() {
	for _, total := range f.tally.Unsent() {
		f.outbox.Add(f.outbox.Topics.Totals, total.Home(f.fleetHomes), stream.Record{Value: total.Encode()})
	}
}

func (f *sessionFold) put() {
	f.sessions.Flush(f.store)
	if f.announcing {
		f.store.Put([]byte{announcedTag}, []byte{1})
		f.announcing = false
	}
	f.tally.Save()
}

func (f *sessionFold) expired(key, value []byte) bool {
	switch key[0] {
	case totalTag:
		return fleet.TotalExpired(value, f.position.Clock)
	case sessionTag:
		return session.StoredExpired(value, f.position.Clock)
	}
	return false
}

func (f *sessionFold) shrink(key, value []byte) []byte {
	if key[0] != sessionTag {
		return value
	}
	return session.Shrink(value, f.position.Clock)
}
