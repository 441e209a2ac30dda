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
	limiting := slices.Concat(f.budgets(accounts[0]), f.budgets(accounts[len(accounts)-1]))
	add := func(w *escrow.Window, part events.Money) {
		if w.Unaccounted == nil {
			w.Unaccounted = escrow.ByGateway{}
		}
		w.Unaccounted[gateway] = events.Sum(w.Unaccounted[gateway], part)
	}
	for _, reset := range escrow.Resets() {
		if budgetOf(limiting, reset) == nil {
			continue
		}
		for _, s := range accounts {
			f.post(s, posting{reset: reset, budget: budgetOf(f.budgets(s), reset), amount: amount, dated: at, overflow: at, add: add})
		}
	}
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
	allowance, found := key.Books.Balance.Allowances[gateway]
	if !found {
		return
	}
	if allowance.Silent {
		revoke(&allowance)
	} else if allowance.Held() > 0 {
		allowance.Released = true
		allowance.AnswerBy = f.clock + ReleaseWait.Milliseconds()
	}
	key.Books.Balance.Allowances[gateway] = allowance

	accounts := f.accounts(key.Account)
	for _, reset := range escrow.Resets() {
		for _, w := range append(slices.Clone(key.Books.Kept[reset]), key.Books.Balance.Windows[reset]) {
			f.endUnaccounted(accounts, reset, w, gateway)
		}
	}
	f.reviewLending(accounts)
}

// endUnaccounted takes what one window of a key holds as unaccounted for off the key and its tenant.
func (f *Fold) endUnaccounted(accounts []*subject, reset escrow.Reset, ofKey escrow.Window, gateway string) {
	amount := ofKey.Unaccounted[gateway]
	if amount == 0 {
		return
	}
	for _, s := range accounts {
		f.editWindow(s, reset, ofKey.Start.UnixMilli(), func(w *escrow.Window) {
			if w.Unaccounted[gateway] <= amount {
				delete(w.Unaccounted, gateway)
			} else {
				w.Unaccounted[gateway] -= amount
			}
		})
	}
}
