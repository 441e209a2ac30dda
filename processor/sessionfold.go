package processor

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/admin"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/intake"
	"github.com/doomstop/doomstop/processor/session"
	"github.com/doomstop/doomstop/state"
)

// The first byte of a key in the session fold's store.
const (
	sessionTag = 's'
	totalTag   = 't'
)

// Totals go out before each checkpoint and, while a budget is waiting for them, this often.
const budgetedTotalsEvery = 50 * time.Millisecond

// sessionFold runs the session fold on a partition of the events topic.
type sessionFold struct {
	*worker
	router        intake.Router
	folder        session.Folder
	own, sessions *sessionCache // sessions is own, or a shared cache
	turnUntil     time.Time
	key           []byte
	folded        map[events.Type]int

	tally      fleet.Tally
	fleetHomes int
	talliedAt  time.Time
	budgeted   bool // some unsent spend counts toward a budget
}

func openSessionFold(w *worker) (fold, error) {
	install := w.admin.Entries()[0]
	f := &sessionFold{
		worker: w, router: intake.Router{Partition: w.partition, Homes: len(install.Events)},
		folded: map[events.Type]int{},
		tally:  fleet.Tally{Source: w.partition}, fleetHomes: len(install.Totals),
	}
	f.own = state.NewCache[session.State](ownSessions)
	f.sessions, f.router.Decoder.Borrow = f.own, true // nothing here keeps an event's ids
	return f, w.store.Each([]byte{totalTag}, func(_, value []byte) error { return f.tally.Load(value) })
}

func (f *sessionFold) session(tenant, id string) (*session.State, error) {
	f.key = session.Key(append(f.key[:0], sessionTag), tenant, id)
	return f.sessions.Edit(f.store, f.key)
}

func (f *sessionFold) record(r *stream.Record) error {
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
	out := f.folder.Fold(f.policy, s, e, f.position.Clock)
	f.folded[e.Type]++
	f.tally.Count(e, out, f.position.Clock, r.Offset+1)
	f.budgeted = f.budgeted || out.Spend > 0 && len(f.policy.For(e.Tenant).Budgets) > 0
	if len(out.Commands) > 0 {
		f.answered = append(f.answered, r.Time)
	}
	return f.commands(out)
}

func (f *sessionFold) commands(out *session.Output) error {
	for i := range out.Commands {
		if err := f.control(events.Control{Command: &out.Commands[i]}); err != nil {
			return err
		}
	}
	return nil
}

func (f *sessionFold) apply(e *admin.Entry) error {
	act := f.folder.Stop
	if e.Kind == admin.Resume {
		act = f.folder.Resume
	}
	for _, order := range e.Orders(f.partition, f.router.Homes) {
		s, err := f.session(order.Tenant, order.SessionID)
		if err == nil {
			err = f.commands(act(f.policy, s, order, f.position.Clock))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *sessionFold) flush(now time.Time, all bool) (time.Time, error) {
	for kind, n := range f.folded {
		f.metrics.events.WithLabelValues(string(kind)).Add(float64(n))
	}
	clear(f.folded)
	if !all && !f.budgeted {
		return time.Time{}, nil
	}
	if due := f.talliedAt.Add(budgetedTotalsEvery); !all && now.Before(due) {
		return due, nil
	}
	for _, total := range f.tally.Unsent() {
		f.outbox.Add(f.outbox.Topics.Totals, total.Home(f.fleetHomes), stream.Record{Value: total.Encode()})
	}
	f.talliedAt, f.budgeted = now, false
	return time.Time{}, nil
}

func (f *sessionFold) put() {
	f.sessions.Flush(f.store)
	f.tally.Changes(func(key string, value []byte) { f.store.Put(append([]byte{totalTag}, key...), value) })
}

func (f *sessionFold) expired(key, value []byte) bool {
	if key[0] == totalTag {
		return fleet.TotalExpired(value, f.position.Clock)
	}
	return session.StoredExpired(value, f.position.Clock)
}
