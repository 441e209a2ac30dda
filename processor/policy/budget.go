package policy

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
)

// EachKey is the key_id of a budget that applies to every key by itself.
const EachKey = "*"

// Budget limits the spend of a key or, with no KeyID, of a whole tenant.
type Budget struct {
	KeyID       string
	Limit       events.Money
	Reset       Reset
	WarnAt      []float64 // shares of the limit, ascending
	IncludeBYOK bool
}

// BudgetsFor returns the budgets of one key, or of the tenant if keyID is "": at most one
// for each reset. One that names the key replaces the EachKey one with the same reset.
func (s *Settings) BudgetsFor(keyID string) []Budget {
	var found []Budget
	for _, b := range s.Budgets {
		replaced := func(other Budget) bool { return other.KeyID == keyID && other.Reset == b.Reset }
		if b.KeyID == keyID || b.KeyID == EachKey && keyID != "" && !slices.ContainsFunc(s.Budgets, replaced) {
			found = append(found, b)
		}
	}
	return found
}

// Reset says when a budget starts again.
type Reset string

const (
	Daily   Reset = "daily"
	Weekly  Reset = "weekly"
	Monthly Reset = "monthly"
	Never   Reset = "never"
)

// Resets lists every Reset, shortest first.
func Resets() []Reset { return []Reset{Daily, Weekly, Monthly, Never} }

// Window returns the UTC calendar window that holds t. For Never, both ends are zero.
func (r Reset) Window(t time.Time) (start, end time.Time) {
	year, month, day := t.UTC().Date()
	start = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch r {
	case Daily:
		return start, start.AddDate(0, 0, 1)
	case Weekly:
		start = start.AddDate(0, 0, -(int(start.Weekday())+6)%7)
		return start, start.AddDate(0, 0, 7)
	case Monthly:
		start = start.AddDate(0, 0, 1-day)
		return start, start.AddDate(0, 1, 0)
	}
	return time.Time{}, time.Time{}
}

func readBudgets(n node) (budgets []Budget) {
	for _, entry := range n.items() {
		b := readBudget(entry)
		if slices.ContainsFunc(budgets, func(o Budget) bool { return o.KeyID == b.KeyID && o.Reset == b.Reset }) {
			entry.fail("an earlier budget has the same key_id and limit_reset; keep one")
		}
		budgets = append(budgets, b)
	}
	return budgets
}

func readBudget(n node) Budget {
	n.only("key_id", "limit_usd", "limit_reset", "warn_at", "include_byok_in_limit")
	b := Budget{Reset: Never, IncludeBYOK: true}
	if key := n.child("key_id"); key.value != nil {
		b.KeyID = key.name()
	}
	if n.child("limit_usd").value == nil {
		n.fail("needs limit_usd")
	}
	n.child("limit_usd").money(&b.Limit)
	oneOf(n.child("limit_reset"), &b.Reset, Resets()...)
	n.child("include_byok_in_limit").boolean(&b.IncludeBYOK)
	for _, item := range n.child("warn_at").items() {
		var share float64
		item.ratio(&share, 1)
		b.WarnAt = append(b.WarnAt, share)
	}
	slices.Sort(b.WarnAt)
	return b
}
