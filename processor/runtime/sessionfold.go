package runtime

import (
	"context"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/runtime/intake"
	"github.com/doomstop/doomstop/state/store"
)

// The first byte of a key in the session fold's store.
const (
	sessionTag = 's'
	totalTag   = 't'
)

// Totals go out with each flush and, while a budget is waiting for them, this often.
const budgetedTotalsEvery = 50 * time.Millisecond

// sessionFold runs the session fold on a partition of the events topic.
type sessionFold struct {
	*worker
	*desk    // nil between batches
	homes    int
	sessions *store.Cache[session.State, *session.State]
	gathered gathered

	tally      fleet.Tally
	fleetHomes int
	talliedAt  time.Time
	budgeted   bool // some unsent spend counts toward a budget
}

// A desk is the scratch space for folding. Under steady load a batch has only a few events, and most
// of their cost is in reaching memory that has gone cold. So the workers share a few desks.
type desk struct {
	router intake.Router
	folder session.Folder
	atHand store.Desk[session.State]
	key    []byte
}

func openSessionFold(_ context.Context, w *worker) (fold, error) {
	install := w.admin.Installation()
	w.offset = w.position.next
	return &sessionFold{
		worker:     w,
		homes:      len(install.Events),
		sessions:   store.NewCache[session.State](w.store),
		tally:      fleet.Tally{Source: w.partition, Store: w.store, Tag: totalTag},
		fleetHomes: len(install.Totals),
	}, nil
}

func (f *sessionFold) takeDesk() {
	if f.desk != nil {
		return
	}
	f.desk, _ = f.desks.Get().(*desk)
	if f.desk == nil {
		f.desk = new(desk)
	}
	f.router.Partition = f.partition
	f.router.Homes = f.homes
	f.router.Decoder.Borrow = true // nothing here keeps an event's ids
}

func (f *sessionFold) leaveDesk() {
	if f.desk == nil {
		return
	}
	f.sessions.Clear(&f.atHand)
	f.desks.Put(f.desk)
	f.desk = nil
}

func sessionRow(key, value []byte) ([]byte, error) {
	if key[0] != sessionTag {
		return nil, nil
	}
	return session.RowOf(value)
}

func (f *sessionFold) session(tenant, id string) (*session.State, error) {
	f.key = session.Key(append(f.key[:0], sessionTag), tenant, id)
	return f.sessions.Edit(&f.atHand, f.key)
}

// record gathers an event of this partition's own for drain. Any other record is dealt with at once.
func (f *sessionFold) record(r *stream.Record) error {
	clock := f.position.Clock
	forwarded := intake.WasForwarded(r) // which counts only in the order in which it came
	newMinute := len(f.gathered.records) > 0 && !fleet.SameMinute(f.gathered.records[0].clock, clock)
	if forwarded || newMinute {
		if err := f.drain(); err != nil {
			return err
		}
	}
	sessionID := events.SessionOf(r.Value)
	if forwarded || stream.Home(sessionID, f.homes) != f.partition {
		return f.foldEvent(r, clock)
	}
	f.gathered.add(r, sessionID, clock)
	return nil
}

func (f *sessionFold) drain() error {
	offset := f.offset
	for r, clock := range f.gathered.take() {
		f.offset = r.Offset
		if err := f.foldEvent(r, clock); err != nil {
			return err
		}
	}
	f.offset = offset
	f.leaveDesk()
	// Only now do the totals cover every event up to some offset.
	if f.tally.Crowded() {
		f.queueTotals()
		f.tally.Save()
	}
	return f.tally.Err()
}

func (f *sessionFold) foldEvent(r *stream.Record, clock int64) error {
	f.takeDesk()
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
	s.NoteOffset(r.Offset)
	f.metrics.events[e.Type].Inc()
	if len(out.Commands) > 0 && !f.refolding() {
		f.answered = append(f.answered, r.Time)
	}
	f.tally.Count(e, out, clock, r.Offset+1)
	if out.Spend > 0 && !f.budgeted {
		f.budgeted = len(f.policy.For(e.Tenant).Budgets) > 0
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

// apply carries out an operator's stops and resumes.
func (f *sessionFold) apply(e *admin.Entry) error {
	f.takeDesk()
	defer f.leaveDesk()
	obey := f.folder.Stop
	if e.Resumes() {
		obey = f.folder.Resume
	}
	for _, order := range e.Orders(f.partition, f.homes) {
		s, err := f.session(order.Tenant, order.SessionID)
		if err != nil {
			return err
		}
		out := obey(e.Policy, s, order, f.position.Clock)
		s.NoteOffset(f.offset)
		if err := f.commands(out); err != nil {
			return err
		}
	}
	return nil
}

func (f *sessionFold) queue(now time.Time, all bool) (time.Time, error) {
	if !all && !f.budgeted {
		return time.Time{}, nil
	}
	if due := f.talliedAt.Add(budgetedTotalsEvery); !all && now.Before(due) {
		return due, nil
	}
	f.queueTotals()
	f.talliedAt = now
	f.budgeted = false
	return time.Time{}, nil
}

func (f *sessionFold) queueTotals() {
	for _, total := range f.tally.Unsent() {
		f.outbox.Add(f.outbox.Topics.Totals, total.Home(f.fleetHomes), stream.Record{Value: total.Encode()})
	}
}

func (f *sessionFold) put() { f.tally.Save() }

func (f *sessionFold) age() store.Age {
	clock := f.position.Clock
	return func(key, value []byte) []byte {
		switch {
		case key[0] == totalTag && !fleet.TotalExpired(value, clock):
			return value
		case key[0] == sessionTag && !session.StoredExpired(value, clock):
			return session.Shrink(value, clock)
		}
		return nil
	}
}
