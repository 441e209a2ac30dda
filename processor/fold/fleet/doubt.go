package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// ReleaseWait is how long a gateway that has not gone silent has to answer a release.
const ReleaseWait = 3 * time.Second

// holdInDoubt keeps from all gateways what a provider may have billed on a key, beyond what was
// charged. Like spend it lies in windows, and ends with them.
func (f *Fold) holdInDoubt(accounts []*subject, gateway string, amount events.Money, at int64) {
	if amount == 0 {
		return
	}
	limiting := slices.Concat(f.budgets(accounts[0]), f.budgets(accounts[len(accounts)-1]))
	add := func(w *Window, part events.Money) {
		if w.InDoubt == nil {
			w.InDoubt = map[string]events.Money{}
		}
		w.InDoubt[gateway] = events.Sum(w.InDoubt[gateway], part)
	}
	for _, reset := range policy.Resets() {
		if budgetOf(limiting, reset) == nil {
			continue
		}
		for _, s := range accounts {
			f.post(s, posting{reset: reset, budget: budgetOf(f.budgets(s), reset), amount: amount, dated: at, overflow: at, add: add})
		}
	}
}

// InDoubt is the most that any present window of the account holds in doubt for a gateway.
func (b *Balance) InDoubt(gateway string, now time.Time) (most events.Money) {
	for reset, stored := range b.Windows {
		if len(stored.InDoubt) > 0 {
			w, _ := b.window(reset, now)
			most = max(most, w.InDoubt[gateway])
		}
	}
	return most
}

// Release frees what a gateway holds, on an operator's word.
type Release struct {
	Gateway string
	// Tenant and KeyID, where set, narrow it.
	Tenant, KeyID string
}

// Release folds a release. It frees what is in doubt, and the allowances of a gateway that is silent.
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
	allowance, found := key.Account.Balance.Allowances[gateway]
	if !found {
		return
	}
	if allowance.Silent {
		allowance.empty()
	} else if allowance.Held() > 0 {
		allowance.Released = true
		allowance.AnswerBy = f.clock + ReleaseWait.Milliseconds()
	}
	key.Account.Balance.Allowances[gateway] = allowance

	accounts := f.accounts(key.Tenant, key.KeyID)
	for _, reset := range policy.Resets() {
		for _, w := range append(slices.Clone(key.Account.Kept[reset]), key.Account.Balance.Windows[reset]) {
			f.endDoubt(accounts, reset, w, gateway)
		}
	}
	f.reviewLending(accounts)
}

// endDoubt takes what one window of a key holds in doubt off the key and its tenant.
func (f *Fold) endDoubt(accounts []*subject, reset policy.Reset, ofKey Window, gateway string) {
	amount := ofKey.InDoubt[gateway]
	if amount == 0 {
		return
	}
	for _, s := range accounts {
		f.editWindow(s, reset, ofKey.Start.UnixMilli(), func(w *Window) {
			if w.InDoubt[gateway] <= amount {
				delete(w.InDoubt, gateway)
			} else {
				w.InDoubt[gateway] -= amount
			}
		})
	}
}
