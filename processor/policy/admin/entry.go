// Package admin owns the log of policies and operator actions. An entry takes effect where a
// marker to it appears in an input partition, so that every refold and every replay applies
// it between the same two events.
package admin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
)

// Version is the format of the entries that this release writes. Version 1 recorded no basis,
// and a resume of version 2 lifted every stop.
const Version = 3

// Limits on an entry.
const (
	MaxSessions = 1000
	MaxWhy      = 1024
	// MaxStops is how many stops the sessions of one resume may name in all.
	MaxStops = 10_000
)

// Kind says what an entry does.
type Kind string

const (
	// Install is the first entry: a policy that applies from the start, its basis, and the layout.
	Install Kind = "install"
	// Upgrade replaces the basis with that of a new release.
	Upgrade Kind = "upgrade"
	Apply   Kind = "policy"
	Prices  Kind = "prices"

	Stop   Kind = "stop"
	Resume Kind = "resume"
	// Verdict says whether a rule was right about one session. It also lifts the stops that it names.
	Verdict Kind = "verdict"

	Grant Kind = "grant"
	// TakeBack undoes the grant whose number is Undoes. It repeats its account and amount, and has its time as Day.
	TakeBack Kind = "take_back"
	// Adjust corrects what an account has spent.
	Adjust Kind = "adjust"
	// Release frees the allowance that a vanished gateway holds.
	Release Kind = "release"

	// Accept lets the processors go on after a loss that they have reported.
	Accept Kind = "accept"
)

// since returns the first format version that has the kind, or 0 if none that is known does.
func (k Kind) since() int {
	switch k {
	case Install, Apply, Stop, Resume, Grant, Accept:
		return 1
	case Upgrade, Prices, Adjust, Release:
		return 2
	case Verdict, TakeBack, PauseTool, ResumeTool:
		return 3
	}
	return 0
}

// since returns the first format version that can hold the entry.
func (e *Entry) since() int {
	narrowed := slices.ContainsFunc(e.Sessions, func(s Session) bool { return s.Only != nil })
	if narrowed || !e.Account().Plain() || e.Continued {
		return 3
	}
	return e.Kind.since()
}

// Entry is one record of the admin topic.
type Entry struct {
	Version int `json:"version"`
	// WrittenBy is the release that wrote the entry, and so one that can read it.
	WrittenBy string `json:"release,omitzero"`
	Token     string `json:"token"`
	Kind      Kind   `json:"kind"`
	By        string `json:"by,omitzero"`
	Why       string `json:"why,omitzero"`

	Text  string       `json:"policy,omitzero"`
	Basis *StoredBasis `json:"basis,omitzero"`
	// Replaces is the digest of the policy that Text was made from. Under any other, the entry is dropped.
	Replaces string `json:"replaces,omitzero"`
	// Events and Totals hold the first offset of each partition at the install. Their lengths
	// fix every key's home for good: a partition that is added later only forwards.
	Events []int64 `json:"events,omitzero"`
	Totals []int64 `json:"totals,omitzero"`

	Sessions []Session    `json:"sessions,omitzero"`
	Tenant   string       `json:"tenant,omitzero"`
	KeyID    string       `json:"key_id,omitzero"`
	Shared   bool         `json:"shared,omitzero"`
	Model    string       `json:"model,omitzero"`
	Amount   events.Money `json:"amount_usd,omitzero"`
	// Change is an adjustment in nano-dollars, up or down.
	Change int64 `json:"change_nano_usd,omitzero"`
	// Day is the UTC day whose spend it corrects, if not the present one.
	Day time.Time `json:"day,omitzero"`
	// Gateway is whose allowance a release frees: for one account or, with no Tenant, for all.
	Gateway string `json:"gateway,omitzero"`
	// Skips holds the offsets of the unreadable records that an accept passes over.
	Skips []int64 `json:"skips,omitzero"`

	// Tool is the one that is paused or resumed, or that an action on many sessions was about.
	Tool string `json:"tool,omitzero"`
	// Continued says that the action has more sessions, in another entry.
	Continued bool `json:"continued,omitzero"`
	// Finding is a verdict's, and Offsets the first of its session's events and the end of them.
	Finding *session.Finding `json:"finding,omitzero"`
	Offsets [2]int64         `json:"offsets,omitzero"`
	Undoes  int64            `json:"undoes,omitzero"`

	Once   Once      `json:"-"`
	Offset int64     `json:"-"`
	Time   time.Time `json:"-"`
	// Policy is the one in force once this entry has been applied.
	Policy *policy.Policy `json:"-"`
	// Paused holds the pauses by hand that stand once it has been applied.
	Paused []session.Pause `json:"-"`
}

// Session names a session.
type Session struct {
	Tenant string `json:"tenant"`
	ID     string `json:"session_id"`
	// Only narrows a resume to some of its stops.
	Only *session.Selection `json:"only,omitzero"`
}

// Account is the one that an entry about money is for.
func (e *Entry) Account() events.Account {
	return events.Account{Tenant: e.Tenant, KeyID: e.KeyID, Shared: e.Shared, Model: e.Model}
}

// ChangesPolicy reports whether the entry gives the policy a new text or a new basis.
func (e *Entry) ChangesPolicy() bool {
	return e.Kind == Install || e.Kind == Upgrade || e.Kind == Apply || e.Kind == Prices
}

// Resumes reports whether the entry's orders are resumes, and not stops.
func (e *Entry) Resumes() bool { return e.Kind == Resume || e.Kind == Verdict }

// Orders returns what a stop, a resume or a verdict asks of the sessions whose home is the partition.
func (e *Entry) Orders(partition, homes int) (orders []session.Order) {
	if e.Kind != Stop && !e.Resumes() {
		return nil
	}
	for _, s := range e.Sessions {
		if stream.Home(s.ID, homes) == partition {
			orders = append(orders, session.Order{
				ID:        events.DeriveID(e.Token),
				Tenant:    s.Tenant,
				SessionID: s.ID,
				By:        e.By,
				Why:       e.Why,
				Grant:     e.Amount,
				Only:      s.Only,
				Finding:   e.Finding,
			})
		}
	}
	return orders
}

func (e *Entry) check() error {
	names := []string{e.Token, e.By, e.Tenant, e.KeyID, e.Model, e.Gateway, e.Tool}
	for _, s := range e.Sessions {
		names = append(names, s.Tenant, s.ID)
	}
	for _, name := range names {
		if len(name) > events.MaxIdentifier {
			return fmt.Errorf("the name %.20q… is longer than %d bytes", name, events.MaxIdentifier)
		}
	}
	needsBasis := e.Kind == Upgrade || e.Kind == Prices || e.Kind == Install && e.Version > 1
	lacksLayout := e.Kind == Install && (len(e.Events) == 0 || len(e.Totals) == 0)
	lacksFinding := e.Kind == Verdict && (e.Finding == nil || len(e.Sessions) != 1 || e.Sessions[0].Only == nil)
	switch {
	case e.Kind.since() == 0:
		return fmt.Errorf("its kind, %.40q, is unknown", e.Kind)
	case len(e.Why) > MaxWhy:
		return fmt.Errorf("the reason is longer than %d bytes", MaxWhy)
	case len(e.Sessions) > MaxSessions:
		return fmt.Errorf("it names more than %d sessions", MaxSessions)
	case e.Token == "" || lacksLayout || lacksFinding || needsBasis && e.Basis == nil:
		return errors.New("it is incomplete")
	}
	return nil
}

// decodeEntry returns as much of the entry as it could read, even with an error.
func decodeEntry(record *stream.Record) (*Entry, error) {
	e := &Entry{Offset: record.Offset, Time: time.UnixMilli(record.Time).UTC()}
	// The version and the release come first, so they are read even if a later member fails.
	err := json.Unmarshal(record.Value, e, json.RejectUnknownMembers(true))
	switch {
	case e.Version > Version:
		return e, codec.CheckVersion("it", e.Version, Version)
	case e.Kind != "" && e.Kind.since() == 0:
		return e, e.check()
	case errors.Is(err, json.ErrUnknownName):
		return e, errors.New("it has a field that is unknown")
	case err != nil || e.Version < 1:
		return e, errors.New("it is not an entry in any known format")
	}
	return e, e.check()
}

// resolve sets Policy, given the one that was in force before. For the install that is nil.
func (e *Entry) resolve(before *policy.Policy, name string) (err error) {
	if !e.ChangesPolicy() {
		e.Policy = before
		return nil
	}
	basis, text := policy.Version1(), e.Text
	if before != nil {
		basis = before.Basis
	}
	if e.Kind == Upgrade || e.Kind == Prices {
		text = before.Text
	}
	if e.Basis != nil {
		if basis, err = e.Basis.Over(basis); err != nil {
			return err
		}
	}
	e.Policy, err = basis.Parse(name, text)
	return err
}
