package fleet

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
)

// A key's and a tenant's windows of UTC are always kept. Any other window is kept only while a budget
// needs it, and is worked out from what the keys have spent when that budget is made. From then on, a
// window that an account lacks is one in which nothing has been spent.

// cost is some spend, in nano-dollars.
type cost struct {
	Spent int64 `json:"spent,omitzero"`
	BYOK  int64 `json:"byok,omitzero"` // part of Spent
}

func (c *cost) add(more cost) {
	c.Spent = addSigned(c.Spent, more.Spent)
	c.BYOK = addSigned(c.BYOK, more.BYOK)
}

// addSigned is events.Sum for figures of which some are corrections.
func addSigned(a, b int64) int64 {
	if a < 0 || b < 0 {
		return a + b
	}
	return events.Sum(a, b)
}

// A contribution is what one key has spent in a window.
type contribution struct {
	cost
	// takenBack is what operators have corrected meanwhile, of charges from any time.
	takenBack int64
}

// A recount gathers the present windows of some accounts.
type recount struct {
	now time.Time
	// windows has each account's contributions, by reset and key.
	windows map[events.Account]map[escrow.Reset]map[string]*contribution
	escrow  map[events.Account]escrow.Holdings
}

func newRecount(clock int64) *recount {
	return &recount{
		now:     utc(clock),
		windows: map[events.Account]map[escrow.Reset]map[string]*contribution{},
		escrow:  map[events.Account]escrow.Holdings{},
	}
}

func (r *recount) of(account events.Account, reset escrow.Reset, keyID string) *contribution {
	if r.windows[account] == nil {
		r.windows[account] = map[escrow.Reset]map[string]*contribution{}
	}
	if r.windows[account][reset] == nil {
		r.windows[account][reset] = map[string]*contribution{}
	}
	byKey := r.windows[account][reset]
	if byKey[keyID] == nil {
		byKey[keyID] = new(contribution)
	}
	return byKey[keyID]
}

// addDay counts every hour of a day that overlaps the window. Where a zone is half an hour off, that rounds up.
func (r *recount) addDay(account events.Account, reset escrow.Reset, day *DaySpend) {
	start, end := reset.Window(r.now)
	for _, h := range day.Hours {
		begins := day.Day.Add(time.Duration(h.Hour) * time.Hour)
		if !begins.Add(time.Hour).After(start) || !begins.Before(end) {
			continue
		}
		takenBack := max(0, -h.Adjusted)
		c := r.of(account, reset, day.KeyID)
		c.add(cost{Spent: addSigned(h.Spent, takenBack), BYOK: h.BYOK})
		c.takenBack = events.Sum(c.takenBack, takenBack)
	}
}

// addUp follows Adjust: a window that holds less than was taken back cannot be one that the charge was made in.
func addUp(byKey map[string]*contribution) (sum cost) {
	for keyID, c := range byKey {
		own := c.cost
		if keyID != "" && own.Spent >= c.takenBack {
			own.Spent -= c.takenBack
		}
		sum.add(cost{Spent: max(0, own.Spent), BYOK: max(0, own.BYOK)})
	}
	if tenant := byKey[""]; tenant != nil && sum.Spent >= tenant.takenBack {
		sum.Spent -= tenant.takenBack
	}
	return sum
}

// fill gives an account the windows that it lacks, and reports whether there were any.
func (r *recount) fill(b *escrow.Balance) (filled bool) {
	for reset, byKey := range r.windows[b.Account] {
		if _, kept := b.Windows[reset]; kept {
			continue
		}
		sum := addUp(byKey)
		w, _ := b.WindowAt(reset, r.now)
		w.Spent = events.Money(sum.Spent)
		w.BYOK = events.Money(min(sum.BYOK, sum.Spent))
		for other := range b.Windows {
			if other.Every() == reset.Every() { // a budget that moves to another zone keeps its grants
				former, _ := b.WindowAt(other, r.now)
				w.Granted = max(w.Granted, former.Granted)
			}
		}
		if b.Windows == nil {
			b.Windows = map[escrow.Reset]escrow.Window{}
		}
		b.Windows[reset] = w
		filled = true
	}
	return filled
}

// A record is where the fold finds what a key has spent in a budget's window.
type record int

const (
	keysWindows record = iota
	modelsLifetime
	hoursOfSpend
)

func recordFor(b escrow.Budget) record {
	switch {
	case b.Model == "" && b.Reset.Zone() == "":
		return keysWindows
	case b.Reset == escrow.Never:
		return modelsLifetime
	}
	return hoursOfSpend
}

// recountAll brings the accounts of some tenants into line with the policy, and moves the clock. It
// returns where the store has those that need a review.
func (f *Fold) recountAll(changed func(tenant string) bool, appended int64) (due []string) {
	r := newRecount(f.clockAfter(appended))
	var holding []string
	f.eachSubject(string(Spend)+separator, changed, func(key string, s *subject) {
		standings := f.policy.Standings(&s.Books.Balance, r.now)
		if f.unwanted(s.Account) || slices.ContainsFunc(standings, escrow.Standing.Alarming) {
			due = append(due, key)
		}
		if s.IsKey() {
			f.recountFromKey(r, s)
		}
		if len(s.Books.Balance.Holds) > 0 {
			holding = append(holding, key)
		}
	})
	needs := func(kind record) func(tenant string) bool {
		return func(tenant string) bool {
			return changed(tenant) && slices.ContainsFunc(f.policy.For(tenant).Budgets, func(b escrow.Budget) bool { return recordFor(b) == kind })
		}
	}
	f.eachSubject(string(Model)+separator, needs(modelsLifetime), func(_ string, s *subject) {
		f.eachSelecting(s.Account, s.Name, modelsLifetime, func(account events.Account, reset escrow.Reset) {
			r.of(account, reset, s.KeyID).add(s.Lifetime)
		})
	})
	f.eachSubject(string(dayOfSpend)+separator, needs(hoursOfSpend), func(_ string, s *subject) {
		f.eachSelecting(s.Account, s.Day.Model, hoursOfSpend, func(account events.Account, reset escrow.Reset) {
			r.addDay(account, reset, s.Day)
		})
	})

	for _, account := range slices.SortedFunc(maps.Keys(r.windows), events.Account.Compare) {
		s := f.find(Subject{Kind: Spend, Account: account})
		b := &s.Books.Balance
		altered := r.fill(b)
		if !account.Plain() && !reflect.DeepEqual(b.Escrow, r.escrow[account]) {
			b.Escrow = r.escrow[account]
			altered = true
		}
		if altered {
			f.unsaved[s.Key()] = true
			due = append(due, s.Key())
		}
		f.makeRoom()
	}

	f.setClock(appended) // only now, since it may review accounts, and that would begin their new windows empty
	slices.Sort(holding)
	for _, name := range holding {
		if key := f.load(name); key != nil {
			due = append(due, f.carryHolds(key)...)
		}
		f.makeRoom()
	}
	return due
}

// recountFromKey adds what a key's own account knows: its windows of UTC, and its allowances.
func (f *Fold) recountFromKey(r *recount, key *subject) {
	for _, account := range f.policy.Selecting(key.Account) {
		held := key.Books.holdings(account.Model)
		for _, budget := range f.policy.BudgetsOf(account) {
			if recordFor(budget) == keysWindows {
				w, _ := key.Books.Balance.WindowAt(budget.Reset, r.now)
				r.of(account, budget.Reset, key.KeyID).add(cost{Spent: int64(w.Spent), BYOK: int64(w.BYOK)})
			} else if held.Held > 0 {
				r.of(account, budget.Reset, key.KeyID) // so that the account is made, though nothing is spent yet
			}
		}
		if held.Held > 0 {
			sum := r.escrow[account]
			sum.Add(held, 1)
			r.escrow[account] = sum
		}
	}
}

// eachSelecting passes on the windows that count a key's spend on a model, and are found in one kind of record.
func (f *Fold) eachSelecting(key events.Account, model string, kind record, fn func(events.Account, escrow.Reset)) {
	plain := slices.Compact([]events.Account{key, key.WholeTenant()})
	for _, account := range append(plain, f.policy.Selecting(key)...) {
		if account.Model != "" && !f.policy.For(key.Tenant).CountsModel(account.Model, model) {
			continue
		}
		for _, budget := range f.policy.BudgetsOf(account) {
			if recordFor(budget) == kind {
				fn(account, budget.Reset)
			}
		}
	}
}

// recountKey gives a key a window that its own budget needs.
func (f *Fold) recountKey(key *subject, reset escrow.Reset) {
	b := &key.Books.Balance
	if _, kept := b.Windows[reset]; kept || b.Lifetime() == 0 {
		return
	}
	r := newRecount(f.clock)
	prefix := Subject{Kind: dayOfSpend, Account: key.Account}.Key()
	f.eachSubject(prefix, everyTenant, func(_ string, s *subject) { r.addDay(key.Account, reset, s.Day) })
	r.fill(b)
}

func everyTenant(string) bool { return true }
