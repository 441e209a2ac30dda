// Package fleet owns the fleet fold: (policy, state, total or claim) → (state, budget commands,
// alerts, balances). It sees what no single session shows. Like the session fold, it has no clock,
// I/O or randomness: time reaches it as the append times of its input.
package fleet

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Never is the wake time of a fold that waits for nothing.
const Never = math.MaxInt64

// Output is what the fold has to publish at once.
type Output struct {
	Control []events.Control
	// Stops are for the compacted topic: each account's latest stop or resume.
	Stops []*events.Command
	// Balances are valid until the fold's next call.
	Balances []*Balance
}

// Reports is what only people read, so it can wait. It is valid until the fold's next call.
type Reports struct {
	Spend []*DaySpend
	// Alerts have the latest figures of the incidents that have changed, or have resolved.
	Alerts []*events.Alert
}

// Fold is the state of one partition of the totals topic. All of it is in memory.
type Fold struct {
	subjects map[string]*subject
	// lenders holds, by tenant and key, the accounts that list an allowance.
	lenders map[string]map[string]*subject
	wake    int64 // no subject's is earlier
	undated bool  // the state is of version 1, which kept no days of spend

	// What has changed and is not yet stored or published.
	unsaved  map[string]bool
	out      Output
	balances map[string]*Balance
	days     map[string]*DaySpend
	figures  map[string]*events.Alert

	// The record at hand.
	policy *policy.Policy
	clock  int64
}

// subject is all that is remembered of one Subject.
type subject struct {
	Version int `json:"version"`
	Subject
	Sources map[int]source `json:"sources,omitempty"`
	// Heard is when a total last added to it, and Wake when it next needs a look.
	Heard int64 `json:"heard"`
	Wake  int64 `json:"wake"`

	Account  *account  `json:"account,omitzero"`
	Day      *DaySpend `json:"day,omitzero"`
	Buckets  []bucket  `json:"buckets,omitempty"`
	Examples []example `json:"examples,omitempty"`
	// Open holds the alerts that are firing, by cause.
	Open map[string]*incident `json:"open,omitempty"`
}

// New returns an empty fold.
func New() *Fold {
	return &Fold{
		subjects: map[string]*subject{},
		lenders:  map[string]map[string]*subject{},
		wake:     Never,
		unsaved:  map[string]bool{},
		balances: map[string]*Balance{},
		days:     map[string]*DaySpend{},
		figures:  map[string]*events.Alert{},
	}
}

// Load adds a stored subject. Once all are loaded, see Undated.
func (f *Fold) Load(data []byte) error {
	s := new(subject)
	if err := decode("the fleet's state", data, s, &s.Version, formatVersion); err != nil {
		return err
	}
	if s.Version == 1 {
		s.Version = formatVersion
		f.unsaved[s.Key()] = true
		f.undated = f.undated || s.Account != nil
	}
	f.subjects[s.Key()] = s
	f.wake = min(f.wake, s.Wake)
	if s.Account != nil {
		f.noteLender(s)
	}
	return nil
}

// Changes calls put for each subject that has changed since the last call. No value means that it is gone.
func (f *Fold) Changes(put func(key string, value []byte)) {
	for _, key := range slices.Sorted(maps.Keys(f.unsaved)) {
		if s := f.subjects[key]; s != nil {
			put(key, encode(s))
		} else {
			put(key, nil)
		}
	}
	clear(f.unsaved)
}

// Wake returns the clock at which something is due even if no total arrives.
func (f *Fold) Wake() int64 { return f.wake }

// Take returns what has to be published since the last call.
func (f *Fold) Take() Output {
	out := f.out
	out.Balances = drain(f.balances)
	f.out = Output{}
	return out
}

// TakeReports returns the reports that have changed since the last call. Publish them before the
// state is stored.
func (f *Fold) TakeReports() Reports {
	return Reports{Spend: drain(f.days), Alerts: drain(f.figures)}
}

// drain empties a map, and returns its values in the order of their keys.
func drain[T any](byKey map[string]T) []T {
	var values []T
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	clear(byKey)
	return values
}

// Tick moves the clock: windows end, and alerts that have gone quiet resolve.
func (f *Fold) Tick(p *policy.Policy, clock int64) {
	f.policy = p
	f.clock = clock
	if clock >= f.wake {
		f.reviewAll(func(s *subject) bool { return s.Wake <= clock })
	}
}

// Apply holds every subject against a new policy.
func (f *Fold) Apply(p *policy.Policy, clock int64) {
	f.policy = p
	f.clock = clock
	f.reviewAll(func(s *subject) bool { return s.Wake <= clock || s.Account != nil || len(s.Open) > 0 })
}

func (f *Fold) reviewAll(due func(*subject) bool) {
	var keys []string
	f.wake = Never
	for key, s := range f.subjects {
		if due(s) {
			keys = append(keys, key)
		} else {
			f.wake = min(f.wake, s.Wake)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		f.review(f.subjects[key], nil)
	}
}

// Add folds a total.
func (f *Fold) Add(p *policy.Policy, t *Total, clock int64) {
	f.Tick(p, clock)
	s := f.find(t.Subject)
	added := s.merge(t)
	switch {
	case added.isZero() && s.Wake == 0:
		delete(f.subjects, s.Key()) // it has never been reviewed, so it was made just now
	case added.isZero():
		f.unsaved[s.Key()] = true
	case t.Kind == Spend:
		f.spend(s, t, added)
	case t.Kind == Model:
		s.Heard = clock
		f.attribute(t, added)
		f.review(s, nil)
	default:
		s.Heard = clock
		f.watch(s, t, added)
		f.review(s, nil)
	}
}

func (f *Fold) find(name Subject) *subject {
	s := f.subjects[name.Key()]
	if s == nil {
		s = &subject{Version: formatVersion, Subject: name}
		if name.Kind == Spend {
			s.Account = &account{Balance: Balance{Version: balanceVersion, Tenant: name.Tenant, KeyID: name.KeyID}}
		}
		f.subjects[name.Key()] = s
	}
	return s
}

// review brings a subject's commands and alerts up to date, and sets its next wake. The operator is
// the one whose action calls for it, if any.
func (f *Fold) review(s *subject, operator *Operator) {
	f.unsaved[s.Key()] = true
	s.Wake = Never
	f.resolveQuiet(s)
	if s.Account != nil {
		f.reviewAllowances(s)
		f.reviewBudgets(s, operator)
	} else if len(s.Open) == 0 {
		s.Wake = s.Heard + s.Kind.memory()
		if s.Wake <= f.clock {
			f.forget(s)
			return
		}
	}
	if s.Wake != Never {
		s.Wake = (s.Wake + 999) / 1000 * 1000 // so that subjects are searched at most once a second
	}
	f.wake = min(f.wake, s.Wake)
}

// memory is how long a subject other than an account is kept after it was last heard of.
func (k Kind) memory() int64 {
	if k == Model {
		// Money must not count twice even if a total comes again after the longest outage that
		// retention allows.
		return 35 * dayMillis
	}
	return 2 * dayMillis // a source's total for a day can be redelivered until that day is over
}

func (f *Fold) forget(s *subject) {
	delete(f.subjects, s.Key())
	if s.Day != nil {
		// Once more, so that a former owner's late write does not stand as the last word.
		f.days[string(s.Day.Key())] = s.Day
	}
}

func (f *Fold) now() time.Time { return time.UnixMilli(f.clock).UTC() }
