package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// Restated is all that the fold has published of one subject, and that still holds. It is valid until
// the fold's next call.
type Restated struct {
	// Commands are the latest stop, resume, pause or unpause, with the ids that they had.
	Commands []*events.Command
	Balances []*escrow.Balance
	Spend    []*DaySpend
	// Alerts are firing. Each has its latest figures, and the id under which it was last announced.
	Alerts []*events.Alert
}

// isSubject reports whether a key of the store holds a subject.
func isSubject(key []byte) bool { return key[0] >= 'a' }

// Restate is for a topic that has been lost. It takes any key of the store, and changes nothing.
func (f *Fold) Restate(key []byte) (r Restated, err error) {
	s, err := f.peek(key)
	if s == nil || err != nil || s.expired(f.clock) {
		return r, err
	}
	if s.Books != nil {
		r.Balances = append(r.Balances, &s.Books.Balance)
		if latest := s.Books.Latest; latest != nil && !latest.Shadow {
			r.Commands = append(r.Commands, latest)
		}
	}
	if s.Circuit != nil && s.Circuit.Latest != nil {
		r.Commands = append(r.Commands, s.Circuit.Latest)
	}
	if s.Day != nil {
		r.Spend = append(r.Spend, s.Day)
	}
	for _, cause := range slices.Sorted(maps.Keys(s.Open)) {
		if in := s.Open[cause]; in.Voice != muted {
			r.Alerts = append(r.Alerts, in.record(events.Firing, f.now()))
		}
	}
	return r, nil
}

// peek is load that keeps nothing in memory.
func (f *Fold) peek(key []byte) (*subject, error) {
	if s := f.subjects[string(key)]; s != nil || !isSubject(key) {
		return s, nil
	}
	data, err := f.store.Get(key)
	if len(data) == 0 {
		return nil, err
	}
	return decodeSubject(data)
}

// MayRepeat reports whether a total can be published again at a time. Much later, the fleet fold
// may have forgotten that it has counted it.
func (t *Total) MayRepeat(now int64) bool {
	memory := t.Kind.memory()
	if t.Kind == Spend {
		memory = moneyMemory
	}
	return now < t.Clock+memory/2
}

// Forgotten works out how much each tenant has spent on days that the fold no longer remembers. When
// the spend topic is lost, that much cannot be published again.
type Forgotten struct {
	clock int64
	nano  map[string]int64 // by tenant
}

// Forgotten returns one that must be shown each key of the store as it is now.
func (f *Fold) Forgotten() *Forgotten {
	return &Forgotten{clock: f.clock, nano: map[string]int64{}}
}

// Count takes in a key and its value.
func (g *Forgotten) Count(key, value []byte) error {
	if !isSubject(key) {
		return nil
	}
	s, err := decodeSubject(value)
	if err != nil || s.expired(g.clock) {
		return err
	}
	if s.Books != nil && s.Account == s.WholeTenant() {
		g.nano[s.Tenant] += int64(s.Books.Balance.Lifetime())
	}
	if s.Day != nil {
		for _, hour := range s.Day.Hours {
			g.nano[s.Tenant] -= hour.Spent
		}
	}
	return nil
}

// lostPart is the Part of a record that says what is Lost.
const lostPart = -1

// Records returns a record for each tenant of whose spend something is Lost.
func (g *Forgotten) Records() (records []*DaySpend) {
	forgetting := g.clock - dayOfSpend.memory()
	last := time.UnixMilli(forgetting - forgetting%dayMillis).UTC()
	for _, tenant := range slices.Sorted(maps.Keys(g.nano)) {
		if lost := g.nano[tenant]; lost != 0 {
			account := events.Account{Tenant: tenant}
			records = append(records, &DaySpend{Version: formatVersion, Account: account, Day: last, Part: lostPart, Clock: g.clock, Lost: lost})
		}
	}
	return records
}
