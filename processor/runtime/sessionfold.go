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

// Totals go out with each flush and, while a budget or a circuit is waiting for them, this often.
const urgentTotalsEvery = 50 * time.Millisecond

// sessionFold runs the session fold on a partition of the events topic.
type sessionFold struct {
	*worker
	*desk    // nil between batches
	homes    int
	sessions *store.Cache[session.State, *session.State]
	gathered gathered

	// latest is the last admin entry in effect for the events at hand.
	latest        *admin.Entry
	pauses        intake.Pauses
	pausesChanged bool

	tally      fleet.Tally
	fleetHomes int
	talliedAt  time.Time
	urgent     bool // some unsent total counts toward a budget or a circuit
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
	f := &sessionFold{
		latest:     w.admin.Entries()[w.position.Applied-1],
		worker:     w,
		homes:      len(install.Events),
		sessions:   store.NewCache[session.State](w.store),
		tally:      fleet.Tally{Source: w.partition, Store: w.store, Tag: totalTag},
		fleetHomes: len(install.Totals),
	}
	return f, f.loadPauses()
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
	if fleet.IsNotice(r) {
		return f.notice(r)
	}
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
	pauses, from := f.pauses.On(e, f.latest, clock, r.Offset)
	out := f.folder.FoldUnder(pauses, f.policy, s, e, clock)
	s.NoteOffset(r.Offset)
	s.DependsOn(from)
	f.metrics.events[e.Type].Inc()
	if len(out.Commands) > 0 && !f.refolding() {
		f.answered = append(f.answered, r.Time)
	}
	f.tally.Count(e, out, clock, r.Offset+1)
	f.urgent = f.urgent || out.Circuit.Tool != ""
	if out.Spend > 0 && !f.urgent {
		f.urgent = len(f.policy.For(e.Tenant).Budgets) > 0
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
	f.latest = e
	return f.obey(e.Orders(f.partition, f.homes), e.Resumes())
}

func (f *sessionFold) obey(orders []session.Order, resumes bool) error {
	f.takeDesk()
	defer f.leaveDesk()
	obey := f.folder.Stop
	if resumes {
		obey = f.folder.Resume
	}
	for _, order := range orders {
		s, err := f.session(order.Tenant, order.SessionID)
		if err != nil {
			return err
		}
		out := obey(f.policy, s, order, f.position.Clock)
		s.NoteOffset(f.offset)
		if err := f.commands(out); err != nil {
			return err
		}
	}
	return nil
}

func (f *sessionFold) queue(now time.Time, all bool) (time.Time, error) {
	if !all && !f.urgent {
		return time.Time{}, nil
	}
	if due := f.talliedAt.Add(urgentTotalsEvery); !all && now.Before(due) {
		return due, nil
	}
	f.queueTotals()
	f.talliedAt = now
	f.urgent = false
	return time.Time{}, nil
}

func (f *sessionFold) queueTotals() {
	for _, total := range f.tally.Unsent() {
		f.queueTotal(&total)
	}
}

func (f *sessionFold) queueTotal(total *fleet.Total) {
	f.outbox.Add(f.outbox.Topics.Totals, total.Home(f.fleetHomes), stream.Record{Value: total.Encode()})
}

func (f *sessionFold) put() {
	f.tally.Save()
	f.putPauses()
}

func (f *sessionFold) age() store.Age {
	clock := f.position.Clock
	return func(key, value []byte) []byte {
		switch {
		case key[0] == pausesTag, key[0] == totalTag && !fleet.TotalExpired(value, clock):
			return value
		case key[0] == sessionTag && !session.StoredExpired(value, clock):
			return session.Shrink(value, clock)
		}
		return nil
	}
}
