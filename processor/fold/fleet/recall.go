package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Forgetful reports whether the loaded state is of version 2, which kept only two days of spend, and no
// model's lifetime. A new budget needs both. Call Recall then, before anything is folded.
func (f *Fold) Forgetful() bool { return f.forgetful }

// PastDays gathers records of the spend topic.
type PastDays struct {
	latest map[string]*DaySpend
}

// Add takes in a record of one of the fold's own tenants.
func (p *PastDays) Add(day *DaySpend) {
	if p.latest == nil {
		p.latest = map[string]*DaySpend{}
	}
	key := string(day.Key())
	if known := p.latest[key]; known == nil || known.Before(day) {
		p.latest[key] = day
	}
}

// Recall takes back the days that the state had forgotten. The clock is the state's own.
func (f *Fold) Recall(past *PastDays, clock int64) {
	f.clock = clock
	lifetimes := map[Subject]cost{}
	count := func(day *DaySpend) {
		model := Subject{Kind: Model, Account: day.Account, Name: day.Model}
		sum := lifetimes[model]
		for _, h := range day.Hours {
			sum.add(cost{Spent: h.Spent})
		}
		if day.Model != "" && sum.Spent > 0 {
			lifetimes[model] = sum
		}
	}
	f.eachSubject(string(dayOfSpend)+separator, everyTenant, func(_ string, s *subject) {
		count(s.Day)
		delete(past.latest, string(s.Day.Key()))
	})
	for _, key := range slices.Sorted(maps.Keys(past.latest)) {
		day := past.latest[key]
		if aheadOfState := day.Clock+leastDayMemory > clock; aheadOfState {
			continue // its totals are about to be folded again
		}
		count(day)
		if day.Clock+moneyMemory > clock {
			// Nothing is booked under this name, so whatever comes late for the day is a part of its own.
			name := fmt.Sprintf("%s\n%d\n%s", day.Day.Format(time.DateOnly), day.Part, day.Model)
			s := f.find(Subject{Kind: dayOfSpend, Account: day.Account, Name: name})
			s.Day = day
			s.Heard = day.Clock
			f.unsaved[s.Key()] = true
			f.makeRoom()
		}
	}
	for model, lifetime := range lifetimes {
		s := f.find(model)
		s.Lifetime = lifetime
		f.unsaved[s.Key()] = true
		f.makeRoom()
	}
	f.forgetful = false
}
