package fleet

import (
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
	key := &accounts[0].Books.Balance
	for _, s := range accounts {
		budgets := escrow.Enforced(f.budgets(s))
		for _, reset := range f.resets(s) {
			budget := budgetOf(budgets, reset)
			if budget == nil {
				continue
			}
			add := func(w *escrow.Window, part events.Money) {
				if w.Unaccounted == nil {
					w.Unaccounted = escrow.ByGateway{}
				}
				w.Unaccounted[gateway] = events.Sum(w.Unaccounted[gateway], part)
				addHold(key, escrow.Hold{Gateway: gateway, Account: s.Account, Reset: reset, Start: w.Start, Amount: part})
			}
			f.post(s, posting{reset: reset, budget: budget, amount: amount, dated: at, overflow: at, add: add})
		}
	}
}

func addHold(key *escrow.Balance, more escrow.Hold) {
	for i, h := range key.Holds {
		if h.Gateway == more.Gateway && h.Account == more.Account && h.Reset == more.Reset && h.Start.Equal(more.Start) {
			key.Holds[i].Amount = events.Sum(h.Amount, more.Amount)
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
