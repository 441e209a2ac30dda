package ledger

import (
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fleet"
	"github.com/doomstop/doomstop/processor/policy"
)

// An accountID names a key or, with no keyID, a tenant.
type accountID struct{ tenant, keyID string }

type account struct {
	accountID
	balance  *fleet.Balance
	reserved events.Money
	unseen   spend     // settled, and not in the balance
	landed   []*Charge // the part of unseen that Kafka has, in order
}

type spend struct{ credit, byok events.Money }

func spendOf(settings *policy.Settings, usage *events.Event) spend {
	charge := settings.Charge(usage)
	return spend{min(charge.Cost-charge.BYOK, maxCharge), min(charge.BYOK, maxCharge)}
}

func (s spend) total(withBYOK bool) events.Money {
	if withBYOK {
		return events.Sum(s.credit, s.byok)
	}
	return s.credit
}

func (l *Ledger) account(id accountID) *account {
	if l.accounts[id] == nil {
		l.accounts[id] = &account{accountID: id, balance: &fleet.Balance{Tenant: id.tenant, KeyID: id.keyID}}
	}
	return l.accounts[id]
}

func (l *Ledger) accountsOf(usage *events.Event) []*account {
	return []*account{l.account(accountID{usage.Tenant, usage.KeyID}), l.account(accountID{usage.Tenant, ""})}
}

// budgeted is false in shadow mode, where the fleet fold says what would be stopped.
func (a *account) budgeted(p *policy.Policy) bool {
	settings := p.For(a.tenant)
	return settings.Enforce && len(settings.BudgetsFor(a.keyID)) > 0
}

// sees reports whether the balance holds a charge that has landed.
func (a *account) sees(c *Charge) bool { return c.at.Offset < a.balance.Seen[c.at.Partition] }

// A Shortfall is the budget that a request does not fit.
type Shortfall struct {
	Tenant                     bool // it is the tenant's, not the key's
	Limit, Remaining, Reserved events.Money
	Reset                      policy.Reset
	Resets                     time.Time // zero for never
}

func (*Shortfall) Error() string { return "the request does not fit the budget" }

// shortfall returns the budget with the least credit, if cost does not fit it.
func (a *account) shortfall(settings *policy.Settings, cost events.Money, now time.Time) (worst *Shortfall) {
	for _, s := range a.balance.Standings(settings, now) {
		left := max(0, s.Remaining()-events.Sum(a.reserved, a.unseen.total(s.Budget.IncludeBYOK)))
		if (cost > left || s.Remaining() == 0) && (worst == nil || left < worst.Remaining) {
			worst = &Shortfall{a.keyID == "", s.Limit, left, a.reserved, s.Budget.Reset, s.End}
		}
	}
	return worst
}
