package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// EachKey is the key_id of a budget that applies to every key by itself.
const EachKey = "*"

// keyGlobsSince is the first version of the rules in which a key_id other than EachKey can be a glob.
const keyGlobsSince = 3

// budgetIndex finds an account's budgets without a look at those that name other keys. It holds their
// places in Settings.Budgets.
type budgetIndex struct {
	// budgetsBySelector has the selectors as the policy writes them, with no Tenant.
	budgetsBySelector map[events.Account][]int
	keyGlobs          []keyGlob // of the budgets for each key, the most specific first
	// selectors are those of the accounts that are not Plain.
	selectors  []selector
	modelGlobs map[string]*regexp.Regexp
}

type keyGlob struct {
	keys  keyPattern
	place int
}

type selector struct {
	events.Account
	keys keyPattern
}

// A keyPattern is a key_id of the policy. The zero value matches every key.
type keyPattern struct {
	name string
	glob *regexp.Regexp
}

func (k keyPattern) matches(keyID string) bool {
	if k.glob != nil {
		return k.glob.MatchString(keyID)
	}
	return k.name == "" || k.name == keyID
}

func (s *Settings) keyPattern(keyID string) keyPattern {
	switch {
	case keyID == EachKey:
		return keyPattern{}
	case s.isGlob(keyID):
		return keyPattern{glob: compileGlob(keyID)}
	}
	return keyPattern{name: keyID}
}

func (s *Settings) isGlob(keyID string) bool {
	return keyID == EachKey || strings.ContainsAny(keyID, "*?") && s.rulesVersion >= keyGlobsSince
}

// BudgetsFor returns the policy's budgets for all the spend of one key, or of the tenant if keyID is "".
func (s *Settings) BudgetsFor(keyID string) []escrow.Budget {
	return s.budgetsOf(events.Account{KeyID: keyID})
}

// BudgetsOf returns the policy's budgets for an account.
func (p *Policy) BudgetsOf(account events.Account) []escrow.Budget {
	return p.For(account.Tenant).budgetsOf(account)
}

// BudgetsWith is BudgetsOf, and the budget that the account's key was made with.
func (p *Policy) BudgetsWith(account events.Account, own escrow.KeyBudget) []escrow.Budget {
	budgets := p.BudgetsOf(account)
	if own.Limits() && account.IsKey() {
		budgets = append(budgets, own.Budget(account.KeyID))
	}
	return budgets
}

// Standings returns an account's standing against each of its budgets.
func (p *Policy) Standings(b *escrow.Balance, now time.Time) []escrow.Standing {
	return b.Standings(p.BudgetsWith(b.Account, b.Own), now)
}

// budgetsOf gives an account at most one budget for each reset, in the policy's order. For a key that is
// the one that names it, or else the most specific glob that matches it.
func (s *Settings) budgetsOf(account events.Account) []escrow.Budget {
	account.Tenant = ""
	var room [4]int // one for each reset
	places := append(room[:0], s.budgetsBySelector[account]...)
	taken := func(reset escrow.Reset) bool {
		return slices.ContainsFunc(places, func(place int) bool { return s.Budgets[place].Reset.Every() == reset.Every() })
	}
	if account.KeyID != "" && !account.Shared {
		for _, glob := range s.keyGlobs {
			budget := &s.Budgets[glob.place]
			if budget.Model == account.Model && !taken(budget.Reset) && glob.keys.matches(account.KeyID) {
				places = append(places, glob.place)
			}
		}
	}
	slices.Sort(places)
	var found []escrow.Budget
	for _, place := range places {
		found = append(found, s.Budgets[place])
	}
	return found
}

// IsKeyGlob reports whether a key_id is one of the policy's globs, and so stands for other keys.
func (s *Settings) IsKeyGlob(keyID string) bool {
	inPolicy := slices.ContainsFunc(s.Budgets, func(b escrow.Budget) bool { return b.KeyID == keyID })
	return keyID == EachKey || inPolicy && s.isGlob(keyID)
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
	s.budgetIndex = budgetIndex{budgetsBySelector: map[events.Account][]int{}, modelGlobs: map[string]*regexp.Regexp{}}
	for place, entry := range n.items() {
		b := readBudget(entry, s.Enforce)
		account := events.Account{KeyID: b.KeyID, Shared: b.Shared, Model: b.Model}
		earlier := s.budgetsBySelector[account]
		if slices.ContainsFunc(earlier, func(other int) bool { return s.Budgets[other].Reset.Every() == b.Reset.Every() }) {
			entry.fail("an earlier budget has the same key_id and limit_reset, and is for the same models; keep one")
		}
		s.Budgets = append(s.Budgets, b)
		s.budgetsBySelector[account] = append(earlier, place)
		if s.isGlob(b.KeyID) && !b.Shared {
			s.keyGlobs = append(s.keyGlobs, keyGlob{keys: s.keyPattern(b.KeyID), place: place})
		}
		if !account.Plain() && len(earlier) == 0 {
			s.selectors = append(s.selectors, selector{Account: account, keys: s.keyPattern(b.KeyID)})
		}
		if b.Model != "" && s.modelGlobs[b.Model] == nil {
			s.modelGlobs[b.Model] = compileModelGlob(b.Model)
		}
	}
	slices.SortStableFunc(s.keyGlobs, func(a, b keyGlob) int { return compareSpecificity(s.Budgets[a.place], s.Budgets[b.place]) })
}

func readBudget(n node, enforce bool) escrow.Budget {
	n.only("key_id", "shared", "model", "limit_usd", "limit_reset", "timezone", "enforce", "warn_at", "include_byok_in_limit")
	b := escrow.Budget{Reset: escrow.Never, IncludeBYOK: true}
	if key := n.child("key_id"); key.value != nil {
		b.KeyID = key.name()
	}
	n.child("shared").boolean(&b.Shared)
	b.Shared = b.Shared && b.KeyID != "" // a tenant's is shared as it is
	b.Model = readBudgetModel(n.child("model"))
	n.child("enforce").boolean(&enforce)
	b.Shadow = !enforce
	if n.child("limit_usd").value == nil {
		n.fail("needs limit_usd")
	}
	n.child("limit_usd").money(&b.Limit)
	oneOf(n.child("limit_reset"), &b.Reset, escrow.Resets()...)
	if zone := n.child("timezone"); zone.value != nil {
		if _, err := escrow.LoadZone(zone.text()); err != nil {
			zone.fail("%v", err)
		}
		b.Reset = b.Reset.In(zone.text())
	}
	n.child("include_byok_in_limit").boolean(&b.IncludeBYOK)
	for _, item := range n.child("warn_at").items() {
		var share float64
		item.ratio(&share, 1)
		b.WarnAt = append(b.WarnAt, share)
	}
	slices.Sort(b.WarnAt)
	return b
}

func readBudgetModel(n node) string {
	if n.value == nil {
		return ""
	}
	model := n.name()
	if model == "" || len(model) > events.MaxIdentifier || strings.Contains(model, escrow.ModelSeparator) {
		n.fail("must be one model's name, or a glob such as claude-opus-*")
	}
	return model
}
