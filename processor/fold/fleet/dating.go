package fleet

import (
	"maps"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// Undated reports whether the loaded state is of version 1, which has balances but no days of spend.
// Call DateSpend then, before anything is folded.
func (f *Fold) Undated() bool { return f.undated }

// History gathers when spend happened, from totals that a fold has already counted.
type History struct {
	keys map[Subject]*keyHistory
}

type keyHistory struct {
	sources  subject
	lifetime events.Money
	hours    map[int64]events.Money // by their start
}

// Add takes in a total. Give them in their order in the topic.
func (h *History) Add(t *Total) {
	if t.Kind != Spend {
		return
	}
	if h.keys == nil {
		h.keys = map[Subject]*keyHistory{}
	}
	key := h.keys[t.Subject]
	if key == nil {
		key = &keyHistory{hours: map[int64]events.Money{}}
		h.keys[t.Subject] = key
	}
	added, _ := key.sources.merge(t)
	lifetime := events.Sum(key.lifetime, events.Money(added.Nano))
	key.hours[t.Clock-t.Clock%hourMillis] += lifetime - key.lifetime
	key.lifetime = lifetime
}

// DateSpend books all that each key has spent so far, under no model. The clock is the state's own.
func (f *Fold) DateSpend(h *History, clock int64) {
	f.clock = clock
	for _, name := range slices.Sorted(maps.Keys(f.subjects)) {
		s := f.subjects[name]
		if s.Books == nil || s.KeyID == "" {
			continue
		}
		hours := map[int64]events.Money{}
		if key := h.keys[s.Subject]; key != nil {
			hours = key.hours
		}
		addLostHours(hours, &s.Books.Balance)
		for _, start := range slices.Sorted(maps.Keys(hours)) {
			f.book(s.Subject, "", start, Amounts{Spent: int64(hours[start])})
		}
	}
	f.undated = false
}

// addLostHours adds the spend whose totals retention has removed. Each part goes to the start of
// the shortest window that holds it, which for the oldest is 1970.
func addLostHours(hours map[int64]events.Money, b *escrow.Balance) {
	latestFirst := slices.SortedFunc(maps.Values(b.Windows), func(x, y escrow.Window) int { return y.Start.Compare(x.Start) })
	for _, w := range latestFirst {
		start := max(0, w.Start.UnixMilli())
		var known events.Money
		for hour, spent := range hours {
			if hour >= start {
				known = events.Sum(known, spent)
			}
		}
		if w.Spent > known {
			hours[start] += w.Spent - known
		}
	}
}
