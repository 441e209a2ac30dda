package fleet

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/versioned"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/policy"
)

// dayOfSpend is the kind of the subjects that hold a DaySpend.
const dayOfSpend Kind = "day"

// leastDayMemory is how soon version 2 forgot a day.
const leastDayMemory = 2 * dayMillis

// DaySpend is a record of the spend topic: what a key spent on a model in one UTC day. The records of
// a key add up to its balance. Those with no Model hold what no model accounts for.
type DaySpend struct {
	Version int `json:"version"`
	events.Account
	Model string    `json:"model,omitzero"`
	Day   time.Time `json:"day"`
	// Part sets apart what came for a day after the fold had forgotten it. The parts add up.
	Part int64 `json:"part,omitzero"`
	// Clock and Seq order the writes of one record, as a Balance's do.
	Clock int64       `json:"clock"`
	Seq   int64       `json:"seq"`
	Hours []HourSpend `json:"hours"` // ascending
	// Lost is what the tenant spent on this Day and before it, of which the records went with an earlier
	// spend topic. Such a record has no Hours.
	Lost int64 `json:"lost,omitzero"`
}

// HourSpend is one hour of a DaySpend.
type HourSpend struct {
	Hour int `json:"hour"`
	Amounts
}

// Amounts are nano-dollars, with the catches of the same time. They are negative where an adjustment has taken more back than was spent.
type Amounts struct {
	Spent     int64 `json:"spent"`
	Estimated int64 `json:"estimated,omitzero"` // part of Spent
	Adjusted  int64 `json:"adjusted,omitzero"`  // part of Spent
	BYOK      int64 `json:"byok,omitzero"`      // part of Spent
	Catches
	Coverage coverage.Counts    `json:"coverage,omitzero"`
	Tokens   policy.TokenCounts `json:"tokens,omitzero"`
}

// Key is the record's key in the spend topic.
func (d *DaySpend) Key() []byte {
	return versioned.Encode([]string{d.Tenant, d.KeyID, d.Model, d.Day.Format(time.DateOnly), strconv.FormatInt(d.Part, 10)})
}

// Before reports whether this is an earlier write than another of the same record.
func (d *DaySpend) Before(other *DaySpend) bool {
	return cmp.Or(cmp.Compare(d.Clock, other.Clock), cmp.Compare(d.Seq, other.Seq)) < 0
}

// Encode returns the record as JSON.
func (d *DaySpend) Encode() []byte { return versioned.Encode(d) }

// DecodeDaySpend reads a record of the spend topic.
func DecodeDaySpend(data []byte) (*DaySpend, error) {
	var d DaySpend
	if err := versioned.Decode("a day of spend", data, &d, &d.Version, formatVersion); err != nil {
		return nil, err
	}
	return &d, nil
}

// attribute moves spend from no model, where the key's total has booked it, to its model. So a
// model's total that covers events which version 1 had already counted adds nothing to the key.
func (f *Fold) attribute(t *Total, added Counts) {
	f.book(t.Subject, "", t.Clock, Amounts{Spent: -added.Nano, BYOK: -added.BYOK})
	f.book(t.Subject, t.Name, t.Clock, Amounts{Spent: added.Nano, BYOK: added.BYOK, Estimated: added.Estimated, Catches: added.Catches, Coverage: added.Coverage, Tokens: added.Tokens})
	f.cover(t, added)
}

// book adds to what an account spent on a model in the hour that holds at.
func (f *Fold) book(account Subject, model string, at int64, more Amounts) {
	if more == (Amounts{}) {
		return
	}
	s := f.findDay(account, model, at)
	day := s.Day
	hour := int(at % dayMillis / hourMillis)
	i, found := slices.BinarySearchFunc(day.Hours, hour, func(h HourSpend, hour int) int { return cmp.Compare(h.Hour, hour) })
	if !found {
		day.Hours = slices.Insert(day.Hours, i, HourSpend{Hour: hour})
	}
	amounts := &day.Hours[i].Amounts
	amounts.Spent += more.Spent
	amounts.Estimated += more.Estimated
	amounts.BYOK += more.BYOK
	amounts.Adjusted += more.Adjusted
	amounts.Catches = amounts.Plus(more.Catches)
	amounts.Coverage = amounts.Coverage.Plus(more.Coverage)
	amounts.Tokens = amounts.Tokens.Plus(more.Tokens)
	if *amounts == (Amounts{}) {
		day.Hours = slices.Delete(day.Hours, i, i+1)
	}
	key := s.Key()
	day.Clock = max(day.Clock, f.clock)
	day.Seq++
	f.days[key] = day
	s.Heard = max(f.clock, at)
	f.unsaved[key] = true
}

func (f *Fold) findDay(account Subject, model string, at int64) *subject {
	start := at - at%dayMillis
	day := time.UnixMilli(start).UTC()
	s := f.find(Subject{Kind: dayOfSpend, Account: account.Account, Name: day.Format(time.DateOnly) + model})
	if s.Day != nil {
		return s
	}
	s.Day = &DaySpend{Version: formatVersion, Account: account.Account, Model: model, Day: day}
	mayBeForgotten := max(f.clock, f.jumps.Furthest) >= start+leastDayMemory
	if mayBeForgotten && !f.undated {
		s.Day.Part = f.clock
	}
	return s
}
