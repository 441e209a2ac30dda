package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/processor/policy"
)

// ReleaseWait is how long a gateway that has not gone silent has to answer a release.
const ReleaseWait = 3 * time.Second

// holdUnaccounted keeps from all gateways what a provider may have billed on a key, beyond what was
// charged. Like spend it lies in windows, and ends with them.
func (f *Fold) holdUnaccounted(accounts []*subject, gateway string, amount events.Money, at int64) {
	if amount == 0 {
		return
	}
	for _, s := range accounts {
		for _, reset := range f.enforcedResets(s) {
			f.hold(accounts[0], s, escrow.Hold{Gateway: gateway, Reset: reset, Amount: amount, At: at})
		}
	}
}

func (f *Fold) enforcedResets(s *subject) []escrow.Reset {
	budgets := escrow.Enforced(f.budgets(s))
	return slices.DeleteFunc(f.resets(s), func(reset escrow.Reset) bool { return budgetOf(budgets, reset) == nil })
}

// hold counts an amount as unaccounted for in one of an account's windows, and notes that with the key.
func (f *Fold) hold(key, s *subject, h escrow.Hold) {
	add := func(w *escrow.Window, part events.Money) {
		if w.Unaccounted == nil {
			w.Unaccounted = escrow.ByGateway{}
		}
		w.Unaccounted[h.Gateway] = events.Sum(w.Unaccounted[h.Gateway], part)
		addHold(&key.Books.Balance, escrow.Hold{Gateway: h.Gateway, Account: s.Account, Reset: h.Reset, Start: w.Start, Amount: part, At: h.At})
	}
	budget := budgetOf(escrow.Enforced(f.budgets(s)), h.Reset)
	f.post(s, posting{reset: h.Reset, budget: budget, amount: h.Amount, dated: h.At, overflow: h.At, add: add})
}

// carryHolds gives a key's new budgets what it has left unaccounted for in their windows. It returns
// where the store has the accounts that have changed.
func (f *Fold) carryHolds(key *subject) (changed []string) {
	holds := slices.Clone(key.Books.Balance.Holds)
	for _, account := range append([]events.Account{key.Account, key.WholeTenant()}, f.policy.Selecting(key.Account)...) {
		for _, budget := range escrow.Enforced(f.policy.BudgetsOf(account)) {
			for _, h := range toCarry(holds, account, budget.Reset, f.now()) {
				s := f.account(account)
				f.hold(key, s, h)
				f.unsaved[key.Key()] = true
				f.unsaved[s.Key()] = true
				changed = append(changed, key.Key(), s.Key())
			}
		}
	}
	return changed
}

// toCarry returns a hold for each gateway that has none in an account's present window, though it has
// left credit unaccounted for meanwhile. The amount is that of the nearest window that the key has one in.
func toCarry(holds []escrow.Hold, account events.Account, reset escrow.Reset, now time.Time) (carried []escrow.Hold) {
	start, _ := reset.Window(now)
	nearest := map[string]escrow.Hold{}
	has := map[string]bool{}
	for _, h := range holds {
		// Of any other model's glob, nobody knows whether the requests fell under it.
		if utc(h.At).Before(start) || account.Model != "" && h.Account.Model != account.Model {
			continue
		}
		has[h.Gateway] = has[h.Gateway] || h.Account == account && h.Reset == reset
		best, found := nearest[h.Gateway]
		distance := h.Start.Sub(start).Abs()
		if nearer := cmp.Compare(distance, best.Start.Sub(start).Abs()); !found || nearer < 0 || nearer == 0 && h.Amount > best.Amount {
			nearest[h.Gateway] = h
		}
	}
	for _, gateway := range slices.Sorted(maps.Keys(nearest)) {
		if h := nearest[gateway]; !has[gateway] {
			h.Reset = reset
			carried = append(carried, h)
		}
	}
	return carried
}

func addHold(key *escrow.Balance, more escrow.Hold) {
	for i, h := range key.Holds {
		if h.Gateway == more.Gateway && h.Account == more.Account && h.Reset == more.Reset && h.Start.Equal(more.Start) {
			key.Holds[i].Amount = events.Sum(h.Amount, more.Amount)
			key.Holds[i].At = max(h.At, more.At)
			return
		}
	}
	key.Holds = append(key.Holds, more)
}

// Release frees what a gateway holds, on an operator's word.
type Release struct {
	Gateway string
	// Account is a filter, whose fields narrow the release where they are set.
	events.Account
}

// Release folds a release. It frees what is unaccounted for, and the allowances of a gateway that is silent.
// Any other may be running, with requests in flight. It keeps those that it claims again within ReleaseWait.
func (f *Fold) Release(p *policy.Policy, r Release, appended int64) {
	f.Tick(p, appended)
	prefix := string(Spend) + separator
	if r.Tenant != "" {
		prefix += r.Tenant + separator
	}
	for _, name := range slices.Sorted(f.timers.Keys()) { // every key that lists an allowance has a timer
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if key := f.load(name); key != nil && (r.KeyID == "" || r.KeyID == key.KeyID) {
			f.release(key, r.Gateway)
		}
		f.makeRoom()
	}
}

func (f *Fold) release(key *subject, gateway string) {
	b := &key.Books.Balance
	found := false
	for holder, allowance := range b.Allowances {
		if allowance.Gateway(holder) != gateway {
			continue
		}
		found = true
		if allowance.Silent {
			revoke(&allowance)
		} else if allowance.Held() > 0 {
			allowance.Released = true
			allowance.AnswerBy = f.clock + ReleaseWait.Milliseconds()
		}
		b.Allowances[holder] = allowance
	}
	if !found {
		return
	}
	changed := []*subject{key}
	for _, hold := range b.Holds {
		if hold.Gateway == gateway && !f.unwanted(hold.Account) {
			changed = append(changed, f.endHold(hold))
		}
	}
	b.Holds = slices.DeleteFunc(b.Holds, func(h escrow.Hold) bool { return h.Gateway == gateway })
	f.reviewAccounts(changed, nil)
}

// endHold takes a key's part of what is unaccounted for off its window, and returns that window's account.
func (f *Fold) endHold(hold escrow.Hold) *subject {
	s := f.account(hold.Account)
	if _, kept := s.Books.Balance.Windows[hold.Reset]; !kept {
		return s
	}
	f.editWindow(s, hold.Reset, hold.Start.UnixMilli(), func(w *escrow.Window) {
		if w.Unaccounted[hold.Gateway] <= hold.Amount {
			delete(w.Unaccounted, hold.Gateway)
		} else {
			w.Unaccounted[hold.Gateway] -= hold.Amount
		}
	})
	return s
}
