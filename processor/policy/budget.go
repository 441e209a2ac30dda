package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// EachKey is the key_id of a budget that applies to every key by itself.
const EachKey = "*"

// keyGlobsSince is the first version of the rules in which a key_id other than EachKey can be a glob.
const keyGlobsSince = 3

// budgetIndex finds a key's budgets without a look at those that name other keys. It holds their
// places in Settings.Budgets.
type budgetIndex struct {
	budgetsByKey map[string][]int
	keyGlobs     []keyGlob // the most specific first
}

type keyGlob struct {
	pattern *regexp.Regexp // nil for EachKey
	place   int
}

// BudgetsFor returns the budgets of one key, or of the tenant if keyID is "", in the policy's order.
// For each reset it is the one that names the key, or else the most specific glob that matches it.
func (s *Settings) BudgetsFor(keyID string) []escrow.Budget {
	var room [4]int // one for each reset
	places := append(room[:0], s.budgetsByKey[keyID]...)
	for _, glob := range s.keyGlobs {
		sameReset := func(place int) bool { return s.Budgets[place].Reset == s.Budgets[glob.place].Reset }
		if keyID != "" && !slices.ContainsFunc(places, sameReset) && (glob.pattern == nil || glob.pattern.MatchString(keyID)) {
			places = append(places, glob.place)
		}
	}
	slices.Sort(places)
	var found []escrow.Budget
	for _, place := range places {
		found = append(found, s.Budgets[place])
	}
	return found
}

// BudgetsOf returns the budgets of an account.
func (p *Policy) BudgetsOf(account events.Account) []escrow.Budget {
	return p.For(account.Tenant).BudgetsFor(account.KeyID)
}

// IsKeyGlob reports whether a key_id is one of the policy's globs, and so stands for other keys.
func (s *Settings) IsKeyGlob(keyID string) bool {
	return keyID == EachKey || slices.ContainsFunc(s.keyGlobs, func(glob keyGlob) bool { return s.Budgets[glob.place].KeyID == keyID })
}

// compareSpecificity puts the glob with more fixed characters first. Of two with as many, one that has
// no * comes first, and then the one with the lower limit. So the order in the file decides nothing.
func compareSpecificity(a, b escrow.Budget) int {
	fixed := func(glob string) int {
		return utf8.RuneCountInString(glob) - strings.Count(glob, "*") - strings.Count(glob, "?")
	}
	open := func(glob string) int { return min(1, strings.Count(glob, "*")) }
	return cmp.Or(
		cmp.Compare(fixed(b.KeyID), fixed(a.KeyID)),
		cmp.Compare(open(a.KeyID), open(b.KeyID)),
		cmp.Compare(a.Limit, b.Limit),
		cmp.Compare(a.KeyID, b.KeyID),
	)
}

func readBudgets(n node, s *Settings) {
	s.Budgets = nil
	s.budgetIndex = budgetIndex{budgetsByKey: map[string][]int{}}
	for place, entry := range n.items() {
		b := readBudget(entry)
		if slices.ContainsFunc(s.budgetsByKey[b.KeyID], func(other int) bool { return s.Budgets[other].Reset == b.Reset }) {
			entry.fail("an earlier budget has the same key_id and limit_reset; keep one")
		}
		s.Budgets = append(s.Budgets, b)
		s.budgetsByKey[b.KeyID] = append(s.budgetsByKey[b.KeyID], place)
		if b.KeyID == EachKey {
			s.keyGlobs = append(s.keyGlobs, keyGlob{place: place})
		} else if strings.ContainsAny(b.KeyID, "*?") && s.rulesVersion >= keyGlobsSince {
			s.keyGlobs = append(s.keyGlobs, keyGlob{pattern: compileGlob(b.KeyID), place: place})
		}
	}
	slices.SortStableFunc(s.keyGlobs, func(a, b keyGlob) int { return compareSpecificity(s.Budgets[a.place], s.Budgets[b.place]) })
}

func readBudget(n node) escrow.Budget {
	n.only("key_id", "limit_usd", "limit_reset", "warn_at", "include_byok_in_limit")
	b := escrow.Budget{Reset: escrow.Never, IncludeBYOK: true}
	if key := n.child("key_id"); key.value != nil {
		b.KeyID = key.name()
	}
	if n.child("limit_usd").value == nil {
		n.fail("needs limit_usd")
	}
	n.child("limit_usd").money(&b.Limit)
	oneOf(n.child("limit_reset"), &b.Reset, escrow.Resets()...)
	n.child("include_byok_in_limit").boolean(&b.IncludeBYOK)
	for _, item := range n.child("warn_at").items() {
		var share float64
		item.ratio(&share, 1)
		b.WarnAt = append(b.WarnAt, share)
	}
	slices.Sort(b.WarnAt)
	return b
}
