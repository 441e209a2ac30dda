// Package fleet owns the fleet fold: (policy, state, total or claim) → (state, budget commands,
// alerts, balances). It sees what no single session shows. Like the session fold, it has no clock,
// I/O or randomness: time reaches it as the append times of its input.
package fleet

import (
	"maps"
	"reflect"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/timers"
)

// Never is the wake time of a fold that waits for nothing.
const Never = timers.Never

// Output is what the fold has to publish at once.
type Output struct {
	Control []events.Control
	// Stops are for the compacted topic: each account's latest stop or resume.
	Stops []*events.Command
	// Notices are for the events topic.
	Notices []Notice
	// Deleted holds the RecordKey of each account that is gone. Publish that before the Balances.
	Deleted [][]byte
	// Balances are valid until the fold's next call.
	Balances []*escrow.Balance
}

// Reports is what only people read, so it can wait. It is valid until the fold's next call.
type Reports struct {
	Spend []*DaySpend
	// Alerts have the latest figures of the incidents that have changed, or have resolved.
	Alerts []*events.Alert
}

// Fold is the state of one partition of the totals topic. Most of it lies in a Store.
type Fold struct {
	store     Store
	err       error
	head      []byte // as the store has it
	undated   bool   // the state is of version 1, which kept no days of spend
	forgetful bool   // it is of version 2

	// subjects holds those that are decoded.
	subjects map[string]*subject
	// timers holds the wake of each subject that has an alert, a stop or an allowance, or is to be deleted.
	timers timers.Set[string]

	// What has changed and is not yet stored or published.
	unsaved, untimed map[string]bool
	out              Output
	balances         map[string]*escrow.Balance
	days             map[string]*DaySpend
	figures          map[string]*events.Alert

	// The record at hand.
	policy *policy.Policy
	// turned lists the accounts whose members need a review.
	turned []events.Account
	timeline
}

// subject is all that is remembered of one Subject.
type subject struct {
	Version int `json:"version"`
	Subject
	Sources map[int]source `json:"sources,omitempty"`
	// Heard is when a total last added to it, and Wake when it next needs a review.
	Heard int64 `json:"heard"`
	Wake  int64 `json:"wake"`

	Books   *books    `json:"account,omitzero"`
	Day     *DaySpend `json:"day,omitzero"`
	Circuit *circuit  `json:"circuit,omitzero"`
	// Lifetime is all that a key has spent on one model.
	Lifetime cost      `json:"lifetime,omitzero"`
	Group    group     `json:"group,omitzero"`
	Buckets  []bucket  `json:"buckets,omitempty"`
	Examples []example `json:"examples,omitempty"`
	// Open holds the alerts that are firing, by cause.
	Open map[string]*incident `json:"open,omitempty"`
}

// New returns an empty fold, all in memory.
func New() *Fold { return newFold(MemoryStore{}) }

func newFold(store Store) *Fold {
	return &Fold{
		store:    store,
		subjects: map[string]*subject{},
		unsaved:  map[string]bool{},
		untimed:  map[string]bool{},
		balances: map[string]*escrow.Balance{},
		days:     map[string]*DaySpend{},
		figures:  map[string]*events.Alert{},
	}
}

// Wake returns the clock at which something is due even if no total arrives.
func (f *Fold) Wake() int64 { return f.timers.Next() }

// Take returns what has to be published since the last call.
func (f *Fold) Take() Output {
	out := f.out
	out.Balances = drain(f.balances)
	f.out = Output{}
	return out
}

// TakeReports returns the reports that have changed since the last call. Publish them before the
// store's next checkpoint.
func (f *Fold) TakeReports() Reports {
	return Reports{Spend: drain(f.days), Alerts: drain(f.figures)}
}

// ManyReports says that the reports take too much room to wait any longer.
func (f *Fold) ManyReports() bool { return len(f.days)+len(f.figures) >= decodedRoom }

// drain empties a map, and returns its values in the order of their keys.
func drain[T any](byKey map[string]T) []T {
	var values []T
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[key])
	}
	clear(byKey)
	return values
}

// Tick moves the clock to a record's append time: windows end, and alerts that have gone quiet resolve.
func (f *Fold) Tick(p *policy.Policy, appended int64) {
	f.policy = p
	f.makeRoom()
	f.setClock(appended)
	f.reviewAll(f.timers.Due(f.clock))
}

// Apply holds against a new policy every subject that has an alert or a stop, or would now get one.
func (f *Fold) Apply(p *policy.Policy, appended int64) {
	former := f.policy
	f.policy = p
	// Under the same budgets, every account has its windows, and one that is Alarming has a timer.
	hasNewBudgets := func(tenant string) bool {
		return former == nil || !reflect.DeepEqual(p.For(tenant).Budgets, former.For(tenant).Budgets)
	}
	due := f.recountAll(hasNewBudgets, appended)
	due = slices.AppendSeq(due, f.timers.Keys())
	f.reviewAll(due)
}

func (f *Fold) reviewAll(keys []string) { f.reviewAllFor(keys, nil) }

func (f *Fold) reviewAllFor(keys []string, operator *Operator) {
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		switch s := f.load(key); {
		case s == nil:
			f.timers.Delete(key)
		case f.unwanted(s.Account):
			f.review(s, nil) // which resolves its alerts
			f.deleteAccount(s)
		case s.abandoned(f.clock):
			f.deleteAccount(s)
		default:
			f.review(s, operator)
		}
		f.makeRoom()
	}
	f.reviewMembers(operator)
}

// Add folds a total.
func (f *Fold) Add(p *policy.Policy, t *Total, appended int64) {
	f.Tick(p, appended)
	s := f.find(t.Subject)
	added, changed := s.merge(t)
	if changed {
		f.unsaved[s.Key()] = true
	}
	if added.isZero() {
		return
	}
	t = f.redate(t)
	switch t.Kind {
	case Spend:
		f.spend(s, t, added)
	case Circuit:
		f.addToCircuit(t, added)
	case Model:
		s.Heard = f.clock
		f.attribute(t, added)
		f.spendOnModel(s, t, added)
	default:
		s.Heard = f.clock
		f.watch(s, t, added)
		f.review(s, nil)
	}
}

// review brings a subject's commands and alerts up to date, and sets its next wake. The operator is
// the one whose action calls for it, if any.
func (f *Fold) review(s *subject, operator *Operator) {
	key := s.Key()
	f.unsaved[key] = true
	s.Wake = Never
	f.resolveQuiet(s)
	if s.Circuit != nil {
		f.reviewPause(s)
	}
	if s.Books != nil {
		f.rollWindows(s)
		f.reviewAllowances(s)
		f.reviewBudgets(s, operator)
		f.watchEmpty(s)
	}
	if s.Wake != Never {
		s.Wake = (s.Wake + 999) / 1000 * 1000 // so that the fold needs at most one tick a second
	}
	if s.Wake != Never || len(s.Open) > 0 {
		f.timers.Set(key, s.Wake)
	} else {
		f.clearTimer(key)
	}
}
