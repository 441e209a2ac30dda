// Package fleet owns the fleet fold: (policy, state, total) → (state, budget commands, alerts).
// It sees what no single session shows. Like the session fold, it has no clock, I/O or
// randomness: time reaches it as the append times of its input.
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

// Output is what the fold has to publish.
type Output struct {
	Control []events.Control
	// Stops are for the compacted topic: each account's latest stop or resume.
	Stops []*events.Command
	// Balances are valid until the fold's next call.
	Balances []*Balance
}

// Fold is the state of one partition of the totals topic. All of it is in memory.
type Fold struct {
	subjects map[string]*subject
	unsaved  map[string]bool
	balances map[string]*Balance
	wake     int64 // no subject's is earlier
	out      Output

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

	Account *account `json:"account,omitzero"`
	Buckets []bucket `json:"buckets,omitempty"`
	// Open holds the alerts that are firing, by cause.
	Open map[string]*incident `json:"open,omitempty"`
}

// source is the greatest total that one source has sent, in the latest day that it has sent one.
type source struct {
	Day    int64  `json:"day"`
	Counts Counts `json:"counts"`
}

// New returns an empty fold.
func New() *Fold {
	return &Fold{subjects: map[string]*subject{}, unsaved: map[string]bool{}, balances: map[string]*Balance{}, wake: Never}
}

// Load adds a stored subject.
func (f *Fold) Load(data []byte) error {
	s := new(subject)
	if err := decode("the fleet's state", data, s, &s.Version); err != nil {
		return err
	}
	f.subjects[s.Key()], f.wake = s, min(f.wake, s.Wake)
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
	for _, key := range slices.Sorted(maps.Keys(f.balances)) {
		out.Balances = append(out.Balances, f.balances[key])
	}
	clear(f.balances)
	f.out = Output{}
	return out
}

// Tick moves the clock: windows end, and alerts that have gone quiet resolve.
func (f *Fold) Tick(p *policy.Policy, clock int64) {
	if f.policy, f.clock = p, clock; clock >= f.wake {
		f.reviewAll(func(s *subject) bool { return s.Wake <= clock })
	}
}

// Apply holds every subject against a new policy.
func (f *Fold) Apply(p *policy.Policy, clock int64) {
	f.policy, f.clock = p, clock
	f.reviewAll(func(*subject) bool { return true })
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
	if added := s.merge(t); added != (Counts{}) && t.Kind == Spend {
		f.spend(s, t, added)
	} else if added != (Counts{}) {
		s.Heard = clock
		f.watch(s, added)
		f.review(s, nil)
	} else if s.Wake == 0 {
		delete(f.subjects, s.Key())
	}
}

// merge returns what a total adds to those from its source. A day's last total arrives before the
// next day's first, so one from an earlier day is a redelivery.
func (s *subject) merge(t *Total) (added Counts) {
	known := s.Sources[t.Source]
	if t.day() < known.Day {
		return Counts{}
	} else if t.day() > known.Day {
		known = source{Day: t.day()}
	}
	added = t.Counts.with(known.Counts, func(a, b int64) int64 { return max(0, a-b) })
	if added != (Counts{}) {
		if s.Sources == nil {
			s.Sources = map[int]source{}
		}
		s.Sources[t.Source] = source{known.Day, known.Counts.with(added, events.Sum)}
	}
	return added
}

func (f *Fold) find(name Subject) *subject {
	s := f.subjects[name.Key()]
	if s == nil {
		s = &subject{Version: formatVersion, Subject: name}
		if name.Kind == Spend {
			s.Account = &account{Balance: Balance{Version: formatVersion, Tenant: name.Tenant, KeyID: name.KeyID}}
		}
		f.subjects[name.Key()] = s
	}
	return s
}

// review brings a subject's commands and alerts up to date, and sets its next wake.
func (f *Fold) review(s *subject, grant *Grant) {
	// A source's total for a day can be redelivered until that day is over.
	const forgetAfter = 2 * dayMillis
	key := s.Key()
	f.unsaved[key], s.Wake = true, Never
	f.resolveQuiet(s)
	if s.Account != nil {
		f.reviewBudgets(s, grant)
	} else if len(s.Open) == 0 {
		if s.Wake = s.Heard + forgetAfter; s.Wake <= f.clock {
			delete(f.subjects, key)
			return
		}
	}
	if s.Wake != Never {
		s.Wake = (s.Wake + 999) / 1000 * 1000 // so that subjects are searched at most once a second
	}
	f.wake = min(f.wake, s.Wake)
}

func (f *Fold) now() time.Time { return time.UnixMilli(f.clock).UTC() }
