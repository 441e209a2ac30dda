package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

// Balance is what an account has spent. An account is a key or, with no KeyID, a whole tenant.
type Balance struct {
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	KeyID   string `json:"key_id,omitzero"`
	// Clock is the fold's at the account's latest change, and may go back. Seq grows with every change.
	Clock int64 `json:"clock,omitzero"`
	Seq   int64 `json:"seq"`
	// Windows holds the window of each reset at Clock, so that a budget made later starts out right.
	Windows map[policy.Reset]Window `json:"windows,omitempty"`
	// Seen holds, for each partition of the events topic, an offset below which all of a key's spend
	// is counted, both in its own balance and in its tenant's.
	Seen map[int]int64 `json:"seen,omitempty"`

	// Allowances holds what each gateway may spend of a key's credit. A tenant has none of its own.
	Allowances map[string]Allowance `json:"allowances,omitempty"`
	// Escrow sums the allowances of a key, or of all of a tenant's keys. They count against every budget.
	Escrow Escrow `json:"lent,omitzero"`
	// ShortAt is the clock at which a budget of this account last had less than a gateway needed.
	ShortAt int64   `json:"short_at,omitzero"`
	Waiter  *Waiter `json:"waiter,omitzero"`
}

// AccountKey is an account's key in the stops and balances topics.
func AccountKey(tenant, keyID string) []byte { return encode([]string{tenant, keyID}) }

// ParseAccountKey undoes AccountKey.
func ParseAccountKey(key []byte) (tenant, keyID string, ok bool) {
	var names [2]string
	err := json.Unmarshal(key, &names)
	return names[0], names[1], err == nil
}

// Encode returns the balance as JSON.
func (b *Balance) Encode() []byte { return encode(b) }

// DecodeBalance reads a record of the balances topic.
func DecodeBalance(data []byte) (*Balance, error) {
	var b Balance
	if err := decode("a balance", data, &b, &b.Version, balanceVersion); err != nil {
		return nil, err
	}
	return &b, nil
}

// Before reports whether the balance is older than another of the same account.
func (b *Balance) Before(other *Balance) bool { return b.Seq < other.Seq }

// change edits each of the present windows that holds t.
func (b *Balance) change(t time.Time, edit func(policy.Reset, *Window)) {
	for _, reset := range policy.Resets() {
		if w := b.Windows[reset]; !w.Start.After(t) {
			edit(reset, &w)
			b.Windows[reset] = w
		}
	}
}

// window returns the window that holds now, or a later one that another clock has begun.
func (b *Balance) window(reset policy.Reset, now time.Time) (w Window, end time.Time) {
	start, end := reset.Window(now)
	w = b.Windows[reset]
	if w.Start.Before(start) {
		return Window{Start: start}, end
	}
	_, end = reset.Window(w.Start)
	return w, end
}

// Lifetime is all that the account has ever spent.
func (b *Balance) Lifetime() events.Money { return b.Windows[policy.Never].Spent }

// Standing is an account against one budget.
type Standing struct {
	Budget     policy.Budget
	Start, End time.Time    // zero for a budget that never resets
	Limit      events.Money // grants included
	Spent      events.Money
	InDoubt    map[string]events.Money // by gateway
	Escrow     Escrow
}

// Lendable is the most that gateways may hold together.
func (s Standing) Lendable() events.Money { return max(0, s.Remaining()-total(s.InDoubt)) }

// Withheld is the credit that no request in flight will give back, and the gateways that it is held
// for, in order. It is in doubt, or with a gateway that is silent. The one that asks knows that it is not.
func (s Standing) Withheld(asking string) (held events.Money, gateways []string) {
	if len(s.InDoubt)+len(s.Escrow.Silent) == 0 {
		return 0, nil
	}
	silent := maps.Clone(s.Escrow.Silent)
	delete(silent, asking)
	gateways = slices.AppendSeq(slices.Collect(maps.Keys(silent)), maps.Keys(s.InDoubt))
	slices.Sort(gateways)
	return events.Sum(total(s.InDoubt), total(silent)), slices.Compact(gateways)
}

func total(byGateway map[string]events.Money) (sum events.Money) {
	for _, amount := range byGateway {
		sum = events.Sum(sum, amount)
	}
	return sum
}

// Remaining is the credit that is left, of which gateways may hold some.
func (s Standing) Remaining() events.Money { return max(0, s.Limit-s.Spent) }

// Reached reports whether the spend has come to a share of the limit.
func (s Standing) Reached(share float64) bool {
	return s.Remaining() == 0 || share < 1 && float64(s.Spent) >= share*float64(s.Limit)
}

// Alarming reports whether the spend has come to the limit or to a warn_at.
func (s Standing) Alarming() bool {
	return s.Reached(1) || slices.ContainsFunc(s.Budget.WarnAt, s.Reached)
}

// Standings returns the account's standing against each of its budgets, at now or at the balance's
// own clock, whichever is later.
func (b *Balance) Standings(settings *policy.Settings, now time.Time) (standings []Standing) {
	if now.UnixMilli() < b.Clock {
		now = time.UnixMilli(b.Clock)
	}
	for _, budget := range settings.BudgetsFor(b.KeyID) {
		w, end := b.window(budget.Reset, now)
		standing := w.against(budget)
		standing.End = end
		standing.Escrow = b.Escrow
		if b.Clock < w.Start.UnixMilli() {
			standing.Escrow.Silent = nil // it belongs to a window that has ended since the balance was made
		}
		standings = append(standings, standing)
	}
	return standings
}

// Exhausted returns, of the budgets that have nothing left, the last to reset. It is nil if there is none.
func Exhausted(standings []Standing) *Standing {
	var last *Standing
	for i := range standings {
		s := &standings[i]
		if s.Remaining() > 0 {
			continue
		}
		if last == nil || s.End.IsZero() || !last.End.IsZero() && s.End.After(last.End) {
			last = s
		}
	}
	return last
}
